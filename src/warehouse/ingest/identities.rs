//! The tests that one ingest has met: read once, kept small, and written back in batches.

use std::cell::{Cell, OnceCell};
use std::collections::hash_map::Entry;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::roster::{self, Member, Spelling};
use super::sightings::{self, Sightings};
use super::stored::survivor;
use crate::domain::identity::{Test, TestKey};
use crate::domain::ids::TestId;
use crate::domain::{Result, Time};
use crate::values;
use crate::warehouse::Tx;
use crate::warehouse::db::Value;
use crate::warehouse::mirror::tests;

/// Finding one test by its id, and reading its block, costs about as much as reading this many from the rosters.
const MEMBERS_PER_PROBE: usize = 96;
const BATCH: usize = 2000;

/// A test's place in [`Identities`].
pub type Slot = usize;

pub struct Known {
    pub key: TestKey,
    pub id: TestId,
    /// Empty if no report has given one.
    pub file: Arc<str>,
    pub line: Option<u32>,
    first_seen_at: Time,
    pub last_seen_at: Time,
    spelling: Option<Spelling>,
    is_merged: bool,
    first_seen_changed: bool,
    last_seen_changed: bool,
}

struct Relocation {
    suite: Vec<String>,
    file: Arc<str>,
    line: Option<u32>,
}

#[derive(Default)]
pub struct Identities {
    known: Vec<Known>,
    /// Built when first needed: reports mostly list their tests in the order in which they were stored.
    by_id: OnceCell<HashMap<TestId, Slot>>,
    last_found: Cell<Slot>,
    /// The tests that a collision set apart, by family and namesake.
    twins: HashMap<(i64, u16), Vec<Slot>>,
    survivors: HashMap<TestKey, TestId>,
    /// The blocks that have been read, of those that there were before this ingest.
    loaded: Vec<bool>,
    probes: usize,
    /// The last key before this ingest, and now.
    stored: TestKey,
    last_key: TestKey,
    created: Vec<Test>,
    relocated: HashMap<TestKey, Relocation>,
}

/// The `family` column of the tests that share a suite and title with this one, which has no disambiguator.
fn family(first: TestId) -> i64 {
    first.0.as_u64_pair().0 as i64
}

impl std::ops::Index<Slot> for Identities {
    type Output = Known;

    fn index(&self, slot: Slot) -> &Known {
        &self.known[slot]
    }
}

impl Identities {
    pub fn new(tx: &Tx) -> Result<Self> {
        let last_key = tests::last_key(&**tx)?;
        let blocks = if last_key.0 == 0 { 0 } else { roster::block_of(last_key) as usize + 1 };
        Ok(Self { loaded: vec![false; blocks], stored: last_key, last_key, ..Self::default() })
    }

    /// Reads these tests, where they exist, and their twins.
    pub fn load(&mut self, tx: &Tx, ids: &[TestId]) -> Result<()> {
        self.load_neighbours(tx, ids)?;
        if self.loaded.contains(&false) {
            self.read(tx, blocks_where(tx, "disambiguator IS NOT NULL AND family", families_with_twins(tx, ids)?)?)?;
        }
        Ok(())
    }

    /// Reads the blocks that hold these tests.
    pub fn load_neighbours(&mut self, tx: &Tx, ids: &[TestId]) -> Result<()> {
        if !self.loaded.contains(&false) {
            return Ok(());
        }
        let missing = ids.iter().filter(|id| self.get(**id).is_none()).collect_vec();
        self.probes += missing.len();
        if self.probes * MEMBERS_PER_PROBE > self.stored.0 as usize {
            return self.read(tx, (0..self.loaded.len() as i64).collect());
        }
        self.read(tx, blocks_where(tx, "id", missing.into_iter().sorted_unstable().dedup().map(TestId::as_bytes))?)
    }

    /// Finds what those of these tests that were merged have become.
    pub fn load_survivors(&mut self, tx: &Tx, slots: &[Slot]) -> Result<()> {
        let mut found = Vec::new();
        for &slot in slots {
            let Known { key, id, is_merged, .. } = self[slot];
            if is_merged && let Entry::Vacant(unknown) = self.survivors.entry(key) {
                found.push(*unknown.insert(survivor(&**tx, id)?));
            }
        }
        if found.is_empty() { Ok(()) } else { self.load(tx, &found) }
    }

    fn read(&mut self, tx: &Tx, mut blocks: Vec<i64>) -> Result<()> {
        blocks.retain(|block| self.loaded.get_mut(*block as usize).is_some_and(|loaded| !mem::replace(loaded, true)));
        blocks.sort_unstable();
        let (start, stored) = (self.known.len(), self.stored);
        self.known.reserve(blocks.len() * roster::BLOCK as usize);
        // The last block may also hold tests that this ingest has created.
        roster::each(&**tx, &blocks, |key, member| _ = (key <= stored).then(|| self.add(key, member)))?;
        let read = &mut self.known[start..];
        if let (Some(first), Some(last)) = (read.first(), read.last()) {
            let sightings = Sightings::load(&**tx, first.key, last.key)?;
            let mut sighted_at = sightings.in_order();
            read.iter_mut().for_each(|known| known.last_seen_at = known.last_seen_at.max(sighted_at(known.key)));
        }
        Ok(())
    }

    fn add(&mut self, key: TestKey, member: Member) -> Slot {
        let (slot, Member { id, line, first_seen_at, spelling, is_merged, .. }) = (self.known.len(), member);
        if let Some(twin) = member.twin {
            self.twins.entry(twin).or_default().push(slot);
        }
        if let Some(by_id) = self.by_id.get_mut() {
            by_id.insert(id, slot);
        }
        let shared =
            self.known.last().filter(|before| *before.file == *member.file()).map(|before| before.file.clone());
        self.known.push(Known {
            key,
            id,
            file: shared.unwrap_or_else(|| member.file().into()),
            line,
            first_seen_at,
            last_seen_at: member.last_seen_at(),
            spelling,
            is_merged,
            first_seen_changed: false,
            last_seen_changed: false,
        });
        slot
    }

