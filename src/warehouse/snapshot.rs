//! Takes the snapshots that gates judge by.

use foldhash::HashSet;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attempts::{self, Extent};
use super::db::Db;
use super::ingest::runs::{self, RunRow};
use super::mirror::{self, entities, events, tests};
use super::{Call, Warehouse, budgets};
use crate::domain::actor::{Actor, Permission};
use crate::domain::budget::Budget;
use crate::domain::desk::Desk;
use crate::domain::entity::Entity;
use crate::domain::identity::Test;
use crate::domain::ids::{TestId, digest};
use crate::domain::record::Record;
use crate::domain::report::JobRun;
use crate::domain::signal::Signal;
use crate::domain::snapshot::{Entry, Name, Snapshot};
use crate::domain::waiver::Waiver;
use crate::domain::{Result, Time};
use crate::values;

/// A repository's whole snapshot: every quarantine, waiver and budget that someone set.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TakeSnapshot {
    pub repo: String,
}

impl Call for TakeSnapshot {
    type Reply = Snapshot;
    const ROUTE: &'static str = "snapshot";
    const PERMISSION: Permission = Permission::Connect;

    fn answer(self, warehouse: &Warehouse, _: &Actor) -> Result<Snapshot> {
        let now = warehouse.now();
        warehouse.read(|db| {
            let (mut desk, standing) = (mirror::settings(db)?, budgets::standing(db, &self.repo, &[], now)?);
            let mut ids: Vec<TestId> = standing.budgets.iter().filter_map(Budget::test).collect();
            ids.extend(entities::load_live(db, &mut desk, &[Waiver::KIND], now)?);
            for record in entities::notable::<Record>(db, now)? {
                ids.push(record.test_id);
                desk.put(record);
            }
            let mut found = tests::by_ids(db, ids.into_iter().sorted_unstable().dedup())?;
            found.retain(|test| test.repo == self.repo);
            found.extend(tests::merged_into(db, found.iter().map(|test| test.id))?);
            let have: HashSet<_> = found.iter().map(|test| test.id).collect();
            let names = found.iter().map(Name::of_test).unique().collect_vec();
            found.extend(named(db, &self.repo, &names, &have)?);
            let others =
                found.iter().map(|test| test.id).filter(|test| desk.open_record(*test).is_none()).collect_vec();
            entities::load_of_tests(db, &mut desk, &others, None)?;
            desk.tests.extend(found.into_iter().map(|test| (test.id, test)));
            Ok(Snapshot::new(&desk, &self.repo, entries(&desk, &broken(db)?, now), standing, now))
        })
    }
}

/// What a gate needs for one job: a snapshot of only the tests that failed in it, with its budgets' spend.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BriefGate {
    pub repo: String,
    pub names: Vec<Name>,
    pub jobs: Vec<JobRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Briefing {
    pub snapshot: Snapshot,
    /// Changes when anyone decides anything or a test breaks, which makes an earlier whole snapshot out of date.
    pub edition: String,
}

impl Call for BriefGate {
    type Reply = Briefing;
    const ROUTE: &'static str = "snapshot/job";
    const PERMISSION: Permission = Permission::Connect;

    fn answer(self, warehouse: &Warehouse, _: &Actor) -> Result<Briefing> {
        let now = warehouse.now();
        warehouse.read(|db| {
            let (mut desk, broken) = (mirror::settings(db)?, broken(db)?);
            let found = named(db, &self.repo, &self.names, &HashSet::default())?;
            mirror::load_tests(db, &mut desk, found.iter().map(|test| test.id))?;
            let mut tests = entries(&desk, &broken, now);
            let commits = self.jobs.iter().map(|job| &job.commit).unique();
            let on_commit = runs::by(db, "commit_sha", commits)?.iter().map(RunRow::extent).collect_vec();
            for entry in &mut tests {
                let is_excusable = entry.state().is_some_and(|state| state.excuses()) || !entry.waivers.is_empty();
                if is_excusable || entry.test.merged_into.is_some() {
                    entry.stayed = ran_from_its_file(db, &entry.test, &on_commit)?;
                }
            }
            let standing = budgets::standing(db, &self.repo, &self.jobs.iter().collect_vec(), now)?;
            let state = format!("{:?} {:?}", events::head(db)?, broken.iter().sorted().format(" "));
            let edition = hex::encode(&digest(&[state.as_bytes()])[..8]);
            Ok(Briefing { snapshot: Snapshot::new(&desk, &self.repo, tests, standing, now), edition })
        })
    }
}

/// Every test of these names, apart from those that the caller has.
fn named(db: &Db, repo: &str, names: &[Name], have: &HashSet<TestId>) -> Result<Vec<Test>> {
    let mut found = tests::by_ids(db, names.iter().map(|name| name.id(repo, None)).filter(|id| !have.contains(id)))?;
    found.extend(tests::by(db, "disambiguator IS NOT NULL AND family", names.iter().map(|name| name.family(repo)))?);
    Ok(found)
}

fn entries(desk: &Desk, broken: &HashSet<TestId>, now: Time) -> Vec<Entry> {
    let tests = desk.tests.values().sorted_by_key(|test| test.key);
    tests.map(|test| Entry { broken: broken.contains(&test.id), ..Entry::of(desk, test, now) }).collect()
}

fn broken(db: &Db) -> Result<HashSet<TestId>> {
    Ok(entities::notable_tests::<Signal>(db)?.into_iter().collect())
}

/// As another shard of this commit may have shown.
fn ran_from_its_file(db: &Db, test: &Test, on_commit: &[Extent]) -> Result<bool> {
    let strayed: Vec<i64> =
        db.all("SELECT run_key FROM moves WHERE test_key = ?1", &values![test.key], |row| row.get(0))?;
    let at_home = on_commit.iter().copied().filter(|extent| !strayed.contains(&extent.run)).collect_vec();
    Ok(!attempts::present(db, &at_home, &[test.key])?.is_empty())
}
