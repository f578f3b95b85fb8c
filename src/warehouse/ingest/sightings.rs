//! Notes when each test last ran. Tests that run together mostly have neighbouring keys, so a row speaks for every key
//! up to the next row's, and a day's first run writes a few rows rather than one for each test.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use crate::domain::identity::TestKey;
use crate::domain::{Result, Time};
use crate::values;
use crate::warehouse::Tx;
use crate::warehouse::attempts::{self, Extent};
use crate::warehouse::db::Db;
use crate::warehouse::mirror::tests as stored;

/// The rows that speak for a range of keys, by the first key of each.
#[derive(Clone)]
pub struct Sightings(BTreeMap<i64, Time>);

impl Sightings {
    pub fn load(db: &Db, first: TestKey, last: TestKey) -> Result<Self> {
        let sql = "SELECT first_test_key, at FROM sightings WHERE first_test_key <= ?2 AND first_test_key >= \
                   coalesce((SELECT max(first_test_key) FROM sightings WHERE first_test_key <= ?1), 0)";
        Ok(Self(db.all(sql, &values![first, last], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect()))
    }

    /// Answers for keys that only rise. It is the start of time where a test's own row is the latest word.
    pub fn in_order(&self) -> impl FnMut(TestKey) -> Time {
        let (mut rows, mut at) = (self.0.iter().peekable(), Time::default());
        move |test| {
            while let Some((_, next)) = rows.next_if(|(first, _)| **first <= test.0) {
                at = *next;
            }
            at
        }
    }

    fn of(&self, test: TestKey) -> Time {
        self.0.range(..=test.0).next_back().map(|(_, at)| *at).unwrap_or_default()
    }

    fn set(&mut self, first: i64, last: i64, at: Time) {
        let (before, after) = (self.of(TestKey(first - 1)), self.of(TestKey(last + 1)));
        self.0.extract_if(first..=last + 1, |_, _| true).for_each(drop);
        self.0.extend((before != at).then_some((first, at)));
        self.0.extend((after != at).then_some((last + 1, after)));
    }
}

/// Stores when some tests, in order of key, last ran.
pub fn put(tx: &Tx, seen: &[(TestKey, Time)]) -> Result<()> {
    let (Some((first, _)), Some((last, _))) = (seen.first(), seen.last()) else { return Ok(()) };
    let before = Sightings::load(&**tx, TestKey(first.0 - 1), TestKey(last.0 + 1))?;
    let mut after = before.clone();
    for range in seen.chunk_by(|one, next| (TestKey(one.0.0 + 1), one.1) == *next) {
        let ((first, at), (last, _)) = (range[0], range[range.len() - 1]);
        after.set(first.0, last.0, at);
    }
    let gone = before.0.keys().copied().filter(|key| !after.0.contains_key(key)).collect_vec();
    // A cache hears that a row is gone from the one that has grown over it.
    let grown = gone.iter().filter_map(|key| after.0.range(..key).next_back());
    let changed = after.0.iter().filter(|(key, at)| before.0.get(key) != Some(at)).merge(grown).dedup();
    tx.put_sightings(&changed.map(|(key, at)| (TestKey(*key), *at)).collect_vec())?;
    tx.execute_in("DELETE FROM sightings WHERE first_test_key IN (?*)", &[], gone)
}

/// After some tests, in order of key, have lost their attempts in runs that started no later than `until`.
pub fn take_back(tx: &Tx, repo: &str, keys: impl Iterator<Item = TestKey>, until: Time) -> Result<()> {
    let mut unsure = stored::by_keys(&**tx, keys)?;
    unsure.retain(|test| test.last_seen_at <= until && test.first_seen_at < test.last_seen_at);
    unsure.sort_by_key(|test| test.key);
    let Some(since) = unsure.iter().map(|test| test.first_seen_at).min() else { return Ok(()) };
    let (mut unseen, mut seen_at) = (unsure.iter().map(|test| test.key).collect_vec(), HashMap::default());
    let columns = Extent::COLUMNS;
    let sql =
        format!("SELECT {columns}, started_at FROM runs WHERE repo = ?1 AND started_at >= ?2 ORDER BY started_at DESC");
    for (run, at) in tx.all(&sql, &values![repo, since], |row| Ok((Extent::read(row)?, row.get::<Time>(3)?)))? {
        seen_at.extend(attempts::present(&**tx, &[run], &unseen)?.into_iter().map(|test| (test, at)));
        unseen.retain(|test| !seen_at.contains_key(test));
        if unseen.is_empty() {
            break;
        }
    }
    unsure.retain_mut(|test| {
        let at = seen_at.get(&test.key).copied().unwrap_or(test.first_seen_at);
        std::mem::replace(&mut test.last_seen_at, at).day() != at.day()
    });
    put(tx, &unsure.iter().map(|test| (test.key, test.last_seen_at)).collect_vec())?;
    // A test's own row counts where it is later than its sighting, which few are.
    let still = stored::last_written(&**tx, unsure.iter().map(|test| test.key))?;
    unsure.retain(|test| still.get(&test.key) > Some(&test.last_seen_at));
    tx.put_tests(&unsure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::warehouse::mirror::sightings::{changed, follow};
    use crate::warehouse::{Warehouse, feed};

    const TESTS: i64 = 40;

    fn times(db: &Db, first: i64) -> Result<Vec<Time>> {
        let stored = Sightings::load(db, TestKey(first), TestKey(TESTS + 1))?;
        Ok((first..=TESTS + 1).map(TestKey).map(stored.in_order()).collect())
    }

    #[test]
    fn each_test_keeps_its_own_time_in_as_few_rows_as_can_be_and_a_mirror_follows() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let [warehouse, mirror] = ["own.db", "mirror.db"].map(|name| Warehouse::open_file(&folder.path().join(name)));
        let (warehouse, mirror, mut cursor) = (warehouse?, mirror?, 0);
        let (mut random, mut expected) = (fastrand::Rng::with_seed(1), vec![Time(0); TESTS as usize + 2]);
        for _ in 0..110 {
            warehouse.write(|tx| {
                for _ in 0..random.usize(1..6) {
                    let (first, share, at) = (random.i64(1..=TESTS), random.f64() * 2.0, random.i64(1..4));
                    let keys = (first..=random.i64(first..=TESTS)).filter(|_| random.f64() < share);
                    let seen = keys.map(|key| (TestKey(key), Time(at + i64::from(key % 7 == 0)))).collect_vec();
                    seen.iter().for_each(|(key, at)| expected[key.0 as usize] = *at);
                    put(tx, &seen)?;
                    assert_eq!(times(&**tx, first)?, expected[first as usize..]);
                    let rows = tx.scalar::<i64>("SELECT count(*) FROM sightings", &[])?;
                    assert_eq!(rows, Some(expected.iter().dedup().count() as i64 - 1));
                }
                Ok(())
            })?;
            // A page may end anywhere, and the warehouse may move on before the next.
            let last = warehouse.read(feed::last_seq)?;
            let until = if random.bool() { last } else { random.i64(cursor..=last) };
            let page = warehouse.read(|db| changed(db, cursor, until))?;
            mirror.write(|tx| follow(&**tx, &page))?;
            cursor = until;
            assert!(cursor < last || mirror.read(|db| times(db, 0))? == expected);
        }
        Ok(())
    }
}