    /// That of the test after the last one found, if it is spelled so; else the one that `hashed` works out.
    pub fn id_of(&self, spelling: Option<Spelling>, hashed: impl FnOnce() -> TestId) -> TestId {
        let next =
            self.known.get(self.last_found.get() + 1).filter(|next| spelling.is_some() && next.spelling == spelling);
        let id = next.map_or_else(hashed, |next| next.id);
        self.get(id);
        id
    }

    pub fn get(&self, id: TestId) -> Option<Slot> {
        let last = self.last_found.get();
        // Each pass over a report starts again from its first test.
        let near =
            [last + 1, last, 0].into_iter().find(|slot| self.known.get(*slot).is_some_and(|known| known.id == id));
        let index = || self.known.iter().map(|known| known.id).zip(0..).collect();
        let far = || self.known.first().and_then(|_| self.by_id.get_or_init(index).get(&id).copied());
        near.or_else(far).inspect(|slot| self.last_found.set(*slot))
    }

    /// The tests that are this namesake of a family, in any file.
    pub fn members(&self, first: TestId, namesake: u16) -> impl Iterator<Item = Slot> + Clone {
        let twins = self.twins.get(&(family(first), namesake)).into_iter().flatten().copied();
        self.get(first).filter(|_| namesake == 0).into_iter().chain(twins)
    }

    /// The test that an identity's attempts count for.
    pub fn counts_for(&self, slot: Slot) -> TestId {
        self.survivors.get(&self[slot].key).copied().unwrap_or(self[slot].id)
    }

    /// Gives a new test its key.
    pub fn create(&mut self, tx: &Tx, mut test: Test) -> Result<Slot> {
        self.last_key.0 += 1;
        test.key = self.last_key;
        let slot = self.add(test.key, Member::of(&test));
        self.created.push(test);
        if self.created.len() >= BATCH {
            tx.put_tests(&mem::take(&mut self.created))?;
        }
        Ok(slot)
    }

    /// The suite goes with the file, which stands in for it where it is empty.
    pub fn relocate(&mut self, slot: Slot, suite: &[String], file: Arc<str>, line: Option<u32>) {
        let known = &mut self.known[slot];
        (known.file, known.line) = (file.clone(), line);
        self.relocated.insert(known.key, Relocation { suite: suite.into(), file, line });
    }

    pub fn saw(&mut self, slot: Slot, at: Time) {
        let survivor = self.survivors.get(&self[slot].key).and_then(|id| self.get(*id));
        for slot in [Some(slot), survivor].into_iter().flatten() {
            let known = &mut self.known[slot];
            if at.day() > known.last_seen_at.day() {
                (known.last_seen_at, known.last_seen_changed) = (at, true);
            } else if at.day() < known.first_seen_at.day() {
                (known.first_seen_at, known.first_seen_changed) = (at, true);
            }
        }
    }

    /// Stores new and moved tests.
    pub fn flush(&mut self, tx: &Tx) -> Result<()> {
        tx.put_tests(&mem::take(&mut self.created))?;
        rewrite(tx, mem::take(&mut self.relocated), |test, Relocation { suite, file, line }| {
            (test.suite, test.file, test.line) = (suite, Some(file.to_string()), line);
        })
    }

    /// Stores when each test was seen. Only history older than a test's first sighting rewrites its row.
    pub fn finish(mut self, tx: &Tx) -> Result<()> {
        self.by_id.take();
        let earlier = self.known.iter().filter(|known| known.first_seen_changed);
        rewrite(tx, earlier.map(|known| (known.key, known.first_seen_at)).collect(), |test, at| {
            test.first_seen_at = at;
        })?;
        let later = self.known.iter().filter(|known| known.last_seen_changed);
        sightings::put(tx, &later.map(|known| (known.key, known.last_seen_at)).sorted_unstable().collect_vec())
    }
}

fn blocks_where<'v>(tx: &Tx, column: &str, list: impl IntoIterator<Item = impl Into<Value<'v>>>) -> Result<Vec<i64>> {
    let mut blocks = Vec::new();
    let sql = format!("SELECT test_key FROM tests WHERE {column} IN (?*)");
    tx.each_in(&sql, &[], list, &mut |row| row.get(0).map(|key| blocks.push(roster::block_of(key))))?;
    Ok(blocks)
}

/// The families of `wanted` that may have twins. Twins are rare, so listing them all is mostly the shorter way.
fn families_with_twins(tx: &Tx, wanted: &[TestId]) -> Result<Vec<i64>> {
    let sql = "SELECT family FROM tests WHERE disambiguator IS NOT NULL ORDER BY family LIMIT ?1";
    let listed = tx.all(sql, &values![wanted.len() as i64], |row| row.get::<i64>(0))?;
    let is_whole = listed.len() < wanted.len();
    let families = wanted.iter().copied().map(family);
    Ok(families.filter(|family| !is_whole || listed.binary_search(family).is_ok()).collect())
}

fn rewrite<T>(tx: &Tx, mut changes: HashMap<TestKey, T>, apply: impl Fn(&mut Test, T)) -> Result<()> {
    for keys in changes.keys().copied().sorted_unstable().as_slice().chunks(BATCH) {
        let mut batch = tests::by_keys(&**tx, keys.iter().copied())?;
        batch.iter_mut().for_each(|test| changes.remove(&test.key).into_iter().for_each(|change| apply(test, change)));
        tx.put_tests(&batch)?;
    }
    Ok(())
}
