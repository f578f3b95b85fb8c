//! Finds the bursts in changed job runs, tells clusters from outages, and keeps the incidents that follow from them.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::past::{Past, TESTS_AT_ONCE};
use super::{Changes, failures};
use crate::domain::classify::Outages;
use crate::domain::classify::burst::{self, Burst, OUTAGE_GAP, WITNESSES};
use crate::domain::entity::Row;
use crate::domain::identity::TestKey;
use crate::domain::ids::TestId;
use crate::domain::incident::Incident;
use crate::domain::signature::Signature;
use crate::domain::{Result, Span, Time};
use crate::values;
use crate::warehouse::Tx;
use crate::warehouse::db::{Db, damaged};
use crate::warehouse::ingest::runs;
use crate::warehouse::mirror::tests;

/// Bursts are read from this much earlier than needed, so that an outage under way is seen from its start.
const LEAD: Span = Span::days(2);
const JOB_RUNS_AT_ONCE: usize = 256;

pub fn between(db: &Db, repo: &str, start: Time, end: Time) -> Result<Vec<Burst>> {
    let sql = "SELECT document FROM bursts WHERE repo = ?1 AND started_at >= ?2 AND started_at < ?3";
    let read =
        db.all(sql, &values![repo, start, end], |row| serde_json::from_str::<Vec<Burst>>(row.get(0)?).map_err(damaged));
    Ok(read?.concat())
}

/// Returns the tests whose failures now count differently, and how many are victims of a decided incident.
pub fn review(tx: &Tx, past: &mut Past, changes: &Changes) -> Result<(BTreeSet<TestKey>, usize)> {
    let starts = changes.incidents.iter().map(|incident| incident.from).chain(changes.earliest);
    let Some(start) = starts.min().map(|earliest| earliest.min(past.look_back_start())) else {
        return Ok(Default::default());
    };
    past.load_outages(start - LEAD)?;
    let before = past.bursts.clone();
    past.bursts.retain(|burst| !changes.job_runs.contains(&burst.job_run_id));
    for job_runs in &changes.job_runs.iter().chunks(JOB_RUNS_AT_ONCE) {
        let found = find(past, job_runs)?;
        past.bursts.extend(found);
    }
    find_clusters(past, changes, start)?;
    store(past, &before)?;
    let mut tests = reached(past, &before)?;
    let victims = store_incidents(tx, past, changes, start)?;
    tests.extend(&victims);
    Ok((tests, victims.len()))
}

fn find<'a>(past: &mut Past, job_runs: impl Iterator<Item = &'a String>) -> Result<Vec<Burst>> {
    let mut runs = runs::by(past.db, "job_run_id", job_runs)?;
    runs.retain(|run| run.job.repo == past.repo);
    runs.sort_by(|one, other| (&one.job.job_run_id, one.at, one.id).cmp(&(&other.job.job_run_id, other.at, other.id)));
    let mut casualties = failures::casualties(past, &runs)?;
    let mut bursts = Vec::new();
    for runs in failures::by_job_run(&runs) {
        let failed: Vec<_> = runs.iter().filter_map(|run| casualties.remove(&run.key)).flatten().collect();
        let (executions, job) = (runs.iter().map(|run| run.executions).sum(), &runs[0].job);
        for crowd in burst::find(&failed, executions, &past.policy.signals) {
            let members = tests::by_keys(past.db, crowd.tests.iter().copied().filter(|_| crowd.may_be_cluster))?;
            bursts.push(Burst {
                job_run_id: job.job_run_id.clone(),
                job_name: job.job_name.clone(),
                at: runs[0].at,
                host: job.host.clone(),
                commit: job.commit.clone(),
                signature: crowd.signature,
                tests: crowd.tests.len() as u32,
                witnesses: members.iter().map(|test| test.id).k_smallest(WITNESSES).collect(),
                is_cluster: false,
            });
        }
    }
    Ok(bursts)
}

/// Asks the witnesses of each small burst for which there may be something new to say.
fn find_clusters(past: &mut Past, changes: &Changes, start: Time) -> Result<()> {
    let is_open = |burst: &Burst| {
        !burst.witnesses.is_empty() && burst.at >= start && (changes.doubts_clusters || !burst.is_cluster)
    };
    let mut open: Vec<usize> = past.bursts.iter().positions(is_open).collect();
    if let Some(earliest) = changes.earliest.filter(|_| !open.is_empty() && !changes.doubts_clusters) {
        let asked: HashSet<_> = open.iter().filter_map(|index| past.bursts[*index].signature.as_ref()).collect();
        let mut errors: HashMap<TestKey, HashSet<Signature>> = HashMap::default();
        // Later failures too: a pass that arrives late may separate two of them.
        failures::between(past, earliest, Time(i64::MAX), |seen| {
            if asked.contains(&seen.signature) {
                errors.entry(seen.key).or_default().insert(seen.signature);
            }
        })?;
        let mut fresh = HashSet::default();
        for test in tests::by_keys(past.db, errors.keys().copied())? {
            fresh.extend(errors[&test.key].iter().map(|signature| (test.id, Some(signature.clone()))));
        }
        open.retain(|index| {
            let Burst { job_run_id, witnesses, signature, .. } = &past.bursts[*index];
            changes.job_runs.contains(job_run_id)
                || witnesses.iter().any(|test| fresh.contains(&(*test, signature.clone())))
        });
    }
    let mut questions: BTreeMap<TestId, BTreeSet<Signature>> = BTreeMap::new();
    for burst in open.iter().map(|index| &past.bursts[*index]) {
        burst.witnesses.iter().for_each(|test| questions.entry(*test).or_default().extend(burst.signature.clone()));
    }
    let recurring = ask_witnesses(past, questions, start)?;
    for index in open {
        let burst = &mut past.bursts[index];
        let agree =
            burst.witnesses.iter().filter(|test| recurring.contains(&(**test, burst.signature.clone()))).count();
        burst.is_cluster = 2 * agree > burst.witnesses.len();
    }
    Ok(())
}

