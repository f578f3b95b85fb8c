//! A write transaction. Whatever it stores in a mirrored table gets the next numbers in the feed.

use std::cell::Cell;
use std::ops::Deref;

use itertools::Itertools;
use uuid::Uuid;

use super::db::{Database, Db};
use super::{ended_assignments, mirror};
use crate::clock::new_decision_id;
use crate::domain::actor::Actor;
use crate::domain::decision::{Change, Outcome};
use crate::domain::desk::Desk;
use crate::domain::entity::{Entity, Row};
use crate::domain::event::Event;
use crate::domain::feed::StoredEntity;
use crate::domain::identity::{Test, TestKey};
use crate::domain::notification::Notice;
use crate::domain::{Result, Time};
use crate::values;

pub struct Tx<'a> {
    db: &'a Db<'a>,
    /// For reading, on any thread, the warehouse as it was before this transaction.
    pub(super) committed: &'a Database,
    /// Tests, their runs or their entities may differ from those that are committed.
    pub(super) has_changed_tests: Cell<bool>,
    /// Read after the lock was taken.
    pub now: Time,
    seq_before: i64,
    seq: Cell<i64>,
}

/// An outcome as it is stored, which any thread can prepare.
pub(super) struct Encoded {
    tests: Vec<Test>,
    rows: Vec<StoredEntity>,
    ended_assignments: Vec<String>,
    events: Vec<Event>,
    notices: Vec<(Uuid, Notice)>,
}

impl Encoded {
    pub fn of(desk: &Desk, Outcome { tests, rows, events, ended_assignments, .. }: Outcome) -> Result<Self> {
        let notices = events.iter().filter_map(|event| Notice::of_escalation(event, desk)).collect();
        Ok(Self {
            tests: tests.into_iter().rev().unique_by(|test| test.id).collect(),
            rows: encode(&rows)?,
            ended_assignments: ended_assignments::encode(ended_assignments)?,
            events,
            notices,
        })
    }
}

/// Of two versions of a row, the later wins.
fn encode(rows: &[Row]) -> Result<Vec<StoredEntity>> {
    rows.iter().rev().unique_by(|row| (row.kind(), row.index().key)).map(mirror::entities::stored).collect()
}

impl<'a> Deref for Tx<'a> {
    type Target = Db<'a>;

    fn deref(&self) -> &Db<'a> {
        self.db
    }
}

impl<'a> Tx<'a> {
    pub(super) fn begin(db: &'a Db<'a>, committed: &'a Database, now: Time) -> Result<Self> {
        let seq = super::feed::last_seq(db)?;
        Ok(Self { db, committed, has_changed_tests: Cell::new(false), now, seq_before: seq, seq: Cell::new(seq) })
    }

    pub(super) fn finish(self) -> Result<()> {
        if self.seq.get() > self.seq_before {
            // Within what JSON readers hold exactly.
            let mark = (Uuid::new_v4().as_u64_pair().1 & ((1 << 48) - 1)) as i64;
            self.append("feed_marks", &["feed_seq", "mark"], &values![self.seq.get(), mark])?;
        }
        Ok(())
    }

    fn take_numbers(&self, count: usize) -> i64 {
        self.seq.replace(self.seq.get() + count as i64) + 1
    }

    /// No test may repeat.
    pub fn put_tests(&self, tests: &[Test]) -> Result<()> {
        self.has_changed_tests.set(true);
        if let Some(last) = mirror::tests::put(self.db, tests, Some(self.take_numbers(tests.len())))? {
            super::test_feed::note_created(self.db, self.seq.get(), last)?;
        }
        super::ingest::roster::put(self.db, tests)
    }

    pub fn put_sightings(&self, rows: &[(TestKey, Time)]) -> Result<()> {
        mirror::sightings::put(self.db, rows, self.take_numbers(rows.len()))
    }

    /// Stores derived state, which needs no event.
    pub fn put(&self, rows: &[Row]) -> Result<()> {
        self.put_stored(&encode(rows)?)
    }

    pub fn delete<T: Entity>(&self, keys: impl IntoIterator<Item = impl Into<Uuid>>) -> Result<()> {
        let gone = |key| StoredEntity {
            kind: T::KIND.into(),
            key,
            tests: [None; 2],
            live_until: None,
            due: None,
            notable_until: None,
            document: None,
        };
        self.put_stored(&keys.into_iter().map(Into::into).unique().map(gone).collect::<Vec<_>>())
    }

    pub(super) fn put_stored(&self, rows: &[StoredEntity]) -> Result<()> {
        self.has_changed_tests.update(|has| has || rows.iter().any(|row| row.tests[0].is_some()));
        mirror::entities::put(self.db, rows, self.take_numbers(rows.len()))
    }

    /// Stores what a rule decided, chains its events, and brings `desk` up to date.
    pub fn store(&self, desk: &mut Desk, outcome: Outcome) -> Result<Vec<Event>> {
        outcome.apply_to(desk);
        self.write(Encoded::of(desk, outcome)?)
    }

    pub(super) fn write(&self, encoded: Encoded) -> Result<Vec<Event>> {
        let Encoded { tests, rows, ended_assignments, mut events, notices } = encoded;
        if !tests.is_empty() {
            self.put_tests(&tests)?;
        }
        if !rows.is_empty() {
            self.put_stored(&rows)?;
        }
        ended_assignments::append(self.db, &ended_assignments)?;
        if !events.is_empty() {
            let first_seq = self.take_numbers(events.len());
            super::audit::append(self.db, &mut events, first_seq)?;
            super::notifications::enqueue(self, &notices)?;
        }
        Ok(events)
    }

    /// Runs a rule of the warehouse's own, such as the sweep's, and stores what it decided.
    pub fn change(
        &self,
        desk: &mut Desk,
        actor: &Actor,
        rule: impl FnOnce(&mut Change) -> Result<()>,
    ) -> Result<Vec<Event>> {
        let mut change = Change::new(desk, actor, new_decision_id(), self.now);
        rule(&mut change)?;
        let outcome = change.finish();
        self.store(desk, outcome)
    }
}
