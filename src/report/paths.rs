//! Makes the file names in a report relative to the repository, wherever the report was written.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

/// Runs of folders after which a CI service or container puts the checkout; `*` is any one name.
const WORKSPACES: &[&[&str]] = &[
    &["runner", "work", "*", "*"],
    &["__w", "*", "*"],
    &["_work", "*", "*"],
    &["vsts", "work", "*", "s"],
    &["github", "workspace"],
    &["circleci", "project"],
    &["buildkite-agent", "builds", "*", "*", "*"],
    &["jenkins", "workspace", "*"],
    &["jenkins_home", "workspace", "*"],
    &["usr", "src", "app"],
];

/// The same, for runs that only count at the top of a path.
const TOP_WORKSPACES: &[&[&str]] = &[&["a", "*", "*"], &["builds", "*", "*"]];

/// Folders that usually sit at the top of a repository.
const TOP_FOLDERS: &[&str] = &["packages", "apps", "src", "tests", "test", "spec", "e2e", "cypress", "__tests__"];

pub struct Paths {
    root: PathBuf,
    /// Folders below the root that a relative name may start from, as in a monorepo: the likeliest first.
    bases: Vec<String>,
    /// The folder of the runner's configuration, on the machine that wrote the report.
    project: String,
    known: HashMap<String, Arc<str>>,
    /// Whether each folder that a name has led to is in the checkout.
    folders: RefCell<HashMap<String, bool>>,
}

impl Paths {
    pub fn new(root: &Path, report: Option<&Path>) -> Self {
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
        let (root, report, here) = (absolute(root), report.map(absolute), absolute(Path::new(".")));
        let folders = report.iter().flat_map(|report| report.ancestors().skip(1)).chain([here.as_path()]);
        let below = folders.filter_map(|folder| Some(segments(folder.strip_prefix(&root).ok()?.to_str()?)));
        let inside = below.filter(|base| base.first().is_some_and(|first| *first != ".."));
        let bases = inside.map(|base| base.join("/")).unique().collect();
        Self { root, bases, project: String::new(), known: HashMap::default(), folders: RefCell::default() }
    }

    /// Where nothing else shows the checkout, it is taken to be this file's folder.
    pub fn note_config_file(&mut self, path: &str) {
        self.project = path.rsplit_once(['/', '\\']).map_or("", |(folder, _)| folder).into();
    }

    pub fn relative(&mut self, path: &str) -> Arc<str> {
        if let Some(known) = self.known.get(path) {
            return known.clone();
        }
        let relative: Arc<str> = self.resolve(path).into();
        self.known.insert(path.into(), relative.clone());
        relative
    }

    /// The first of these relative names that is a file in the checkout.
    pub fn first_existing(&self, names: impl IntoIterator<Item = String>) -> Option<Arc<str>> {
        names.into_iter().find_map(|name| self.existing(&name)).map(Arc::from)
    }

    fn existing(&self, name: &str) -> Option<String> {
        let bases = self.bases.iter().map(String::as_str).chain([""]);
        let mut candidates = bases.map(|base| segments(&format!("{base}/{name}")).join("/"));
        candidates.find(|name| self.has_folder_of(name) && self.root.join(name).is_file())
    }

    /// Most guesses fail at a folder that they share, which spares asking the disk about each.
    fn has_folder_of(&self, name: &str) -> bool {
        let mut known = self.folders.borrow_mut();
        name.match_indices('/').map(|(end, _)| &name[..end]).all(|folder| match known.get(folder) {
            Some(exists) => *exists,
            None => *known.entry(folder.into()).or_insert(self.root.join(folder).is_dir()),
        })
    }

