//! A trail: one identity's recent executions in a few bytes each. Passing attempts have no index by test, so without
//! it every verdict would have to ask every run.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::domain::identity::TestKey;
use crate::domain::ids::TestId;
use crate::domain::report::Status;
use crate::domain::{Result, Time};
use crate::values;
use crate::warehouse::attempts::{self, Extent, Step};
use crate::warehouse::db::{Db, Value, damaged};
use crate::warehouse::mirror::tests;

#[derive(Default, Serialize, Deserialize)]
pub struct Trail {
    /// It holds every run from then on.
    pub since: Time,
    pub entries: Vec<Entry>,
    /// The table has all of this already.
    #[serde(skip)]
    pub is_stored: bool,
}

impl Trail {
    /// By when its entries were added, which need not be when they ran.
    pub fn last_failed_run(&self) -> Option<i64> {
        let failed = |entry: &&Entry| entry.detail.as_ref().is_some_and(|detail| !detail.failures.is_empty());
        self.entries.iter().rfind(failed).map(|entry| entry.run)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub run: i64,
    /// None for a lone pass, as most are.
    pub detail: Option<Box<Detail>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Detail {
    pub execution: u32,
    pub passes: u32,
    pub ended_red: bool,
    pub cancelled: bool,
    pub failures: SmallVec<[Failed; 1]>,
}

#[derive(Serialize, Deserialize)]
pub struct Failed {
    pub number: u32,
    pub at: Time,
    pub duration_ms: u32,
    pub signatures: SmallVec<[i64; 1]>,
}

/// The identities in a range for which a run that started at this time may matter even if they passed.
pub fn heeding(db: &Db, first: TestKey, last: TestKey, at: Time) -> Result<HashSet<TestKey>> {
    let sql = "SELECT test_key FROM trails WHERE test_key BETWEEN ?1 AND ?2 AND heeds_until >= ?3";
    Ok(db.all(sql, &values![first, last, at], |row| row.get(0))?.into_iter().collect())
}

/// The tests that have one and have not been merged into another, each with its repository.
pub fn survivors(db: &Db) -> Result<Vec<(String, TestKey, TestId)>> {
    let sql = "SELECT repo, test_key, test_id FROM trails \
               WHERE test_key NOT IN (SELECT test_key FROM tests WHERE merged_into IS NOT NULL)";
    db.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
}

/// The keys of many tests, of which most have a trail. In this order, their rows mostly lie on neighbouring pages.
pub fn keys_in_order(db: &Db, ids: Vec<TestId>) -> Result<Vec<TestKey>> {
    let mut ids: HashSet<_> = ids.into_iter().collect();
    let known = survivors(db)?.into_iter().filter_map(|(_, key, id)| ids.remove(&id).then_some(key)).collect_vec();
    Ok(tests::by_ids(db, ids)?.iter().map(|test| test.key).chain(known).sorted_unstable().collect())
}

pub fn load(db: &Db, keys: &[TestKey]) -> Result<HashMap<TestKey, Trail>> {
    let mut trails = HashMap::default();
    let sql = "SELECT test_key, trail FROM trails WHERE trail IS NOT NULL AND test_key IN (?*)";
    db.each_in(sql, &[], keys.iter().copied(), &mut |row| {
        let stored = postcard::from_bytes(row.get(1)?).map_err(damaged)?;
        trails.insert(row.get(0)?, Trail { is_stored: true, ..stored });
        Ok(())
    })?;
    Ok(trails)
}

/// One repository's rows on their way to the table.
pub struct Writes<'a> {
    repo: &'a str,
    kept: Vec<Value<'a>>,
    dropped: Vec<TestKey>,
}

impl<'a> Writes<'a> {
    pub fn new(repo: &'a str) -> Self {
        Self { repo, kept: Vec::new(), dropped: Vec::new() }
    }

    pub fn follow(&mut self, key: TestKey, id: TestId, trail: &Trail) -> Result<()> {
        if !trail.is_stored {
            self.kept.extend(values![key, id, self.repo, i64::MAX, postcard::to_stdvec(trail).map_err(damaged)?]);
        }
        Ok(())
    }