/// The tests and signatures that recur, leaving aside what large and declared outages explain.
fn ask_witnesses(
    past: &mut Past,
    questions: BTreeMap<TestId, BTreeSet<Signature>>,
    start: Time,
) -> Result<HashSet<(TestId, Option<Signature>)>> {
    let mut recurring = HashSet::default();
    if questions.is_empty() {
        return Ok(recurring);
    }
    let outages = Outages::new(past.bursts.iter().filter(|burst| burst.witnesses.is_empty()), &past.incidents);
    let mut witnesses = tests::by_ids(past.db, questions.keys().copied())?;
    witnesses.sort_by_key(|test| test.key);
    // A witness that was merged into another would share its trail with the survivor, so it is asked apart.
    for batch in witnesses.chunk_by(|one, next| one.merged_into.or(next.merged_into).is_none()) {
        for batch in batch.chunks(TESTS_AT_ONCE) {
            let wanted: Vec<_> = batch.iter().map(|test| (test.id, test.key, start)).collect();
            for (witness, lineage) in batch.iter().zip(past.lineages(&wanted)?) {
                let mut history = past.history(&lineage);
                outages.mark(&mut history);
                let signatures = questions[&witness.id].iter().filter(|signature| burst::recurs(&history, signature));
                recurring.extend(signatures.map(|signature| (witness.id, Some(signature.clone()))));
            }
        }
    }
    Ok(recurring)
}

fn store(past: &Past, before: &[Burst]) -> Result<()> {
    let [before, after] =
        [before, &past.bursts].map(|bursts| bursts.iter().into_group_map_by(|burst| &burst.job_run_id));
    for job_run in before.keys().filter(|job_run| !after.contains_key(*job_run)) {
        past.db.execute("DELETE FROM bursts WHERE repo = ?1 AND job_run_id = ?2", &values![past.repo, *job_run])?;
    }
    let mut rows = Vec::new();
    for (job_run, bursts) in after.iter().filter(|(job_run, bursts)| before.get(*job_run) != Some(bursts)) {
        rows.extend(values![past.repo, *job_run, bursts[0].at, serde_json::to_string(bursts).map_err(damaged)?]);
    }
    past.db.upsert("bursts", &["repo", "job_run_id", "started_at", "document"], 2, &rows)
}

/// The tests in a burst that has come, gone or changed its meaning, and those at its edges.
fn reached(past: &Past, before: &[Burst]) -> Result<BTreeSet<TestKey>> {
    let [before, after] = [before, &past.bursts].map(|bursts| {
        let meanings = bursts.iter().map(|own| ((own.job_run_id.as_str(), &own.signature), (own.at, own.is_cluster)));
        meanings.collect::<HashMap<_, _>>()
    });
    let mut changed = HashSet::default();
    let mut times = Vec::new();
    for (key, (at, _)) in before.iter().chain(&after).filter(|(key, _)| before.get(*key) != after.get(*key)) {
        changed.insert(*key);
        times.push(*at);
    }
    let mut tests = BTreeSet::new();
    let Some((first, last)) = times.into_iter().minmax().into_option() else { return Ok(tests) };
    let signatures: HashSet<_> = changed.iter().map(|(_, signature)| *signature).collect();
    failures::between(past, (first - OUTAGE_GAP).max(past.look_back_start()), last + OUTAGE_GAP, |seen| {
        let signature = Some(seen.signature);
        let (own, whole_job) = ((seen.job_run_id, &signature), (seen.job_run_id, &None));
        let is_at_an_edge = signatures.contains(&signature) && !after.contains_key(&own);
        tests.extend((is_at_an_edge || changed.contains(&own) || changed.contains(&whole_job)).then_some(seen.key));
    })?;
    Ok(tests)
}

/// Returns the victims of those that have just been decided.
fn store_incidents(tx: &Tx, past: &Past, changes: &Changes, start: Time) -> Result<Vec<TestKey>> {
    let outages = past.bursts.iter().filter(|burst| !burst.is_cluster && !burst.is_lifted(&past.incidents));
    let mut incidents = burst::incidents(past.repo, outages);
    incidents.retain(|found| found.from >= start);
    let found: HashSet<_> = incidents.iter().map(|found| found.id).collect();
    let was_found = |own: &&Incident| own.declared_by.is_none() && own.is_in_force() && own.from >= start;
    tx.delete::<Incident>(past.incidents.iter().filter(was_found).map(|own| own.id).filter(|id| !found.contains(id)))?;

    let mut reached = Vec::new();
    for incident in &past.incidents {
        let is_decided = changes.incidents.iter().any(|decided| decided.id == incident.id);
        let is_declared = incident.declared_by.is_some();
        let may_have_grown = is_declared && !changes.failed.is_empty() && changes.earliest <= Some(incident.until);
        if is_decided || may_have_grown {
            let victims = failures::victims(past, incident)?;
            incidents.extend(is_declared.then(|| Incident { tests: victims.len() as u32, ..incident.clone() }));
            reached.extend(victims.into_iter().filter(|_| is_decided));
        }
    }
    let stored: HashMap<_, _> = past.incidents.iter().map(|incident| (incident.id, incident)).collect();
    incidents.retain(|incident| stored.get(&incident.id) != Some(&incident));
    tx.put(&incidents.into_iter().map(Row::from).collect::<Vec<_>>())?;
    Ok(reached)
}
