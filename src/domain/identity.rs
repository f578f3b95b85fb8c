//! A test's identity: the hash of its suite, title and repository, which outlives its file and line.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::Time;
use super::ids::{TestId, digest};
use super::report::Runner;

/// The small integer that attempts are stored under. It means nothing outside its warehouse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TestKey(pub i64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Test {
    pub id: TestId,
    pub key: TestKey,
    pub repo: String,
    /// As spelled in the report, for display and re-running.
    pub suite: Vec<String>,
    pub title: String,
    pub disambiguator: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub runner: Runner,
    pub first_seen_at: Time,
    /// Advances at most daily.
    pub last_seen_at: Time,
    pub merged_into: Option<TestId>,
}

impl Test {
    pub fn suite_path(&self) -> String {
        suite_path(&self.suite, self.file.as_deref().unwrap_or_default())
    }

    pub fn title_normalized(&self) -> Cow<'_, str> {
        normalize(&self.title)
    }

    pub fn identity_hash(&self) -> [u8; 32] {
        identity_hash(&self.suite_path(), &self.title_normalized(), &self.repo, self.disambiguator.as_deref())
    }

    /// `checkout.cart › keeps items after login`
    pub fn name(&self) -> String {
        let name = display_name(&self.suite, self.file.as_deref().unwrap_or_default(), &self.title);
        match &self.disambiguator {
            Some(disambiguator) => format!("{name} [{disambiguator}]"),
            None => name,
        }
    }

    /// `tests/cart.spec.ts:88`
    pub fn location(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }
}

pub fn display_name(suite: &[String], file: &str, title: &str) -> String {
    match (suite, file) {
        ([], "") => title.to_owned(),
        ([], file) => format!("{file} › {title}"),
        (suite, _) => format!("{} › {title}", suite.join(" › ")),
    }
}

/// Lower-cased, whitespace-collapsed, NFC.
pub fn normalize(text: &str) -> Cow<'_, str> {
    let printable = text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
    if printable && !(text.starts_with(' ') || text.ends_with(' ') || text.contains("  ")) {
        let has_capitals = text.bytes().any(|byte| byte.is_ascii_uppercase());
        return if has_capitals { text.to_ascii_lowercase().into() } else { text.into() };
    }
    // A NUL would pass for the hash's own separator.
    let words = text.split(|character: char| character.is_whitespace() || character == '\0');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").to_lowercase().nfc().collect::<String>().into()
}

/// The suite titles joined with dots; the file stands in for a test that has no suite.
pub fn suite_path(suite: &[String], file: &str) -> String {
    match suite {
        [] => normalize(file).into_owned(),
        suite => suite.iter().map(|title| normalize(title)).collect::<Vec<_>>().join("."),
    }
}

pub fn identity_hash(suite_path: &str, title_normalized: &str, repo: &str, disambiguator: Option<&str>) -> [u8; 32] {
    let parts = [suite_path, title_normalized, repo, disambiguator.unwrap_or_default()].map(str::as_bytes);
    digest(&parts[..3 + usize::from(disambiguator.is_some())])
}

/// The same for every test that shares a suite path and title, whatever its disambiguator.
pub fn family(suite_path: &str, title_normalized: &str, repo: &str) -> i64 {
    family_of(&identity_hash(suite_path, title_normalized, repo, None))
}

/// From the hash of a test that has no disambiguator.
pub fn family_of(hash: &[u8; 32]) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

/// Whether a suite path is `prefix` or lies under it, by whole segments.
pub fn is_in_suite(suite_path: &str, prefix: &str) -> bool {
    let rest = suite_path.strip_prefix(normalize(prefix).as_ref());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '/', ':', '\\']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_does_not_change_an_identity() {
        assert_eq!(normalize("  Keeps \t ITEMS "), "keeps items");
        assert_eq!(normalize("Cafe\u{301}"), normalize("CAF\u{c9}"));
        assert_eq!(suite_path(&["Checkout ".into(), "Cart".into()], "a.ts"), "checkout.cart");
        assert_eq!(suite_path(&[], "tests/A.ts"), "tests/a.ts");
    }

    #[test]
    fn a_suite_prefix_matches_whole_segments() {
        assert!(is_in_suite("checkout.cart", "Checkout"));
        assert!(!is_in_suite("checkouts.cart", "checkout"));
    }
}