    pub fn settle(&mut self, key: TestKey, id: TestId, at: Time) {
        self.kept.extend(values![key, id, self.repo, at, None::<Vec<u8>>]);
    }

    pub fn forget(&mut self, key: TestKey) {
        self.dropped.push(key);
    }

    pub fn store(self, db: &Db) -> Result<()> {
        db.upsert("trails", &["test_key", "test_id", "repo", "heeds_until", "trail"], 1, &self.kept)?;
        db.execute_in("DELETE FROM trails WHERE test_key IN (?*)", &[], self.dropped)
    }
}

/// Replaces what the trails of `keys`, which are sorted, hold of the `stale` runs with what they did in `runs`.
pub fn read_again(
    db: &Db,
    stale: &BTreeSet<i64>,
    runs: &[Extent],
    keys: &[TestKey],
    trails: &mut HashMap<TestKey, Trail>,
) -> Result<()> {
    let first = stale.first().copied().unwrap_or(i64::MAX);
    let mut steps: Vec<Vec<(i64, Step)>> = vec![Vec::new(); keys.len()];
    attempts::steps(db, runs, keys, |run, place, step| steps[place].push((run, step)))?;
    let mut errors = errors(db, steps.iter().flatten().filter(|(_, step)| step.status.is_failure()))?;
    for (key, steps) in keys.iter().zip(steps) {
        let executions = steps.chunk_by(|one, next| (one.0, one.1.execution) == (next.0, next.1.execution));
        let trail = trails.entry(*key).or_default();
        trail.is_stored = false;
        trail.entries.retain(|entry| entry.run < first || !stale.contains(&entry.run));
        trail.entries.extend(executions.map(|steps| entry(steps, &mut errors)));
    }
    Ok(())
}

/// By test, run, execution and attempt.
type Errors = HashMap<(TestKey, i64, u32, u32), Failed>;

/// `failed` is in order of test.
fn errors<'a>(db: &Db, failed: impl Iterator<Item = &'a (i64, Step)> + Clone) -> Result<Errors> {
    let mut errors = Errors::default();
    let Some((first, last)) = failed.clone().map(|(run, _)| *run).minmax().into_option() else { return Ok(errors) };
    let sql = "SELECT test_key, run_key, execution, attempt, started_at, duration_ms, signature_key FROM failures \
               WHERE run_key BETWEEN ?1 AND ?2 AND test_key IN (?*) ORDER BY test_key, run_key, execution, attempt, error_index";
    db.each_in(sql, &values![first, last], failed.map(|(_, step)| step.test).dedup(), &mut |row| {
        let (number, at, duration_ms) = (row.get(3)?, row.get(4)?, row.get(5)?);
        let failed = Failed { number, at, duration_ms, signatures: SmallVec::new() };
        errors.entry((row.get(0)?, row.get(1)?, row.get(2)?, number)).or_insert(failed).signatures.push(row.get(6)?);
        Ok(())
    })?;
    Ok(errors)
}

/// From the steps of one execution.
fn entry(steps: &[(i64, Step)], errors: &mut Errors) -> Entry {
    let (run, Step { test, execution, .. }) = steps[0];
    let statuses = || steps.iter().map(|(_, step)| step.status);
    let is_lone_pass = statuses().exactly_one().is_ok_and(|status| status == Status::Passed);
    let failed = steps.iter().filter(|(_, step)| step.status.is_failure());
    let detail = (!is_lone_pass).then(|| Detail {
        execution,
        passes: statuses().filter(|status| *status == Status::Passed).count() as u32,
        ended_red: statuses().rfind(|status| status.is_real()).is_some_and(Status::is_failure),
        cancelled: !statuses().any(Status::is_real) && statuses().contains(&Status::Cancelled),
        failures: failed.filter_map(|(_, step)| errors.remove(&(test, run, execution, step.number))).collect(),
    });
    Entry { run, detail: detail.map(Box::new) }
}
