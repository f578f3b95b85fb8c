//! The latest message of each way in which a test fails.

use foldhash::HashMap;
use itertools::Itertools;

use super::past::{Lineage, Past};
use crate::domain::history::Observation;
use crate::domain::identity::TestKey;
use crate::domain::signal::{FailureGroup, Signal};
use crate::domain::signature::Signature;
use crate::domain::{Result, text};
use crate::values;
use crate::warehouse::db::Db;

const CHARACTERS: usize = 400;

/// For a test in a run, the last message with each signature.
#[derive(Default)]
pub struct Messages(HashMap<(TestKey, i64), HashMap<Signature, String>>);

impl Messages {
    /// Starts with each test's last failure in a run that has just changed, as those are the ones that will be asked for.
    pub fn of_news(past: &Past, lineages: &[Lineage]) -> Result<Self> {
        let trails = lineages.iter().flat_map(|lineage| &lineage.trails);
        let failed = trails.filter_map(|(_, key, trail)| Some((trail.last_failed_run()?, *key)));
        let mut messages = Self::default();
        for (run, tests) in failed.filter(|(run, _)| past.has_changed(*run)).into_group_map() {
            messages.load(past.db, run, tests)?;
        }
        Ok(messages)
    }

    /// Gives each of a signal's groups its message, which the signal `before` has where the failure is the same.
    pub fn add(
        &mut self,
        db: &Db,
        lineage: &Lineage,
        window: &[Observation],
        signal: &mut Signal,
        before: Option<&Signal>,
    ) -> Result<()> {
        for group in signal.failures.iter_mut().filter(|group| !group.signature.is_blank()) {
            let is_same = |old: &&FailureGroup| {
                (old.last_at, &old.signature, &old.commit) == (group.last_at, &group.signature, &group.commit)
            };
            group.message = match before.and_then(|before| before.failures.iter().find(is_same)) {
                Some(old) => old.message.clone(),
                None => self.latest(db, lineage, window, &group.signature)?,
            };
        }
        Ok(())
    }

    fn latest(&mut self, db: &Db, lineage: &Lineage, window: &[Observation], signature: &Signature) -> Result<String> {
        let has_it = |seen: &&Observation| {
            seen.failures.iter().flat_map(|failure| &failure.signatures).any(|own| **own == *signature)
        };
        let Some(run) = window.iter().rfind(has_it).map(|latest| latest.run.key) else { return Ok(String::new()) };
        for &(_, key, _) in &lineage.trails {
            if !self.0.contains_key(&(key, run)) {
                self.load(db, run, vec![key])?;
            }
            if let Some(message) = self.0.get_mut(&(key, run)).and_then(|own| own.remove(signature)) {
                return Ok(message);
            }
        }
        Ok(String::new())
    }

    fn load(&mut self, db: &Db, run: i64, tests: Vec<TestKey>) -> Result<()> {
        let sql = "SELECT f.test_key, s.signature, e.message FROM failures f CROSS JOIN errors e CROSS JOIN signatures s \
                   WHERE f.run_key = ?1 AND f.test_key IN (?*) AND e.error_key = f.error_key \
                   AND s.signature_key = f.signature_key ORDER BY f.execution DESC, f.attempt DESC, f.error_index";
        db.each_in(sql, &values![run], tests, &mut |row| {
            let (own, message) = (self.0.entry((row.get(0)?, run)).or_default(), row.get::<String>(2)?);
            own.entry(Signature(row.get(1)?)).or_insert_with(|| text::shorten(&message, CHARACTERS).into_owned());
            Ok(())
        })
    }
}
