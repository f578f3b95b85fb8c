//! One repository's past as the classifier reads it. Runs, signatures and outages are loaded once, however many
//! tests share them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::bursts;
use super::trail::{self, Detail, Trail};
use crate::domain::classify::burst::Burst;
use crate::domain::classify::{OldCommits, look_back};
use crate::domain::history::{FailedAttempt, Observation, RunFacts};
use crate::domain::identity::{Test, TestKey};
use crate::domain::ids::{RunId, TestId};
use crate::domain::incident::Incident;
use crate::domain::policy::Policy;
use crate::domain::signature::Signature;
use crate::domain::{Result, Time};
use crate::values;
use crate::warehouse::attempts::Extent;
use crate::warehouse::db::Db;
use crate::warehouse::ingest::runs::{self, RunRow};
use crate::warehouse::mirror::{entities, tests};

/// Bounds the memory that trails take.
pub const TESTS_AT_ONCE: usize = 256;

pub struct Past<'a> {
    pub db: &'a Db<'a>,
    pub policy: Policy,
    pub repo: &'a str,
    pub now: Time,
    pub bursts: Vec<Burst>,
    pub incidents: Vec<Incident>,
    pub old_commits: OldCommits,
    outages_since: Time,
    /// The runs that this transaction has changed, which stored trails know nothing of.
    changed: BTreeSet<i64>,
    runs: HashMap<i64, (RunId, Arc<RunFacts>)>,
    signatures: HashMap<i64, Arc<Signature>>,
}

/// A test, and how far back its history is wanted.
pub type Wanted = (TestId, TestKey, Time);

/// A test's own trail and those of the tests that were merged into it.
pub struct Lineage {
    pub trails: Vec<(TestId, TestKey, Trail)>,
}

impl<'a> Past<'a> {
    pub fn new(db: &'a Db<'a>, policy: &Policy, repo: &'a str, now: Time, changed: BTreeSet<i64>) -> Self {
        let (bursts, incidents, old_commits, runs, signatures) = Default::default();
        let (policy, outages_since) = (policy.clone(), Time(i64::MAX));
        Self { db, policy, repo, now, bursts, incidents, old_commits, outages_since, changed, runs, signatures }
    }

