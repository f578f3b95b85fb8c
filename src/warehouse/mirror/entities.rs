//! The `entities` table: every kind of entity, as JSON.

use uuid::Uuid;

use crate::domain::desk::Desk;
use crate::domain::entity::{Entity, Row as AnyEntity};
use crate::domain::feed::StoredEntity;
use crate::domain::ids::TestId;
use crate::domain::{Result, Time};
use crate::values;
use crate::warehouse::db::{Db, Row, damaged};

const COLUMNS: [&str; 9] =
    ["kind", "entity_key", "test_id", "other_test_id", "live_until", "due", "document", "notable_until", "feed_seq"];

pub fn stored(row: &AnyEntity) -> Result<StoredEntity> {
    let index = row.index();
    Ok(StoredEntity {
        kind: row.kind().into(),
        key: index.key,
        tests: index.tests,
        live_until: index.live_until.map(|time| time.0),
        due: index.due.map(|time| time.0),
        notable_until: index.notable_until.map(|time| time.0),
        document: Some(row.to_json().map_err(damaged)?),
    })
}

/// Numbers the rows for the feed from `first_seq` on. No row may repeat.
pub fn put(db: &Db, rows: &[StoredEntity], first_seq: i64) -> Result<()> {
    let values = rows.iter().zip(first_seq..).flat_map(|(row, seq)| {
        values![
            &row.kind,
            row.key,
            row.tests[0],
            row.tests[1],
            row.live_until,
            row.due,
            row.document.as_ref(),
            row.notable_until,
            seq
        ]
    });
    db.upsert("entities", &COLUMNS, 2, &values.collect::<Vec<_>>())
}

/// The rows whose place in the feed is after `after`, up to `until`.
pub fn changed(db: &Db, after: i64, until: i64) -> Result<Vec<StoredEntity>> {
    let sql = format!("SELECT {} FROM entities WHERE feed_seq > ?1 AND feed_seq <= ?2", COLUMNS.join(", "));
    db.all(&sql, &values![after, until], |row| {
        let (kind, key, tests) = (row.get(0)?, row.get(1)?, [row.get(2)?, row.get(3)?]);
        Ok(StoredEntity {
            kind,
            key,
            tests,
            live_until: row.get(4)?,
            due: row.get(5)?,
            document: row.get(6)?,
            notable_until: row.get(7)?,
        })
    })
}

pub fn get<T: Entity>(db: &Db, key: impl Into<Uuid>) -> Result<Option<T>> {
    Ok(select(db, "entity_key = ?2", key.into().into())?.pop())
}

/// Those that exist, in no order.
pub fn by_keys<T: Entity>(db: &Db, keys: impl IntoIterator<Item = impl Into<Uuid>>) -> Result<Vec<T>> {
    by(db, "entity_key", keys.into_iter().map(Into::into))
}

/// The rows of one kind about these tests, in no order.
pub fn of_tests<T: Entity>(db: &Db, tests: &[TestId]) -> Result<Vec<T>> {
    by(db, "test_id", tests.iter().map(|test| test.0))
}

fn by<T: Entity>(db: &Db, column: &str, ids: impl Iterator<Item = Uuid>) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    let sql = format!("SELECT document FROM entities WHERE kind = ?1 AND {column} IN (?*) AND document IS NOT NULL");
    db.each_in(&sql, &values![T::KIND], ids, &mut |row| document(row).map(|row| rows.push(row)))?;
    Ok(rows)
}

/// Every row of a kind, live or not.
pub fn all<T: Entity>(db: &Db) -> Result<Vec<T>> {
    select(db, "feed_seq >= ?2", 0_i64.into())
}

pub fn live<T: Entity>(db: &Db, now: Time) -> Result<Vec<T>> {
    select(db, "live_until > ?2", now.into())
}

pub fn notable<T: Entity>(db: &Db, now: Time) -> Result<Vec<T>> {
    select(db, "notable_until > ?2", now.into())
}

/// The tests that have a row of a kind that is notable with no end in sight. No document is read.
pub fn notable_tests<T: Entity>(db: &Db) -> Result<Vec<TestId>> {
    let sql = "SELECT test_id FROM entities WHERE kind = ?1 AND notable_until = ?2";
    db.all(sql, &values![T::KIND, i64::MAX], |row| row.get(0))
}

/// The tests that have a live row of a kind. No document is read.
pub fn live_tests<T: Entity>(db: &Db, now: Time) -> Result<Vec<TestId>> {
    let sql = "SELECT test_id FROM entities WHERE kind = ?1 AND live_until > ?2 AND test_id IS NOT NULL";
    db.all(sql, &values![T::KIND, now], |row| row.get(0))
}

/// The keys of the rows that the sweep must look at again.
pub fn due<T: Entity>(db: &Db, now: Time) -> Result<Vec<Uuid>> {
    db.all("SELECT entity_key FROM entities WHERE kind = ?1 AND due <= ?2", &values![T::KIND, now], |row| row.get(0))
}

fn select<T: Entity>(db: &Db, condition: &str, value: crate::warehouse::db::Value) -> Result<Vec<T>> {
    let sql = format!("SELECT document FROM entities WHERE kind = ?1 AND {condition} AND document IS NOT NULL");
    db.all(&sql, &[T::KIND.into(), value], document)
}

/// Loads the live rows of some kinds, and returns the tests that they concern.
pub fn load_live(db: &Db, desk: &mut Desk, kinds: &[&str], now: Time) -> Result<Vec<TestId>> {
    let mut concerned = Vec::new();
    let sql = "SELECT kind, document FROM entities WHERE live_until > ?1 AND kind IN (?*)";
    db.each_in(sql, &values![now], kinds.iter().copied(), &mut |row| {
        let entity = parse(row)?;
        concerned.extend(entity.index().tests.into_iter().flatten());
        desk.put(entity);
        Ok(())
    })?;
    Ok(concerned)
}

/// Loads every row about these tests, but for those that are live at `skip_live_at`.
pub fn load_of_tests(db: &Db, desk: &mut Desk, tests: &[TestId], skip_live_at: Option<Time>) -> Result<()> {
    let loaded_after = skip_live_at.unwrap_or(Time(i64::MAX));
    ["test_id", "other_test_id"].iter().try_for_each(|column| {
        let sql =
            format!("SELECT kind, document FROM entities WHERE coalesce(live_until, 0) <= ?1 AND {column} IN (?*)");
        db.each_in(&sql, &values![loaded_after], tests.iter().copied(), &mut |row| {
            parse(row).map(|entity| desk.put(entity))
        })
    })
}

fn document<T: Entity>(row: &dyn Row) -> Result<T> {
    serde_json::from_str(row.get(0)?).map_err(damaged)
}

fn parse(row: &dyn Row) -> Result<AnyEntity> {
    AnyEntity::from_json(row.get(0)?, row.get(1)?).map_err(damaged)
}
