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
    ["kind", "entity_key", "test_id", "other_test_id", "live_until", "notable_until", "due", "document", "feed_seq"];
/// Mostly only the last three change.
const STEADY_COLUMNS: usize = COLUMNS.len() - 3;

pub fn stored(row: &AnyEntity) -> Result<StoredEntity> {
    let index = row.index();
    Ok(StoredEntity {
        kind: row.kind().into(),
        key: index.key,
        tests: index.tests,
        live_until: index.live_until.map(|time| time.0),
        due: index.due.map(|time| time.0),
        notable_until: index.notable_until.map(|time| time.0),
        document: Some(super::bare::to_json(row).map_err(damaged)?),
    })
}

/// Gives its document the names of its fields, for a reader that may not know their order.
pub fn spell_out(row: &mut StoredEntity) -> Result<()> {
    if let Some(document) = row.document.as_mut().filter(|document| document.starts_with('[')) {
        *document = AnyEntity::from_json(&row.kind, document).and_then(|entity| entity.to_json()).map_err(damaged)?;
    }
    Ok(())
}

/// Numbers the rows for the feed from `first_seq` on. No row may repeat.
pub fn put(db: &Db, rows: &[StoredEntity], first_seq: i64) -> Result<()> {
    let values = rows.iter().zip(first_seq..).flat_map(|(row, seq)| {
        let StoredEntity { kind, key, tests, live_until, due, notable_until, document } = row;
        let [test, other] = tests.each_ref().map(|test| test.as_ref().map(TestId::as_bytes));
        values![kind, &key.as_bytes()[..], test, other, *live_until, *notable_until, *due, document.as_ref(), seq]
    });
    db.upsert("entities", &COLUMNS, 2, &db.amend("entities", &COLUMNS, STEADY_COLUMNS, values.collect())?)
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
            notable_until: row.get(5)?,
            due: row.get(6)?,
            document: row.get(7)?,
        })
    })
}

pub fn get<T: Entity>(db: &Db, key: impl Into<Uuid>) -> Result<Option<T>> {
    Ok(select(db, "entity_key = ?2", key.into().into())?.pop())
}

/// Those that exist, in no order.
pub fn by_keys<T: Entity>(db: &Db, keys: impl IntoIterator<Item = impl Into<Uuid>>) -> Result<Vec<T>> {
    by(db, "entity_key IN (?*)", keys.into_iter().map(Into::into))
}

/// The rows of one kind about these tests that are live with no end in sight, in no order.
pub fn live_of_tests<T: Entity>(db: &Db, tests: &[TestId]) -> Result<Vec<T>> {
    by(db, &format!("test_id IN (?*) AND live_until = {}", i64::MAX), tests.iter().map(|test| test.0))
}

fn by<T: Entity>(db: &Db, condition: &str, ids: impl Iterator<Item = Uuid>) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    let sql = format!("SELECT document FROM entities WHERE kind = ?1 AND {condition} AND document IS NOT NULL");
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
