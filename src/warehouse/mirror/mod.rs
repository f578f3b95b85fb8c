//! The tables that the feed carries. A warehouse and a cache read and write them with the same code.

pub(super) mod bare;
pub mod entities;
pub mod events;
pub mod sightings;
pub mod tests;

use foldhash::HashSet;
use itertools::Itertools;

use super::db::Db;
use crate::domain::actor::Person;
use crate::domain::desk::Desk;
use crate::domain::entity::{Entity, KINDS};
use crate::domain::identity::Test;
use crate::domain::ids::TestId;
use crate::domain::owner::Codeowners;
use crate::domain::pair::Freeze;
use crate::domain::policy::StoredPolicy;
use crate::domain::{Result, Time};

/// What every rule may consult: the policy, CODEOWNERS, people and freezes.
pub fn settings(db: &Db) -> Result<Desk> {
    let mut desk = Desk::default();
    entities::load_live(db, &mut desk, &[StoredPolicy::KIND, Codeowners::KIND, Person::KIND, Freeze::KIND], Time(0))?;
    Ok(desk)
}

/// Everything in a queue or otherwise current, with the tests that it concerns.
pub fn live(db: &Db, now: Time) -> Result<Desk> {
    let mut desk = Desk::default();
    let concerned = entities::load_live(db, &mut desk, KINDS, now)?;
    load_some(db, &mut desk, concerned, Some(now))?;
    Ok(desk)
}

/// Adds tests to a desk, with all their entities, their survivors and the other sides of their pending pairs.
/// Tests that the desk already has are left as they are.
pub fn load_tests(db: &Db, desk: &mut Desk, tests: impl IntoIterator<Item = TestId>) -> Result<()> {
    load_some(db, desk, tests.into_iter().collect(), None)
}

/// As [`load_tests`], for tests that have been read already.
pub fn add_tests(db: &Db, desk: &mut Desk, mut tests: Vec<Test>) -> Result<()> {
    tests.retain(|test| !desk.tests.contains_key(&test.id));
    let related = add(db, desk, tests, None)?;
    load_some(db, desk, related, None)
}

fn load_some(db: &Db, desk: &mut Desk, mut wanted: Vec<TestId>, skip_live_at: Option<Time>) -> Result<()> {
    let mut asked = HashSet::default();
    loop {
        wanted.retain(|id| !desk.tests.contains_key(id) && asked.insert(*id));
        if wanted.is_empty() {
            return Ok(());
        }
        wanted.sort_unstable();
        wanted = add(db, desk, tests::by_ids(db, wanted)?, skip_live_at)?;
    }
}

/// Returns the tests that these lead to.
fn add(db: &Db, desk: &mut Desk, found: Vec<Test>, skip_live_at: Option<Time>) -> Result<Vec<TestId>> {
    // The rows of neighbouring tests mostly share pages.
    let ids = found.iter().sorted_unstable_by_key(|test| test.key).map(|test| test.id).collect_vec();
    entities::load_of_tests(db, desk, &ids, skip_live_at)?;
    let pending = ids.iter().flat_map(|id| desk.pairs.of(*id)).filter(|pair| pair.is_pending());
    let related =
        pending.flat_map(|pair| pair.sides()).chain(found.iter().filter_map(|test| test.merged_into)).collect();
    desk.tests.extend(found.into_iter().map(|test| (test.id, test)));
    Ok(related)
}
