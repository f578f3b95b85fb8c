//! Runs the classifier on batches of tests.

use itertools::Itertools;

use super::companions::Companions;
use super::messages::Messages;
use super::past::{Lineage, Past, TESTS_AT_ONCE, Wanted};
use super::trail;
use crate::domain::Result;
use crate::domain::classify::burst::OUTAGE_GAP;
use crate::domain::classify::{self, Classifier, Outages};
use crate::domain::desk::Desk;
use crate::domain::entity::{Entity, Row};
use crate::domain::history::Observation;
use crate::domain::identity::{Test, TestKey};
use crate::domain::ids::TestId;
use crate::domain::policy::StoredPolicy;
use crate::domain::signal::{Signal, Verdict};
use crate::warehouse::mirror;

pub struct Finding<'a> {
    pub test: TestId,
    pub key: TestKey,
    pub signal: Option<Signal>,
    /// With its outages marked.
    pub history: Vec<Observation>,
    lineage: Lineage,
    messages: &'a mut Messages,
}

/// The survivors that some tests lead to, in batches of neighbours. Those that were merged are loaded into the desk.
pub fn batches(past: &Past, desk: &mut Desk, tests: Vec<Test>) -> Result<Vec<Vec<Test>>> {
    let (retired, mut survivors): (Vec<_>, Vec<_>) = tests.into_iter().partition(|test| test.merged_into.is_some());
    let retired_ids = retired.iter().map(|test| test.id).collect_vec();
    mirror::add_tests(past.db, desk, retired)?;
    survivors.extend(retired_ids.into_iter().filter_map(|id| desk.test(id).ok()).cloned());
    survivors.sort_by_cached_key(|test| test.key);
    survivors.dedup_by_key(|test| test.key);
    Ok(survivors.into_iter().chunks(TESTS_AT_ONCE).into_iter().map(Iterator::collect).collect())
}

/// Loads one batch into the desk and judges it, without storing anything. A batch that is stored straight after
/// finds its rows still in the database's cache.
pub fn each(
    past: &mut Past,
    desk: &mut Desk,
    batch: Vec<Test>,
    mut visit: impl FnMut(&Past, &mut Desk, Finding) -> Result<()>,
) -> Result<()> {
    let keys = batch.iter().map(|test| (test.id, test.key)).collect_vec();
    mirror::add_tests(past.db, desk, batch)?;
    let wanted = keys.into_iter().map(|(id, key)| {
        let quarantine = desk.open_record(id).filter(|record| record.state.is_quarantine());
        (id, key, quarantine.map_or(past.now, |record| record.counting_since).min(past.look_back_start()))
    });
    let (wanted, policy) = (wanted.collect_vec(), desk.stored_policy().clone());
    classify_each(past, &policy, &wanted, |past, finding| visit(past, desk, finding))
}

pub fn classify_each(
    past: &mut Past,
    policy: &StoredPolicy,
    batch: &[Wanted],
    mut visit: impl FnMut(&Past, Finding) -> Result<()>,
) -> Result<()> {
    past.load_outages(batch.iter().map(|(.., since)| *since).min().unwrap_or(past.now) - OUTAGE_GAP)?;
    let (outages, lineages) = (Outages::new(&past.bursts, &past.incidents), past.lineages(batch)?);
    let classifier = Classifier { policy, outages: &outages, old_commits: &past.old_commits, now: past.now };
    let messages = &mut Messages::of_news(past, &lineages)?;
    batch.iter().zip(lineages).try_for_each(|(&(test, key, _), lineage)| {
        let mut history = past.history(&lineage);
        outages.mark(&mut history);
        visit(past, Finding { test, key, signal: classifier.classify(test, &history), history, lineage, messages })
    })
}

impl Finding<'_> {
    /// Adds to its signal what the classifier leaves out: the messages, and the tests that it fails with.
    pub fn explain(&mut self, past: &Past, companions: &mut Companions, before: Option<&Signal>) -> Result<()> {
        let Some(signal) = &mut self.signal else { return Ok(()) };
        let window = classify::since(&self.history, signal.window_start);
        self.messages.add(past.db, &self.lineage, window, signal, before)?;
        if matches!(signal.verdict, Verdict::Flaky | Verdict::Watch) {
            companions.explain(past, &self.lineage, window, signal)?;
        }
        Ok(())
    }

    /// The desk's, and its own.
    pub fn verdicts(&self, desk: &Desk) -> [Verdict; 2] {
        [desk.signals.get(self.test), self.signal.as_ref()].map(|own| own.map(|own| own.verdict).unwrap_or_default())
    }

    /// Moves its signal onto the desk, and returns that as a row.
    pub fn show_on(&mut self, desk: &mut Desk) -> Option<Row> {
        let row = self.signal.take().map(Row::from);
        match &row {
            Some(row) => desk.put(row.clone()),
            None => desk.remove(Signal::KIND, self.test.into()),
        }
        row
    }

    pub fn keep_trails(&self, desk: &Desk, writes: &mut trail::Writes) -> Result<()> {
        for (id, key, trail) in &self.lineage.trails {
            match (desk.signals.get(self.test), desk.open_record(self.test)) {
                (None, None) => writes.forget(*key),
                (Some(signal), None) if signal.is_settled() => writes.settle(*key, *id, signal.window_end),
                _ => writes.follow(*key, *id, trail)?,
            }
        }
        Ok(())
    }
}

/// That the window has moved on, or that a newer policy agrees, is by itself not worth a row in the feed.
pub fn is_news(signal: &Signal, before: Option<&Signal>) -> bool {
    before.is_none_or(|before| {
        let Signal { window_start, window_end, policy_version, .. } = *before;
        signal.pass_count != before.pass_count
            || Signal { window_start, window_end, policy_version, ..signal.clone() } != *before
    })
}