    /// Makes others like it, for other connections. They start from the outages that it holds, stored or not.
    pub fn copier(&self) -> impl for<'b> Fn(&'b Db<'b>, &'b str) -> Past<'b> + Sync + use<'_> {
        let Self { policy, now, bursts, incidents, outages_since, changed, .. } = self;
        |db, repo| Past {
            bursts: bursts.clone(),
            incidents: incidents.clone(),
            outages_since: *outages_since,
            ..Past::new(db, policy, repo, *now, changed.clone())
        }
    }

    pub fn look_back_start(&self) -> Time {
        self.now - look_back(&self.policy.signals)
    }

    pub fn has_changed(&self, run: i64) -> bool {
        self.changed.contains(&run)
    }

    /// Makes `bursts` and `incidents` hold all from a time on. Those that they hold already stay as they are.
    pub fn load_outages(&mut self, since: Time) -> Result<()> {
        if since < self.outages_since {
            let mut bursts = bursts::between(self.db, self.repo, since, self.outages_since)?;
            bursts.retain(|burst| self.bursts.iter().all(|own| own.job_run_id != burst.job_run_id));
            let mut incidents = entities::live::<Incident>(self.db, since)?;
            incidents.retain(|other| other.repo == self.repo && self.incidents.iter().all(|own| own.id != other.id));
            self.bursts.extend(bursts);
            self.incidents.extend(incidents);
            self.outages_since = since;
        }
        Ok(())
    }

    /// The up-to-date trails of each test, in the order given. None may have been merged into another of them.
    pub fn lineages(&mut self, wanted: &[Wanted]) -> Result<Vec<Lineage>> {
        let retired = tests::merged_into(self.db, wanted.iter().map(|(id, ..)| *id))?;
        let earlier = retired.iter().into_group_map_by(|test| test.merged_into);
        let families: Vec<Vec<(TestId, TestKey)>> =
            wanted.iter().map(|(id, key, _)| family(*id, *key, &earlier)).collect();
        let members = families.iter().zip(wanted).flat_map(|(family, own)| family.iter().map(|(_, key)| (*key, own.2)));
        let mut trails = self.trails(&members.sorted().collect::<Vec<_>>())?;
        let lineages = families.into_iter().zip(wanted).map(|(family, (.., since))| {
            let trails = family.into_iter().map(|(id, key)| {
                let Trail { mut entries, is_stored, .. } = trails.remove(&key).unwrap_or_default();
                entries.retain(|entry| self.runs.get(&entry.run).is_some_and(|(_, run)| run.at >= *since));
                (id, key, Trail { since: *since, entries, is_stored })
            });
            Lineage { trails: trails.collect() }
        });
        Ok(lineages.collect())
    }

    /// `members` are in order of key.
    fn trails(&mut self, members: &[(TestKey, Time)]) -> Result<HashMap<TestKey, Trail>> {
        let mut trails = trail::load(self.db, &members.iter().map(|(key, _)| *key).collect_vec())?;
        let by_start = members.iter().into_group_map_by(|(key, _)| trails.get(key).map(|trail| trail.since));
        if !trails.is_empty() && !self.changed.is_empty() {
            let changed = runs::by(self.db, "run_key", self.changed.iter().copied())?;
            let (extents, keys) = (changed.iter().map(RunRow::extent).collect_vec(), trails.keys().copied().sorted());
            trail::read_again(self.db, &self.changed, &extents, keys.as_slice(), &mut trails)?;
        }
        for (start, mut short) in by_start {
            let start = start.unwrap_or(Time(i64::MAX));
            short.retain(|(_, since)| *since < start);
            let Some(since) = short.iter().map(|(_, since)| *since).min() else { continue };
            let keys = short.iter().map(|(key, _)| *key).collect_vec();
            let sql = format!(
                "SELECT {} FROM runs WHERE repo = ?1 AND started_at >= ?2 AND started_at < ?3 \
                 AND last_test_key >= ?4 AND first_test_key <= ?5",
                Extent::COLUMNS
            );
            let extents =
                self.db.all(&sql, &values![self.repo, since, start, keys[0], keys[keys.len() - 1]], Extent::read)?;
            trail::read_again(
                self.db,
                &extents.iter().map(|extent| extent.run).collect(),
                &extents,
                &keys,
                &mut trails,
            )?;
        }

        let entries = || trails.values().flat_map(|trail| &trail.entries);
        self.load_runs(entries().map(|entry| entry.run).collect())?;
        let failures = entries().flat_map(|entry| &entry.detail).flat_map(|detail| &detail.failures);
        self.load_signatures(failures.flat_map(|failed| failed.signatures.iter().copied()))?;
        Ok(trails)
    }

    fn load_runs(&mut self, keys: HashSet<i64>) -> Result<()> {
        let unknown = keys.into_iter().filter(|key| !self.runs.contains_key(key)).sorted_unstable();
        let mut commits = HashSet::default();
        for run in runs::by(self.db, "run_key", unknown)? {
            let facts = run.facts(&self.policy);
            commits.extend(facts.is_on_default_branch().then_some(run.job.commit));
            self.runs.insert(run.key, (run.id, Arc::new(facts)));
        }
        let sql = "SELECT branch, commit_sha, min(started_at) FROM runs \
                   WHERE started_at < ?1 AND pull_request = 0 AND commit_sha IN (?*) GROUP BY commit_sha, branch";
        self.db.each_in(sql, &values![self.look_back_start()], commits, &mut |row| {
            self.old_commits.insert((row.get(0)?, row.get(1)?), row.get(2)?);
            Ok(())
        })
    }

    pub fn load_signatures(&mut self, keys: impl Iterator<Item = i64>) -> Result<()> {
        let unknown: HashSet<i64> = keys.filter(|key| !self.signatures.contains_key(key)).collect();
        let sql = "SELECT signature_key, signature FROM signatures WHERE signature_key IN (?*)";
        self.db.each_in(sql, &[], unknown, &mut |row| {
            self.signatures.insert(row.get(0)?, Arc::new(Signature(row.get(1)?)));
            Ok(())
        })
    }

    /// One that has been loaded.
    pub fn signature(&self, key: i64) -> Arc<Signature> {
        self.signatures.get(&key).cloned().unwrap_or_default()
    }

    /// Oldest first, in an order that does not depend on when each run arrived. No outage is marked.
    pub fn history(&self, lineage: &Lineage) -> Vec<Observation> {
        let entries =
            lineage.trails.iter().flat_map(|(id, _, trail)| trail.entries.iter().map(move |entry| (id, entry)));
        let mut placed = Vec::with_capacity(lineage.trails.iter().map(|(.., trail)| trail.entries.len()).sum());
        placed.extend(entries.filter_map(|(test, entry)| {
            self.runs.get(&entry.run).map(|(id, run)| ((run.at, id, test), run, entry.detail.as_deref()))
        }));
        placed.sort_by_key(|(order, ..)| *order);
        placed
            .into_iter()
            .map(|((_, id, test), run, detail)| self.observation(*id, *test, run.clone(), detail))
            .collect()
    }

    fn observation(&self, id: RunId, test: TestId, run: Arc<RunFacts>, detail: Option<&Detail>) -> Observation {
        let Some(detail) = detail else {
            return Observation { run, passes: 1, failures: Vec::new(), ended_red: false, cancelled: false };
        };
        let failures = detail.failures.iter().map(|failed| FailedAttempt {
            id: id.attempt(test, detail.execution, failed.number),
            at: failed.at,
            duration_ms: failed.duration_ms,
            signatures: failed.signatures.iter().map(|key| self.signature(*key)).collect(),
            incident: false,
        });
        let Detail { passes, ended_red, cancelled, .. } = *detail;
        Observation { run, passes, failures: failures.collect(), ended_red, cancelled }
    }
}

fn family(
    id: TestId,
    key: TestKey,
    earlier: &std::collections::HashMap<Option<TestId>, Vec<&Test>>,
) -> Vec<(TestId, TestKey)> {
    let merged = earlier.get(&Some(id)).into_iter().flatten().flat_map(|test| family(test.id, test.key, earlier));
    [(id, key)].into_iter().chain(merged).collect()
}
