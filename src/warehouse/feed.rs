//! Answers a cache's question: what has changed since this cursor?

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::db::Db;
use super::mirror::{entities, events, sightings};
use super::{Call, Warehouse, test_feed};
use crate::domain::Result;
use crate::domain::actor::{Actor, Permission};
use crate::domain::event::Head;
use crate::domain::feed::{Cursor, Page};
use crate::values;

/// A page ends with the batch that brings it to this many new tests.
const PAGE_TESTS: i64 = 10_000;
/// Numbered rows of each table in a page, at most: a few megabytes in all.
const PAGE_ROWS: [(&str, i64); 4] =
    [("tests", PAGE_TESTS), ("sightings", 10_000), ("entities", 2_000), ("events", 5_000)];

/// The next page of the change feed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Changes {
    pub after: Cursor,
    /// The last link of the audit chain that the caller has seen.
    pub head: Head,
}

impl Call for Changes {
    type Reply = Page;
    const ROUTE: &'static str = "changes";
    const PERMISSION: Permission = Permission::Read;
    const PATIENCE_SECONDS: u64 = 10;
    const PACKS: bool = true;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Page> {
        warehouse.read(|db| {
            let restarted = self.after.seq != 0 && mark_at(db, self.after.seq)? != Some(self.after.mark);
            let (after, last) = (if restarted { 0 } else { self.after.seq }, last_seq(db)?);
            let until = page_end(db, after, last)?;
            let range = "feed_seq > ?1 AND feed_seq <= ?2 ORDER BY feed_seq";
            Ok(Page {
                restarted,
                head_lost: !events::has(db, &self.head)?,
                tests: test_feed::changed(db, after, until)?,
                sightings: sightings::changed(db, after, until)?,
                entities: entities::changed(db, after, until)?,
                events: events::select(db, range, &values![after, until])?,
                cursor: Cursor { seq: until, mark: mark_at(db, until)?.unwrap_or_default() },
                more: until < last,
                head: events::head(db)?,
                actor: actor.clone(),
                now: warehouse.now(),
            })
        })
    }

    fn spell_out(page: &mut Page) -> Result<()> {
        page.entities.iter_mut().try_for_each(entities::spell_out)
    }
}

pub(super) fn last_seq(db: &Db) -> Result<i64> {
    Ok(db.scalar("SELECT max(feed_seq) FROM feed_marks", &[])?.unwrap_or(0))
}

fn mark_at(db: &Db, seq: i64) -> Result<Option<i64>> {
    db.scalar("SELECT mark FROM feed_marks WHERE feed_seq >= ?1 ORDER BY feed_seq LIMIT 1", &values![seq])
}

fn page_end(db: &Db, after: i64, last: i64) -> Result<i64> {
    let last = test_feed::end_of(db, PAGE_TESTS, after, last)?.unwrap_or(last);
    PAGE_ROWS.iter().try_fold(last, |until, (table, rows)| {
        if until - after <= *rows {
            return Ok(until);
        }
        let sql =
            format!("SELECT feed_seq FROM {table} WHERE feed_seq > ?1 ORDER BY feed_seq LIMIT 1 OFFSET {}", rows - 1);
        Ok(db.scalar(&sql, &values![after])?.map_or(until, |end: i64| end.min(until)))
    })
}
