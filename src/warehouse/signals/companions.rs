//! Finds the tests that a test fails with.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::past::{Lineage, Past};
use crate::domain::Result;
use crate::domain::classify::Companionship;
use crate::domain::history::Observation;
use crate::domain::identity::TestKey;
use crate::domain::signal::Signal;
use crate::values;
use crate::warehouse::mirror::tests;

/// A companion has failed in most of a test's latest so many failed runs.
const SAMPLED_RUNS: usize = 4;
/// A run with more failures than this says nothing of who goes with whom.
const CROWDED: usize = 200;
const MOST_LISTED: usize = 20;

/// Lookups that the tests of one transaction share.
#[derive(Default)]
pub struct Companions {
    failed_in: HashMap<i64, Vec<TestKey>>,
    /// For a test: the lowest run asked about, and its failed runs from that one on.
    failed_runs: HashMap<TestKey, (i64, HashSet<i64>)>,
}

impl Companions {
    /// Fills in `fails_with`, and the axis if nothing else explains the flake.
    pub fn explain(
        &mut self,
        past: &Past,
        lineage: &Lineage,
        window: &[Observation],
        signal: &mut Signal,
    ) -> Result<()> {
        let own = Companionship::of(window);
        if !own.can_tell(1) {
            return Ok(());
        }
        let first_run = window.iter().map(|seen| seen.run.key).min().unwrap_or_default();
        let mut together = HashMap::default();
        let mut suspects = self.suspects(past, &own.failed[own.failed.len().saturating_sub(SAMPLED_RUNS)..])?;
        suspects.retain(|other| lineage.trails.iter().all(|(_, key, _)| key != other));
        if !own.can_tell(suspects.len()) {
            return Ok(());
        }
        self.load_failed_runs(past, &suspects, first_run)?;
        for &other in &suspects {
            let times = own.together(&self.failed_runs[&other].1, suspects.len());
            together.extend(times.map(|times| (other, times)));
        }
        let mut others = tests::by_keys(past.db, together.keys().copied())?;
        others.sort_by_key(|test| (Reverse(together[&test.key]), test.id));
        if let Some(closest) = others.first().filter(|_| signal.axis.is_none()) {
            signal.axis = Some(own.axis(closest.name(), together[&closest.key], others.len() - 1));
        }
        signal.fails_with = others.iter().map(|test| test.merged_into.unwrap_or(test.id)).take(MOST_LISTED).collect();
        Ok(())
    }

    fn suspects(&mut self, past: &Past, runs: &[i64]) -> Result<Vec<TestKey>> {
        let unknown: Vec<i64> = runs.iter().copied().filter(|run| !self.failed_in.contains_key(run)).unique().collect();
        let sql = "SELECT DISTINCT run_key, test_key FROM failures WHERE run_key IN (?*) ORDER BY run_key, test_key";
        past.db.each_in(sql, &[], unknown, &mut |row| {
            self.failed_in.entry(row.get(0)?).or_default().push(row.get(1)?);
            Ok(())
        })?;
        let lists = runs.iter().filter_map(|run| self.failed_in.get(run)).filter(|failed| failed.len() <= CROWDED);
        let mut all = lists.map(Vec::as_slice).collect_vec().concat();
        // This sort merges what is in order already.
        all.sort();
        let counts = all.into_iter().dedup_with_count();
        Ok(counts.filter(|(count, _)| *count >= Companionship::FEWEST).map(|(_, key)| key).collect())
    }

    fn load_failed_runs(&mut self, past: &Past, tests: &[TestKey], first_run: i64) -> Result<()> {
        let (mut short, mut until) = (Vec::new(), first_run);
        for &test in tests {
            let (known_from, _) = self.failed_runs.entry(test).or_insert((i64::MAX, HashSet::default()));
            if first_run < *known_from {
                until = until.max(*known_from);
                *known_from = first_run;
                short.push(test);
            }
        }
        let sql = "SELECT test_key, run_key FROM failures WHERE run_key >= ?1 AND run_key < ?2 AND test_key IN (?*)";
        past.db.each_in(sql, &values![first_run, until], short, &mut |row| {
            self.failed_runs.entry(row.get(0)?).or_default().1.insert(row.get(1)?);
            Ok(())
        })
    }
}