    fn resolve(&self, path: &str) -> String {
        let path = path.trim().trim_start_matches("file://");
        let parts = segments(path);
        let has_drive = parts.first().is_some_and(|first| first.len() == 2 && first.ends_with(':'));
        if !has_drive && !path.starts_with(['/', '\\']) {
            let name = parts.join("/");
            return if self.bases.is_empty() || name.is_empty() { name } else { self.existing(&name).unwrap_or(name) };
        }
        let root = self.root.to_string_lossy();
        let root = segments(&root);
        if let Some(inside) = parts.strip_prefix(root.as_slice()).filter(|_| !root.is_empty()) {
            return inside.join("/");
        }
        let in_project = parts.strip_prefix(segments(&self.project).as_slice()).unwrap_or(&parts);
        let parts = &parts[usize::from(has_drive)..];
        let deepest = parts.len().saturating_sub(32);
        (deepest..parts.len()).find_map(|skip| self.existing(&parts[skip..].join("/"))).unwrap_or_else(|| {
            checkout_depth(parts, root.last().copied()).map_or(in_project, |depth| &parts[depth..]).join("/")
        })
    }
}

/// Splits on either slash and resolves `.` and `..`.
fn segments(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts
}

/// How many leading folders of another machine's path lie outside its checkout.
fn checkout_depth(parts: &[&str], checkout_name: Option<&str>) -> Option<usize> {
    let folders = &parts[..parts.len().saturating_sub(1)];
    let ends_at = |pattern: &[&str], start: usize| {
        let run = folders.get(start..start + pattern.len())?;
        run.iter().zip(pattern).all(|(name, want)| name == want || *want == "*").then_some(start + pattern.len())
    };
    (WORKSPACES.iter().find_map(|pattern| (0..folders.len()).find_map(|start| ends_at(pattern, start))))
        .or_else(|| TOP_WORKSPACES.iter().find_map(|pattern| ends_at(pattern, 0)))
        .or_else(|| folders.iter().position(|name| Some(*name) == checkout_name).map(|index| index + 1))
        .or_else(|| folders.iter().position(|name| TOP_FOLDERS.contains(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_from_any_machine_become_relative() {
        let mut paths = Paths::new(Path::new("/nowhere/shop"), None);
        paths.note_config_file("/home/ci/app/playwright.config.ts");
        for path in [
            "./flows/a.ts",
            "flows\\a.ts",
            "/nowhere/shop/web/../flows/a.ts",
            "file:///nowhere/shop/flows/a.ts",
            "/home/runner/work/store/store/flows/a.ts",
            "D:\\a\\store\\store\\flows\\a.ts",
            "/builds/acme/store/flows/a.ts",
            "/Users/dev/src/shop/flows/a.ts",
            "/home/ci/app/flows/a.ts",
        ] {
            assert_eq!(&*paths.relative(path), "flows/a.ts", "{path}");
        }
        assert_eq!(&*paths.relative("/opt/x/tests/a.ts"), "tests/a.ts");
        assert_eq!(&*paths.relative(""), "");
    }

    #[test]
    fn a_file_in_the_checkout_settles_it() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("web/tests")).unwrap();
        std::fs::write(root.path().join("web/tests/a.ts"), "").unwrap();
        let mut paths = Paths::new(root.path(), Some(&root.path().join("web/reports/junit.xml")));
        for path in ["C:\\agent\\7\\web\\tests\\a.ts", "/app/tests/a.ts", "tests/a.ts"] {
            assert_eq!(&*paths.relative(path), "web/tests/a.ts", "{path}");
        }
    }

    #[test]
    fn a_report_outside_the_checkout_leads_to_no_file_beside_it() {
        let outside = tempfile::tempdir().unwrap();
        let root = outside.path().join("shop");
        for folder in [outside.path(), &root] {
            std::fs::create_dir_all(folder.join("tests")).unwrap();
            std::fs::write(folder.join("tests/a.ts"), "").unwrap();
        }
        assert_eq!(&*Paths::new(&root, Some(&root.join("../junit.xml"))).relative("tests/a.ts"), "tests/a.ts");
    }
}
