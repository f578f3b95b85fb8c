//! Tests in the feed. New ones arrive in order of key, so a row of `tests_created` numbers a whole batch of them. Only
//! a test that is rewritten gets a number of its own, and an entry in the index of those.

use super::db::Db;
use super::mirror::tests;
use crate::domain::Result;
use crate::domain::identity::{Test, TestKey};
use crate::values;

/// Notes that the tests up to a key exist from this place in the feed on.
pub fn note_created(db: &Db, seq: i64, last: TestKey) -> Result<()> {
    db.append("tests_created", &["feed_seq", "last_test_key"], &values![seq, last])
}

/// Where so many tests have been created since `after`, if that is no later than `until`.
pub fn end_of(db: &Db, count: i64, after: i64, until: i64) -> Result<Option<i64>> {
    let sql = "SELECT feed_seq FROM tests_created WHERE feed_seq > ?1 AND feed_seq <= ?2 AND last_test_key >= ?3 \
               ORDER BY feed_seq LIMIT 1";
    db.scalar(sql, &values![after, until, last_key_at(db, after)?.0 + count])
}

/// The tests whose place in the feed is after `after`, up to `until`.
pub fn changed(db: &Db, after: i64, until: i64) -> Result<Vec<Test>> {
    let created = "test_key > ?1 AND test_key <= ?2 AND feed_seq IS NULL ORDER BY test_key";
    let mut tests = tests::as_written(db, created, &values![last_key_at(db, after)?, last_key_at(db, until)?])?;
    tests.extend(tests::as_written(db, "feed_seq > ?1 AND feed_seq <= ?2 ORDER BY feed_seq", &values![after, until])?);
    Ok(tests)
}

fn last_key_at(db: &Db, seq: i64) -> Result<TestKey> {
    let sql = "SELECT last_test_key FROM tests_created WHERE feed_seq <= ?1 ORDER BY feed_seq DESC LIMIT 1";
    Ok(db.scalar(sql, &values![seq])?.unwrap_or_default())
}

#[cfg(test)]
mod properties {
    use std::collections::BTreeMap;

    use itertools::Itertools;

    use super::*;
    use crate::domain::ids::TestId;
    use crate::warehouse::{Warehouse, feed};

    #[test]
    fn pages_that_end_anywhere_bring_every_change_and_a_first_sync_each_test_once() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let warehouse = Warehouse::open_file(&folder.path().join("warehouse.db"))?;
        let (mut random, mut cursor) = (fastrand::Rng::with_seed(1), 0);
        let (mut expected, mut mirror) = (BTreeMap::new(), BTreeMap::new());
        for round in 0..80 {
            let known = expected.len() as i64;
            let mut keys =
                (1..=known + random.i64(0..4)).filter(|key| *key > known || random.u8(..20) == 0).collect_vec();
            random.shuffle(&mut keys);
            let batch = keys.into_iter().map(|key| {
                let id = TestId::derived(&[&key.to_be_bytes()]);
                Test { id, key: TestKey(key), line: Some(round), ..Test::default() }
            });
            let batch = batch.collect_vec();
            warehouse.write(|tx| tx.put_tests(&batch))?;
            expected.extend(batch.into_iter().map(|test| (test.key, test)));

            let last = warehouse.read(feed::last_seq)?;
            let until = if random.bool() { last } else { random.i64(cursor..=last) };
            mirror.extend(warehouse.read(|db| changed(db, cursor, until))?.into_iter().map(|test| (test.key, test)));
            cursor = until;
            assert!(cursor < last || mirror == expected, "after round {round}");
            let halves =
                [(0, until), (until, last)].map(|(after, until)| warehouse.read(|db| changed(db, after, until)));
            let sent = halves.into_iter().flatten_ok().map_ok(|test| test.key).collect::<Result<Vec<_>>>()?;
            assert!(sent.iter().sorted().eq(expected.keys()), "after round {round}");
        }
        Ok(())
    }
}
