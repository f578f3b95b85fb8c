//! Keeps signals and found incidents up to date, and lets the rules act on them. Only what a change can reach is
//! judged again: tests that failed, tests with a signal or an open record that ran, and an outage's victims.

mod bursts;
mod companions;
mod decided;
mod effect;
mod failures;
mod judge;
mod messages;
mod past;
mod preview;
mod restate;
mod trail;

use std::collections::{BTreeMap, BTreeSet};

pub use effect::{Effect, Shift};
use foldhash::HashSet;
use itertools::Itertools;
pub use preview::PreviewIncident;

use self::decided::REINTERPRETING;
use self::past::Past;
use super::Tx;
use super::ingest::StoredRun;
use super::mirror::{self, entities, tests};
use crate::domain::desk::Desk;
use crate::domain::event::{Event, EventKind};
use crate::domain::identity::{Test, TestKey};
use crate::domain::ids::{IncidentId, TestId};
use crate::domain::incident::Incident;
use crate::domain::record::{Record, State};
use crate::domain::signal::Signal;
use crate::domain::{Result, Time};

/// What has changed in one transaction, and so what must be judged again.
#[derive(Default)]
pub struct Docket {
    repos: BTreeMap<String, Changes>,
    /// Tests are found quicker by key, where that is known.
    keys: BTreeSet<TestKey>,
    ids: BTreeSet<TestId>,
    /// The tests with an open record, whose passes always matter.
    recorded: Option<HashSet<TestId>>,
}

/// What has changed in one repository.
#[derive(Default)]
struct Changes {
    runs: BTreeSet<i64>,
    job_runs: BTreeSet<String>,
    /// When the first of those runs started.
    earliest: Option<Time>,
    /// The tests that failed in them, whose retries the budgets will ask the desk about.
    failed: HashSet<TestId>,
    /// Evidence has gone or is read differently, so a cluster may be one no more.
    doubts_clusters: bool,
    /// Declared, lifted or put back.
    incidents: Vec<Incident>,
    tests: Vec<Test>,
    /// Tests that new thresholds reach. They take a shorter way, where the transaction has changed no past.
    restated: BTreeMap<TestKey, TestId>,
}

impl Changes {
    fn reach(&mut self, at: Time) {
        self.earliest = Some(self.earliest.map_or(at, |earliest| earliest.min(at)));
    }
}

/// What judging a docket came to.
#[derive(Default)]
pub struct Judged {
    shifts: Vec<Shift>,
    /// How many tests the incidents that were decided concern.
    victims: usize,
}

impl Judged {
    pub fn candidates_opened(&self) -> u64 {
        self.shifts.iter().filter(|shift| shift.record == Some(State::Candidate)).count() as u64
    }
}

impl Docket {
    pub fn stored(&mut self, tx: &Tx, desk: &Desk, run: &StoredRun) -> Result<()> {
        let at = run.facts.at;
        let (first, last) =
            run.executions.iter().map(|execution| execution.key).minmax().into_option().unwrap_or_default();
        let heeding = trail::heeding(&**tx, first, last, at)?;
        let recorded = match &mut self.recorded {
            Some(recorded) => recorded,
            none => none.insert(with_open_records(tx)?.into_iter().collect()),
        };
        let changes = self.repos.entry(run.job.repo.clone()).or_default();
        changes.runs.insert(run.facts.key);
        changes.job_runs.insert(run.facts.job_run_id.clone());
        changes.reach(at);
        let is_in_window = at >= tx.now - desk.policy().window();
        for execution in &run.executions {
            let failed = execution.has_failure();
            changes.failed.extend(failed.then_some(execution.test_id));
            if (failed && is_in_window) || heeding.contains(&execution.key) || recorded.contains(&execution.test_id) {
                self.keys.insert(execution.key);
            }
        }
        Ok(())
    }

    pub fn removing(&mut self, tx: &Tx, desk: &Desk, run: &StoredRun) -> Result<()> {
        self.repos.entry(run.job.repo.clone()).or_default().doubts_clusters = true;
        self.stored(tx, desk, run)
    }

    /// Judges it all. `desk` holds the settings, and never goes stale.
    pub fn finish(mut self, tx: &Tx, desk: &mut Desk) -> Result<Judged> {
        let has_new_past = tx.has_judged.replace(true) || !self.repos.is_empty();
        self.add_decisions(tx, desk)?;
        if has_new_past || !self.ids.is_empty() {
            self.keys
                .extend(self.repos.values_mut().flat_map(|changes| std::mem::take(&mut changes.restated).into_keys()));
        }
        let (db, mut judged) = (&**tx, Judged::default());
        let found = tests::by_keys(db, self.keys.iter().copied())?;
        found.iter().for_each(|test| _ = self.ids.remove(&test.id));
        for test in found.into_iter().chain(tests::by_ids(db, self.ids)?) {
            self.repos.entry(test.repo.clone()).or_default().tests.push(test);
        }
        for (repo, mut changes) in self.repos {
            let mut past = Past::new(db, desk.policy(), &repo, tx.now, std::mem::take(&mut changes.runs));
            let (reached, victims) = bursts::review(tx, &mut past, &changes)?;
            judged.victims += victims;
            changes.restated.retain(|key, _| !self.keys.contains(key) && !reached.contains(key));
            let left = restate::signals(tx, desk, &mut past, &changes.restated)?;
            changes.tests.extend(tests::by_keys(db, reached.difference(&self.keys).copied().chain(left))?);
            judged.shifts.extend(judge::and_store(tx, desk, &mut past, changes.tests, &changes.failed)?);
        }
        Ok(judged)
    }
}

fn with_open_records(tx: &Tx) -> Result<Vec<TestId>> {
    entities::live_tests::<Record>(&**tx, tx.now)
}

/// Brings signals in line with what has just been decided. If that was an incident, it says what has changed.
pub fn follow(tx: &Tx, desk: &mut Desk, decided: &[Event]) -> Result<Option<Effect>> {
    if !decided.iter().any(|event| event.kind == EventKind::PolicyApplied || REINTERPRETING.contains(&event.kind)) {
        return Ok(None);
    }
    let Judged { shifts, victims } = Docket::default().finish(tx, desk)?;
    let id = decided.iter().find_map(|event| event.parsed::<IncidentId>(Incident::IN_EVENTS));
    let incident = id.map(|id| entities::get(&**tx, id)).transpose()?.flatten();
    Ok(incident.map(|incident| Effect::new(incident, victims, shifts)))
}

/// Judges the signals that time alone may have changed.
pub fn sweep(tx: &Tx) -> Result<()> {
    let ids = entities::due::<Signal>(&**tx, tx.now)?.into_iter().map(TestId).collect();
    Docket { ids, ..Docket::default() }.finish(tx, &mut mirror::settings(&**tx)?).map(drop)
}
