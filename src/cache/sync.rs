//! Sync: pull the feed in pages that are safe to repeat, and send the outbox in order.

use std::fmt;
use std::time::{Duration, Instant};

use super::{CURSOR, Cache, Entry, names};
use crate::client::Client;
use crate::domain::actor::same_person;
use crate::domain::feed::{Cursor, Page};
use crate::domain::{ErrorKind, Result, Span, Time};
use crate::warehouse::db::Db;
use crate::warehouse::decide::Receipt;
use crate::warehouse::feed::Changes;
use crate::warehouse::mirror::{entities, events, sightings, tests};

/// Other commands on this machine wait for the cache this long.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(1);
/// They have no use for one that is empty.
const LONGEST_FIRST_TRANSACTION: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Synced {
    /// Rows that arrived.
    pub rows: usize,
    pub notices: Vec<Notice>,
    pub sent: Vec<(Entry, Receipt)>,
    /// Each holds its refusal.
    pub refused: Vec<Entry>,
    /// How far the warehouse's clock is ahead of this machine's.
    pub clock_skew: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    Rebuilt,
    /// The number of the event that is gone.
    HeadLost(i64),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rebuilt => f.write_str("the warehouse was replaced or restored, so the cache was rebuilt"),
            Self::HeadLost(seq) => write!(
                f,
                "THE AUDIT TRAIL HAS CHANGED: the warehouse no longer has event {seq} as this machine saw it. \
                 If it was restored or replaced on purpose, run `flakedesk audit trust`"
            ),
        }
    }
}

pub(super) fn actor_note(client: &Client) -> String {
    format!("actor {}", client.credential_fingerprint())
}

impl Cache {
    /// When it was last level with the warehouse.
    pub fn synced_at(&self) -> Option<Time> {
        std::fs::read_to_string(self.folder.join("synced-at")).ok()?.parse().ok()
    }

    /// Brings the cache level with the warehouse.
    pub fn pull(&self, client: &Client) -> Result<Synced> {
        let mut synced = Synced::default();
        self.pull_into(client, &mut synced)?;
        Ok(synced)
    }

    /// Pulls, sends this person's waiting decisions, and pulls what they changed.
    pub fn sync(&self, client: &Client) -> Result<Synced> {
        // Pulling first tells who the server takes us to be.
        let mut synced = self.pull(client)?;
        let Some(actor) = self.actor(client)? else { return Ok(synced) };
        let is_ours = |entry: &Entry| entry.refusal.is_none() && same_person(&entry.author, &actor.name);
        for mut entry in self.outbox.entries()?.into_iter().filter(is_ours) {
            match client.call(entry.decision.clone()) {
                Ok(receipt) => synced.sent.push((entry, receipt)),
                Err(error) if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Unauthenticated) => {
                    return Err(error);
                }
                Err(refusal) => {
                    entry.refusal = Some(refusal);
                    self.outbox.put(std::slice::from_ref(&entry))?;
                    synced.refused.push(entry);
                }
            }
        }
        if !synced.sent.is_empty() {
            // Entries leave only once the cache shows their effect; sending one again is harmless.
            self.pull_into(client, &mut synced)?;
            synced.sent.iter().try_for_each(|(entry, _)| self.outbox.remove(entry.decision.id))?;
        }
        Ok(synced)
    }

    fn pull_into(&self, client: &Client, synced: &mut Synced) -> Result<()> {
        client.sweep_if_due();
        let head = self.outbox.head()?;
        let fetch = |after| client.call(Changes { after, head: head.clone() });
        let page = loop {
            let after = self.cursor()?;
            let first = fetch(after)?;
            if first.cursor == after {
                break first;
            }
            let last = self.database.write(|db| {
                // Another process may have moved the cursor meanwhile.
                let is_next = db.note::<Cursor>(CURSOR)?.unwrap_or_default() == after;
                let store = || match after.seq == 0 && first.more {
                    true => indexing_after(db, || store_from(db, first, &fetch, LONGEST_FIRST_TRANSACTION, synced)),
                    false => store_from(db, first, &fetch, LONGEST_TRANSACTION, synced),
                };
                is_next.then(store).transpose()
            })?;
            if let Some(last) = last.filter(|last| !last.more) {
                break last;
            }
        };
        if page.head_lost {
            synced.notices.retain(|notice| *notice == Notice::Rebuilt);
            synced.notices.push(Notice::HeadLost(head.seq));
        } else if page.head != head {
            self.outbox.set_head(&page.head)?;
        }
        if self.actor(client)?.as_ref() != Some(&page.actor) {
            self.database.write(|db| db.set_note(&actor_note(client), &page.actor))?;
        }
        let now = crate::clock::now();
        synced.clock_skew = page.now - now;
        // A plain file, so that a sync with nothing new writes to no database. It is only ever a label.
        let _ = std::fs::write(self.folder.join("synced-at"), now.to_string());
        Ok(())
    }
}

/// Indexing many rows at once is far quicker than keeping indexes up while they come.
fn indexing_after<T>(db: &Db, fill: impl FnOnce() -> Result<T>) -> Result<T> {
    let sql = "SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL";
    let indexes: Vec<(String, String)> = db.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?)))?;
    indexes.iter().try_for_each(|(name, _)| db.script(&format!("DROP INDEX {name}")))?;
    let filled = fill()?;
    indexes.iter().try_for_each(|(_, create)| db.script(create)).map(|()| filled)
}

/// Stores a page and, for a while, those after it, since each commit writes the indexes out again. Returns the last.
fn store_from(
    db: &Db,
    mut page: Page,
    fetch: &(impl Fn(Cursor) -> Result<Page> + Sync),
    longest: Duration,
    synced: &mut Synced,
) -> Result<Page> {
    let started = Instant::now();
    loop {
        // The next page comes in while this one is stored. If it fails to, what has come is kept before asking again.
        let next = std::thread::scope(|scope| {
            let goes_on = page.more && started.elapsed() < longest;
            let coming = goes_on.then(|| scope.spawn(|| fetch(page.cursor)));
            store(db, &page).map(|()| coming.and_then(|thread| thread.join().ok()?.ok()))
        })?;
        synced.rows += page.tests.len() + page.entities.len() + page.events.len();
        synced.notices.extend(page.restarted.then_some(Notice::Rebuilt));
        match next {
            Some(next) => page = next,
            None => return Ok(page),
        }
    }
}

/// With its cursor.
fn store(db: &Db, page: &Page) -> Result<()> {
    if page.restarted {
        let tables = ["tests", "suites", "sightings", "entities", "events", "names"];
        tables.iter().try_for_each(|table| db.script(&format!("DELETE FROM {table}")))?;
    }
    tests::put(db, &page.tests, None)?;
    names::update(db, &page.tests)?;
    sightings::follow(db, &page.sightings)?;
    entities::put(db, &page.entities, 0)?;
    events::copy(db, &page.events)?;
    db.set_note(CURSOR, &page.cursor)
}
