//! Questions about the failures of many tests at once.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::past::Past;
use crate::domain::classify::burst::{self, Casualty, OUTAGE_GAP};
use crate::domain::identity::TestKey;
use crate::domain::incident::Incident;
use crate::domain::report::Status;
use crate::domain::signature::Signature;
use crate::domain::{Result, Span, Time};
use crate::values;
use crate::warehouse::attempts;
use crate::warehouse::ingest::runs::RunRow;

/// An attempt starts within this long of its run.
const LONGEST_RUN: Span = Span::days(1);

/// One error of one failed attempt.
pub struct Sighting<'a> {
    pub key: TestKey,
    pub at: Time,
    pub run_at: Time,
    pub job_run_id: &'a str,
    pub host: &'a str,
    pub signature: Signature,
}

/// Visits the errors of the runs that started between two times.
pub fn between(past: &Past, from: Time, until: Time, mut visit: impl FnMut(Sighting)) -> Result<()> {
    let sql = "SELECT f.test_key, f.started_at, r.started_at, r.job_run_id, r.host, coalesce(s.signature, '') \
               FROM runs r CROSS JOIN failures f LEFT JOIN signatures s ON s.signature_key = f.signature_key \
               WHERE r.repo = ?1 AND r.started_at BETWEEN ?2 AND ?3 AND f.run_key = r.run_key AND f.status IN (1, 2)";
    past.db.each(sql, &values![past.repo, from, until], &mut |row| {
        let (key, at, run_at, signature) = (row.get(0)?, row.get(1)?, row.get(2)?, Signature(row.get(5)?));
        visit(Sighting { key, at, run_at, job_run_id: row.get(3)?, host: row.get(4)?, signature });
        Ok(())
    })
}

/// The tests with a failure that an incident explains, or would if it were in force.
pub fn victims(past: &Past, incident: &Incident) -> Result<BTreeSet<TestKey>> {
    let mut tests = BTreeSet::new();
    between(past, incident.from - LONGEST_RUN, incident.until + OUTAGE_GAP, |seen| {
        let is_hit = match incident.declared_by {
            Some(_) => incident.covers(seen.at, seen.host, &seen.signature),
            None => {
                seen.run_at >= incident.from - OUTAGE_GAP
                    && incident.signature.as_ref().is_none_or(|own| *own == seen.signature)
            }
        };
        tests.extend(is_hit.then_some(seen.key));
    })?;
    Ok(tests)
}

/// The executions with a failed attempt, by run. The runs of one job run are together.
pub fn casualties(past: &mut Past, runs: &[RunRow]) -> Result<BTreeMap<i64, Vec<Casualty>>> {
    let mut executions: BTreeMap<(i64, TestKey, u32), (bool, Vec<i64>)> = BTreeMap::new();
    let sql =
        "SELECT run_key, test_key, execution, signature_key FROM failures WHERE status IN (1, 2) AND run_key IN (?*)";
    past.db.each_in(sql, &[], runs.iter().map(|run| run.key), &mut |row| {
        executions.entry((row.get(0)?, row.get(1)?, row.get(2)?)).or_default().1.push(row.get(3)?);
        Ok(())
    })?;
    let of = |run: &RunRow| (run.key, TestKey(0), 0)..(run.key + 1, TestKey(0), 0);
    let is_widespread = |runs: &&[RunRow]| {
        let failed = runs.iter().map(|run| executions.range(of(run)).count()).sum();
        burst::is_widespread(failed, runs.iter().map(|run| run.executions).sum(), &past.policy.signals)
    };
    for run in by_job_run(runs).filter(is_widespread).flatten().collect_vec() {
        let own = executions.range(of(run));
        let failed: Vec<TestKey> = own.map(|((_, test, _), _)| *test).dedup().collect();
        attempts::steps(past.db, &[run.extent()], &failed, |run, _, step| {
            if let Some((passed_too, _)) = executions.get_mut(&(run, step.test, step.execution)) {
                *passed_too |= step.status == Status::Passed;
            }
        })?;
    }
    past.load_signatures(executions.values().flat_map(|(_, signatures)| signatures.iter().copied()))?;
    let mut by_run: BTreeMap<i64, Vec<Casualty>> = BTreeMap::new();
    for ((run, test, _), (passed_too, keys)) in executions {
        let signatures = keys.into_iter().map(|key| past.signature(key)).collect();
        by_run.entry(run).or_default().push(Casualty { test, passed_too, signatures });
    }
    Ok(by_run)
}

pub fn by_job_run(runs: &[RunRow]) -> impl Iterator<Item = &[RunRow]> {
    runs.chunk_by(|one, next| one.job.job_run_id == next.job.job_run_id)
}
