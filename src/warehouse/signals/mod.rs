//! Keeps signals and found incidents up to date, and lets the rules act on them. Only what a change can reach is
//! judged again: tests that failed, tests with a signal or an open record that ran, and an outage's victims.

mod bursts;
mod companions;
mod court;
mod decided;
mod effect;
mod failures;
mod judge;
mod messages;
mod past;
mod preview;
mod shared;
mod trail;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

pub use effect::{Effect, Shift};
use foldhash::HashSet;
use itertools::Itertools;
pub use preview::PreviewIncident;
pub(super) use trail::keys_in_order;

use self::court::Rulings;
use self::decided::REINTERPRETING;
use self::past::{Past, TESTS_AT_ONCE};
use self::shared::Case;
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
    /// Tests that other connections can judge.
    cases: BTreeMap<TestKey, Case>,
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
        tx.has_changed_tests.set(true);
        let at = run.facts.at;
        let (first, last) =
            run.executions.iter().map(|execution| execution.key).minmax().into_option().unwrap_or_default();
        let heeding = trail::heeding(&**tx, first, last, at)?;
        let recorded = match &mut self.recorded {
            Some(recorded) => recorded,
            none => none.insert(entities::live_tests::<Record>(&**tx, tx.now)?.into_iter().collect()),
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
        self.add_decisions(tx, desk)?;
        let (db, mut rulings, mut victims) = (&**tx, Rulings::new(), 0);
        let can_share = !tx.has_changed_tests.get() && desk.tests.is_empty();
        let has_cases = self.repos.values().any(|changes| !changes.cases.is_empty());
        if !can_share {
            self.keys.extend(self.repos.values_mut().flat_map(|changes| take(&mut changes.cases).into_keys()));
        } else if has_cases || self.keys.len() + self.ids.len() > TESTS_AT_ONCE {
            for (repo, key, id) in trail::survivors(db)? {
                if self.keys.remove(&key) | self.ids.remove(&id) {
                    self.repos.entry(repo).or_default().cases.insert(key, Case::Whole(key));
                }
            }
        }
        let found = tests::by_keys(db, self.keys.iter().copied())?;
        found.iter().for_each(|test| _ = self.ids.remove(&test.id));
        for test in found.into_iter().chain(tests::by_ids(db, self.ids)?) {
            self.repos.entry(test.repo.clone()).or_default().tests.push(test);
        }
        for (repo, mut changes) in self.repos {
            let mut past = Past::new(db, desk.policy(), &repo, tx.now, take(&mut changes.runs));
            let (mut reached, own_victims) = bursts::review(tx, &mut past, &changes)?;
            victims += own_victims;
            if can_share && !reached.is_empty() {
                let followed = trail::survivors(db)?.into_iter().filter(|(_, key, _)| reached.remove(key));
                changes.cases.extend(followed.map(|(_, key, _)| (key, Case::Whole(key))));
            }
            shared::judge(tx, desk, &mut past, &changes.cases.into_values().collect_vec(), &mut rulings)?;
            changes.tests.extend(tests::by_keys(db, reached.difference(&self.keys).copied())?);
            rulings.judge(tx, desk, &mut past, changes.tests, &changes.failed)?;
        }
        tx.has_changed_tests.set(true);
        Ok(Judged { shifts: rulings.shifts, victims })
    }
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
