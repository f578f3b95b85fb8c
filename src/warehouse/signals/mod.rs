//! Keeps signals and found incidents up to date, and lets the rules act on them. Only what a change can reach is
//! judged again: tests that failed, tests with a signal or an open record that ran, and an outage's victims.

mod bursts;
mod companions;
mod failures;
mod judge;
mod past;
mod preview;
mod restate;
mod trail;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
pub use preview::{Preview, PreviewIncident, Shift};
use serde::{Deserialize, Serialize};

use self::past::Past;
use super::Tx;
use super::db::damaged;
use super::ingest::{StoredExecution, StoredRun};
use super::mirror::{self, entities, events, tests};
use crate::domain::classify::look_back;
use crate::domain::desk::Desk;
use crate::domain::event::{Event, EventKind};
use crate::domain::identity::{Test, TestKey};
use crate::domain::ids::{IncidentId, PairId, TestId, digest};
use crate::domain::incident::Incident;
use crate::domain::pair::Pair;
use crate::domain::policy::Signals;
use crate::domain::record::Record;
use crate::domain::signal::{CLASSIFIER_VERSION, Signal};
use crate::domain::{Result, Span, Time};
use crate::values;

const JUDGED_BY: &str = "signals judged by";
/// The decisions that change what some tests' failures mean.
const REINTERPRETING: [EventKind; 4] =
    [EventKind::AliasMerge, EventKind::AliasReopened, EventKind::IncidentDeclared, EventKind::IncidentLifted];

/// What the stored signals have taken into account.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct JudgedBy {
    classifier_version: String,
    thresholds: Signals,
    /// A digest of the other parts of the policy that judging reads.
    rules: String,
    last_event: i64,
}

/// What has changed in one transaction, and so what must be judged again.
#[derive(Default)]
pub struct Docket {
    repos: BTreeMap<String, Changes>,
    /// Tests are found quicker by key, where that is known.
    keys: BTreeSet<TestKey>,
    ids: BTreeSet<TestId>,
    /// Tests that only new thresholds reach.
    restated: BTreeSet<TestKey>,
    followed: Option<Followed>,
}

/// The tests whose passes matter.
struct Followed {
    /// It knows nothing of runs that started earlier.
    since: Time,
    heeding: HashMap<TestKey, Time>,
    recorded: HashSet<TestId>,
}

impl Followed {
    fn load(tx: &Tx, since: Time) -> Result<Self> {
        Ok(Self {
            since,
            heeding: trail::heeding(&**tx, since)?,
            recorded: with_open_records(tx)?.into_iter().collect(),
        })
    }

    fn heeds(&self, execution: &StoredExecution, at: Time) -> bool {
        self.heeding.get(&execution.key).is_some_and(|until| at <= *until) || self.recorded.contains(&execution.test_id)
    }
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
    restated: Vec<Test>,
}

impl Changes {
    fn reach(&mut self, at: Time) {
        self.earliest = Some(self.earliest.map_or(at, |earliest| earliest.min(at)));
    }
}

impl Docket {
    pub fn stored(&mut self, tx: &Tx, desk: &Desk, run: &StoredRun) -> Result<()> {
        let at = run.facts.at;
        let followed = match self.followed.take() {
            Some(followed) if followed.since <= at => followed,
            // Runs are coming out of order, so more may be earlier still.
            Some(_) => Followed::load(tx, Time(i64::MIN))?,
            None => Followed::load(tx, at)?,
        };
        let followed = self.followed.insert(followed);
        let changes = self.repos.entry(run.job.repo.clone()).or_default();
        changes.runs.insert(run.facts.key);
        changes.job_runs.insert(run.facts.job_run_id.clone());
        changes.reach(at);
        let is_in_window = at >= tx.now - desk.policy().window();
        for execution in &run.executions {
            let failed = execution.has_failure();
            changes.failed.extend(failed.then_some(execution.test_id));
            if (failed && is_in_window) || followed.heeds(execution, at) {
                self.keys.insert(execution.key);
            }
        }
        Ok(())
    }

    pub fn removing(&mut self, tx: &Tx, desk: &Desk, run: &StoredRun) -> Result<()> {
        self.repos.entry(run.job.repo.clone()).or_default().doubts_clusters = true;
        self.stored(tx, desk, run)
    }

    /// Judges it all, and returns how many candidates that opened. `desk` holds the settings; what else it holds stays current.
    pub fn finish(mut self, tx: &Tx, desk: &mut Desk) -> Result<u64> {
        self.add_decisions(tx, desk)?;
        let (db, mut opened) = (&**tx, 0);
        let found = tests::by_keys(db, self.keys.iter().copied())?;
        found.iter().for_each(|test| _ = self.ids.remove(&test.id));
        for test in found.into_iter().chain(tests::by_ids(db, self.ids)?) {
            self.repos.entry(test.repo.clone()).or_default().tests.push(test);
        }
        for test in tests::by_keys(db, self.restated.difference(&self.keys).copied())? {
            self.repos.entry(test.repo.clone()).or_default().restated.push(test);
        }
        for (repo, mut changes) in self.repos {
            let mut past = Past::new(db, desk.policy(), &repo, tx.now, std::mem::take(&mut changes.runs));
            let reached = bursts::review(tx, &mut past, &changes)?;
            changes.tests.extend(tests::by_keys(db, reached.difference(&self.keys).copied())?);
            changes.restated.retain(|test| !reached.contains(&test.key));
            changes.tests.extend(restate::signals(tx, desk, &mut past, changes.restated)?);
            opened += judge::and_store(tx, desk, &mut past, changes.tests, &changes.failed)?;
        }
        Ok(opened)
    }

