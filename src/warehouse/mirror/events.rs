//! The `events` table: the audit trail.

use crate::domain::Result;
use crate::domain::event::{Event, Head};
use crate::domain::ids::{RecordId, TestId};
use crate::values;
use crate::warehouse::db::{Db, Row, Value, damaged};

/// The columns that an event's hash covers.
pub const HASHED: &str = "seq, at, actor, identified_by, kind, decision_id, repo, test_id, record_id, from_state, \
                          to_state, reason, detail, policy_version, classifier_version";
pub const HASHED_WIDTH: usize = 15;

fn hashed_values(event: &Event) -> Result<[Value<'_>; HASHED_WIDTH]> {
    Ok(values![
        event.seq,
        event.at,
        &event.actor,
        <&str>::from(event.identified_by),
        <&str>::from(event.kind),
        event.decision_id.as_bytes(),
        event.repo.as_ref(),
        event.test_id.as_ref().map(TestId::as_bytes),
        event.record_id.as_ref().map(RecordId::as_bytes),
        event.from_state.map(<&str>::from),
        event.to_state.map(<&str>::from),
        &event.reason,
        serde_json::to_string(&event.detail).map_err(damaged)?,
        event.policy_version,
        &event.classifier_version,
    ])
}

/// Stores events that have their hashes.
pub fn copy(db: &Db, events: &[Event]) -> Result<()> {
    append_hashed(db, events, 0, |event, _| hex::decode(&event.hash).map_err(damaged))
}

/// Numbers the events for the feed from `first_seq` on. `hash` is given each in turn, with its hashed columns.
pub fn append_hashed(
    db: &Db,
    events: &[Event],
    first_seq: i64,
    mut hash: impl FnMut(&Event, &[Value]) -> Result<Vec<u8>>,
) -> Result<()> {
    let mut values = Vec::with_capacity(events.len() * (HASHED_WIDTH + 2));
    for (event, seq) in events.iter().zip(first_seq..) {
        let row = hashed_values(event)?;
        let hash = hash(event, &row)?;
        values.extend(row.into_iter().chain(values![hash, seq]));
    }
    db.append("events", &HASHED.split(", ").chain(["hash", "feed_seq"]).collect::<Vec<_>>(), &values)
}

fn read(row: &dyn Row) -> Result<Event> {
    Ok(Event {
        seq: row.get(0)?,
        at: row.get(1)?,
        actor: row.get(2)?,
        identified_by: row.parse(3)?,
        kind: row.parse(4)?,
        decision_id: row.get(5)?,
        repo: row.get(6)?,
        test_id: row.get(7)?,
        record_id: row.get(8)?,
        from_state: row.parse_optional(9)?,
        to_state: row.parse_optional(10)?,
        reason: row.get(11)?,
        detail: serde_json::from_str(row.get(12)?).map_err(damaged)?,
        policy_version: row.get(13)?,
        classifier_version: row.get(14)?,
        hash: hex::encode(row.get::<&[u8]>(15)?),
    })
}

/// The events that meet an SQL condition, which may end in `ORDER BY` or `LIMIT`.
pub fn select(db: &Db, condition: &str, values: &[Value]) -> Result<Vec<Event>> {
    db.all(&format!("SELECT {HASHED}, hash FROM events WHERE {condition}"), values, read)
}

pub fn head(db: &Db) -> Result<Head> {
    let read = |row: &dyn Row| Ok(Head { seq: row.get(0)?, hash: hex::encode(row.get::<&[u8]>(1)?) });
    Ok(db.all("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1", &[], read)?.pop().unwrap_or_default())
}

/// Empty if there is no such event.
pub fn hash_of(db: &Db, seq: i64) -> Result<Vec<u8>> {
    Ok(db.scalar("SELECT hash FROM events WHERE seq = ?1", &values![seq])?.unwrap_or_default())
}

/// Whether the chain still has a link that was once its head.
pub fn has(db: &Db, head: &Head) -> Result<bool> {
    Ok(hex::encode(hash_of(db, head.seq)?) == head.hash)
}
