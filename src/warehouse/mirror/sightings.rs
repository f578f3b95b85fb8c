//! The `sightings` table: a row says when the tests from its key up to the next row's last ran.

use itertools::Itertools;

use crate::domain::feed::Sighting;
use crate::domain::identity::TestKey;
use crate::domain::{Result, Time};
use crate::values;
use crate::warehouse::db::Db;

/// Numbers the rows for the feed from `first_seq` on.
pub fn put(db: &Db, rows: &[(TestKey, Time)], first_seq: i64) -> Result<()> {
    let values = rows.iter().zip(first_seq..).flat_map(|((first, at), seq)| values![*first, *at, seq]);
    db.upsert("sightings", &["first_test_key", "at", "feed_seq"], 1, &values.collect_vec())
}

/// The rows whose place in the feed is after `after`, up to `until`.
pub fn changed(db: &Db, after: i64, until: i64) -> Result<Vec<Sighting>> {
    let sql = "SELECT first_test_key, at, \
               (SELECT min(first_test_key) FROM sightings WHERE first_test_key > own.first_test_key) \
               FROM sightings own WHERE feed_seq > ?1 AND feed_seq <= ?2";
    db.all(sql, &values![after, until], |row| Ok(Sighting { first: row.get(0)?, at: row.get(1)?, next: row.get(2)? }))
}

/// Stores what the feed brought, in place of the rows that it now covers.
pub fn follow(db: &Db, changed: &[Sighting]) -> Result<()> {
    let covered = "DELETE FROM sightings WHERE first_test_key > ?1 AND first_test_key < ?2";
    for Sighting { first, next, .. } in changed {
        db.execute(covered, &values![*first, next.unwrap_or(TestKey(i64::MAX))])?;
    }
    put(db, &changed.iter().map(|row| (row.first, row.at)).collect_vec(), 0)
}