    /// Adds what has been decided since the last time: merges, incidents and a new policy, or a new classifier.
    fn add_decisions(&mut self, tx: &Tx, desk: &Desk) -> Result<()> {
        let db = &**tx;
        let before: JudgedBy = db.note(JUDGED_BY)?.unwrap_or_default();
        let now = JudgedBy {
            classifier_version: CLASSIFIER_VERSION.into(),
            thresholds: desk.policy().signals.clone(),
            rules: hex::encode(digest(&[&serde_json::to_vec(&desk.policy().for_judging()).map_err(damaged)?])),
            last_event: events::head(db)?.seq,
        };
        if before == now {
            return Ok(());
        }
        db.set_note(JUDGED_BY, &now)?;
        self.add_new_rules(tx, &before, &now)?;
        let [a, b, c, d] = REINTERPRETING.map(<&str>::from);
        let decided = "seq > ?1 AND kind IN (?2, ?3, ?4, ?5)";
        for event in events::select(db, decided, &values![before.last_event, a, b, c, d])? {
            if let Some(id) = event.parsed::<PairId>("pair") {
                self.ids.extend(entities::get::<Pair>(db, id)?.iter().flat_map(Pair::sides));
            } else if let Some(id) = event.parsed::<IncidentId>(Incident::IN_EVENTS)
                && let Some(incident) = entities::get::<Incident>(db, id)?
            {
                let changes = self.repos.entry(incident.repo.clone()).or_default();
                changes.doubts_clusters = true;
                changes.incidents.push(incident);
            }
        }
        Ok(())
    }

    fn add_new_rules(&mut self, tx: &Tx, before: &JudgedBy, now: &JudgedBy) -> Result<()> {
        let with_signals = || trail::heeding(&**tx, Time(i64::MIN)).map(HashMap::into_keys);
        let is_new_classifier = before.classifier_version != now.classifier_version;
        if is_new_classifier || before.rules != now.rules {
            self.keys.extend(with_signals()?);
            self.ids.extend(with_open_records(tx)?);
        } else if before.thresholds != now.thresholds {
            self.restated.extend(with_signals()?);
        }
        if is_new_classifier {
            tx.execute("DELETE FROM trails", &[])?;
        }
        let has_new_outages = is_new_classifier || !now.thresholds.finds_outages_as(&before.thresholds);
        let known = (!has_new_outages).then_some(&before.thresholds);
        if known.is_none_or(|known| known.window() < now.thresholds.window()) {
            self.add_failures(tx, &now.thresholds, known)?;
        }
        Ok(())
    }

    /// Adds the failures that some thresholds look at, but for those that the `known` ones did.
    fn add_failures(&mut self, tx: &Tx, thresholds: &Signals, known: Option<&Signals>) -> Result<()> {
        let between = |reach: fn(&Signals) -> Span| {
            values![tx.now - reach(thresholds), known.map_or(Time(i64::MAX), |known| tx.now - reach(known))]
        };
        let failed = "SELECT DISTINCT test_key FROM runs r CROSS JOIN failures f \
                      WHERE r.started_at >= ?1 AND r.started_at < ?2 AND f.run_key = r.run_key";
        self.restated.extend(tx.all(failed, &between(Signals::window), |row| row.get::<TestKey>(0))?);
        let with_failures = "SELECT repo, job_run_id, started_at FROM runs r WHERE started_at >= ?1 AND started_at < ?2 \
                             AND EXISTS (SELECT 1 FROM failures f WHERE f.run_key = r.run_key)";
        tx.each(with_failures, &between(look_back), &mut |row| {
            let changes = self.repos.entry(row.get(0)?).or_default();
            changes.job_runs.insert(row.get(1)?);
            changes.reach(row.get(2)?);
            changes.doubts_clusters = true;
            Ok(())
        })
    }
}

fn with_open_records(tx: &Tx) -> Result<Vec<TestId>> {
    entities::live_tests::<Record>(&**tx, tx.now)
}

/// Brings signals in line with what has just been decided.
pub fn follow(tx: &Tx, desk: &mut Desk, decided: &[Event]) -> Result<()> {
    if decided.iter().any(|event| event.kind == EventKind::PolicyApplied || REINTERPRETING.contains(&event.kind)) {
        Docket::default().finish(tx, desk)?;
    }
    Ok(())
}

/// Judges the signals that time alone may have changed.
pub fn sweep(tx: &Tx) -> Result<()> {
    let ids = entities::due::<Signal>(&**tx, tx.now)?.into_iter().map(TestId).collect();
    Docket { ids, ..Docket::default() }.finish(tx, &mut mirror::settings(&**tx)?).map(drop)
}
