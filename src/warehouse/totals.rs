//! Adds ingested runs to the daily totals, and takes retracted ones away.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::Tx;
use super::db::Db;
use super::ingest::{StoredAttempt, StoredExecution, StoredRun};
use super::mirror::entities;
use crate::domain::desk::Desk;
use crate::domain::health::{Areas, Counts, DayTotals};
use crate::domain::identity::TestKey;
use crate::domain::owner::Assignment;
use crate::domain::policy::Policy;
use crate::domain::report::{Origin, same};
use crate::domain::signature::Signature;
use crate::domain::{Result, Time};
use crate::values;

/// What one ingest or retraction changes, by repository and day.
#[derive(Default)]
pub struct Totals {
    areas: Option<Areas>,
    days: BTreeMap<(String, i64), Sums>,
}

#[derive(Default)]
struct Sums {
    areas: BTreeMap<usize, Counts>,
    hosts: HashMap<String, Counts>,
    signatures: HashMap<(Signature, usize), i64>,
}

/// A day, and an area's number.
type Cell = (i64, usize);
/// A test, an execution and an attempt's number.
type AttemptInRun = (TestKey, u32, u32);

/// What one run adds.
#[derive(Default)]
struct Tally {
    /// Neighbours mostly share their cell, and then an entry.
    counts: Vec<(Cell, Counts)>,
    first_failures: Vec<(AttemptInRun, Cell, i64)>,
}

impl Tally {
    fn add<'a>(
        &mut self,
        execution: &StoredExecution,
        attempts: impl Iterator<Item = &'a StoredAttempt> + Clone,
        area: usize,
        sign: i64,
        policy: &Policy,
    ) {
        let Some(first) = attempts.clone().find(|attempt| attempt.status.is_real()) else { return };
        let cell = (first.at.day(), area);
        let counts = match self.counts.last_mut() {
            Some((last, counts)) if *last == cell => counts,
            _ => &mut self.counts.push_mut((cell, Counts::default())).1,
        };
        counts.add(Counts::of(attempts.map(StoredAttempt::tried), policy), sign);
        if first.status.is_failure() {
            self.first_failures.push(((execution.key, execution.index, first.number), cell, sign));
        }
    }
}

/// With the owners that people have assigned by hand.
pub fn areas(db: &Db) -> Result<Areas> {
    entities::notable::<Assignment>(db, Time(0)).map(Areas::new)
}

impl Totals {
    /// `sign` is 1 for a run that was just stored, and -1 for one that is about to go.
    pub fn count(&mut self, tx: &Tx, desk: &Desk, run: &StoredRun, sign: i64) -> Result<()> {
        // A hunt repeats a suspect on purpose, which says nothing about how CI fares.
        if run.job.origin == Origin::Hunt {
            return Ok(());
        }
        let areas = match &mut self.areas {
            Some(areas) => areas,
            none => none.insert(areas(&**tx)?),
        };
        let signatures = signatures(&**tx, run)?;
        let mut tally = Tally::default();
        for executions in
            run.executions.chunk_by(|one, next| same(&one.file, &next.file) && same(&one.suite, &next.suite))
        {
            let routed = areas.of_place(desk, &run.job.repo, &executions[0].file, &executions[0].suite);
            for execution in executions {
                let area = areas.of_test(execution.test_id, routed);
                // An execution that came in parts was counted as far as it went; that is taken back first.
                let earlier = execution.attempts.iter().filter(|attempt| !attempt.is_new);
                tally.add(execution, earlier, area, -sign, desk.policy());
                tally.add(execution, execution.attempts.iter(), area, sign, desk.policy());
            }
        }
        let cells = tally.counts.into_iter().into_grouping_map().reduce(|mut sum, _, more| {
            sum.add(more, 1);
            sum
        });
        for ((day, area), counts) in cells {
            let sums = self.days.entry((run.job.repo.clone(), day)).or_default();
            sums.areas.entry(area).or_default().add(counts, 1);
            sums.hosts.entry(run.job.host.clone()).or_default().add(counts, 1);
        }
        for (attempt, (day, area), sign) in tally.first_failures {
            let sums = self.days.entry((run.job.repo.clone(), day)).or_default();
            *sums.signatures.entry((signatures.get(&attempt).cloned().unwrap_or_default(), area)).or_default() += sign;
        }
        Ok(())
    }

    pub fn finish(self, tx: &Tx) -> Result<()> {
        let (areas, mut rows) = (self.areas.unwrap_or_default(), Vec::new());
        for ((repo, day), sums) in self.days {
            let stored = entities::get(&**tx, DayTotals::key(&repo, day))?;
            let mut totals = stored.unwrap_or(DayTotals { repo, day, ..DayTotals::default() });
            let by_area = sums.areas.into_iter().map(|(area, counts)| (areas.get(area).clone(), counts));
            merge(&mut totals.areas, by_area, |sum, more| sum.add(more, 1));
            let hosts = sums.hosts.into_iter().filter(|(host, _)| !host.is_empty());
            let hosts = hosts.map(|(host, counts)| (host, (counts.executions, counts.first_failures)));
            merge(&mut totals.hosts, hosts, |sum, more| *sum = (sum.0 + more.0, sum.1 + more.1));
            let signatures = sums.signatures.into_iter();
            let signatures =
                signatures.map(|((signature, area), count)| ((signature, areas.get(area).team.clone()), count));
            merge(&mut totals.signatures, signatures, |sum, more| *sum += more);
            totals.trim();
            rows.push(totals.into());
        }
        tx.put(&rows)
    }
}

/// New keys go last.
fn merge<K: Ord + Clone, V>(list: &mut Vec<(K, V)>, more: impl Iterator<Item = (K, V)>, add: impl Fn(&mut V, V)) {
    let mut places: BTreeMap<K, usize> = list.iter().map(|(key, _)| key.clone()).zip(0..).collect();
    for (key, value) in more.sorted_by(|one, other| one.0.cmp(&other.0)) {
        match *places.entry(key.clone()).or_insert(list.len()) {
            place if place < list.len() => add(&mut list[place].1, value),
            _ => list.push((key, value)),
        }
    }
}

/// Each failed attempt's first.
fn signatures(db: &Db, run: &StoredRun) -> Result<HashMap<AttemptInRun, Signature>> {
    let failed = run.executions.iter().filter(|execution| execution.has_failure());
    let sql = "SELECT f.test_key, f.execution, f.attempt, s.signature FROM failures f \
               JOIN signatures s ON s.signature_key = f.signature_key \
               WHERE f.run_key = ?1 AND f.error_index = 0 AND f.test_key IN (?*)";
    let mut found = HashMap::default();
    db.each_in(sql, &values![run.facts.key], failed.map(|execution| execution.key).dedup(), &mut |row| {
        found.insert((row.get(0)?, row.get(1)?, row.get(2)?), Signature(row.get(3)?));
        Ok(())
    })?;
    Ok(found)
}
