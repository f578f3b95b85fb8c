//! This machine's copy of a warehouse, and the decisions that it has yet to send.

mod figures;
mod lookup;
mod names;
mod outbox;
mod sync;

use std::path::{Path, PathBuf};

use itertools::Itertools;
pub use names::Found;
pub use outbox::{Entry, Outbox};
use strum::VariantArray;
pub use sync::{Notice, Synced};

use crate::client::Client;
use crate::domain::actor::Actor;
use crate::domain::desk::Desk;
use crate::domain::entity::Entity;
use crate::domain::event::{Event, EventKind};
use crate::domain::feed::Cursor;
use crate::domain::identity::Test;
use crate::domain::ids::TestId;
use crate::domain::{Result, Time};
use crate::home::{Home, create_private_folder};
use crate::values;
use crate::warehouse::db::Script::Both;
use crate::warehouse::db::{Database, Db, Durability, Schema, Sqlite};
use crate::warehouse::mirror;

const SCHEMA: Schema = Schema {
    name: "cache",
    migrations: &[&[
        Both(include_str!("../../migrations/0001/version.sql")),
        Both(include_str!("../../migrations/0001/mirror.sql")),
        Both(include_str!("../../migrations/0001/cache.sql")),
    ]],
};
const CURSOR: &str = "cursor";
/// The condition for the events of the repository `?2` and those of none; all of them if that is NULL.
const IN_REPO: &str = "(?2 IS NULL OR repo IS NULL OR repo = ?2)";

pub struct Cache {
    database: Database,
    folder: PathBuf,
    pub outbox: Outbox,
}

/// Which events to list. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct EventFilter<'a> {
    /// Events of this repository, and those of none.
    pub repo: Option<&'a str>,
    pub since: Option<Time>,
    /// Only the latest so many.
    pub last: Option<u32>,
}

impl Cache {
    pub fn open(home: &Home, client: &Client) -> Result<Self> {
        let fingerprint = client.location().fingerprint();
        let folder = home.cache_of(&fingerprint);
        let database = open_database(&folder).or_else(|_| {
            // Whatever is wrong with it, the warehouse has it all again.
            let _ = std::fs::remove_dir_all(&folder);
            open_database(&folder)
        })?;
        Ok(Self { database, folder, outbox: Outbox::open(&home.data_of(&fingerprint))? })
    }

    /// A folder for anything that can be made again from this cache.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.database.read(work)
    }

    /// How far into the feed it is. It moves whenever anything in the cache does, whichever process synced.
    pub fn cursor(&self) -> Result<Cursor> {
        Ok(self.read(|db| db.note(CURSOR))?.unwrap_or_default())
    }

    /// Who the client acts as: by its own word, or by a server's at the last sync.
    pub fn actor(&self, client: &Client) -> Result<Option<Actor>> {
        match client.declared_actor() {
            Some(actor) => Ok(Some(actor.clone())),
            None => self.read(|db| db.note(&sync::actor_note(client))),
        }
    }

    /// Everything in a queue or otherwise current, in one repository or in all.
    pub fn desk(&self, repo: Option<&str>, now: Time) -> Result<Desk> {
        let mut desk = self.read(|db| mirror::live(db, now))?;
        repo.into_iter().for_each(|repo| desk.keep_only(repo));
        Ok(desk)
    }

    /// The settings, the live rows of some kinds, and the tests that `choose` picks: enough for one queue.
    pub fn desk_around(
        &self,
        repo: Option<&str>,
        kinds: &[&str],
        now: Time,
        choose: impl FnOnce(&Db) -> Result<Vec<TestId>>,
    ) -> Result<Desk> {
        self.read(|db| {
            let mut desk = mirror::settings(db)?;
            let concerned = mirror::entities::load_live(db, &mut desk, kinds, now)?;
            mirror::load_tests(db, &mut desk, concerned.into_iter().chain(choose(db)?))?;
            repo.into_iter().for_each(|repo| desk.keep_only(repo));
            Ok(desk)
        })
    }

    /// The settings, and these tests with all that concerns them.
    pub fn desk_of(&self, tests: impl IntoIterator<Item = TestId>) -> Result<Desk> {
        self.read(|db| {
            let mut desk = mirror::settings(db)?;
            mirror::load_tests(db, &mut desk, tests)?;
            Ok(desk)
        })
    }

    /// The settings and these tests' entities, without reading the tests again.
    pub fn desk_about(&self, tests: &[Test]) -> Result<Desk> {
        self.read(|db| {
            let mut desk = mirror::settings(db)?;
            mirror::entities::load_of_tests(
                db,
                &mut desk,
                &tests.iter().map(|test| test.id).collect::<Vec<_>>(),
                None,
            )?;
            Ok(desk)
        })
    }

    /// Every entity of a kind, current or not, in every repository.
    pub fn all<T: Entity>(&self) -> Result<Vec<T>> {
        self.read(mirror::entities::all)
    }

    /// Oldest first.
    pub fn events(&self, filter: &EventFilter) -> Result<Vec<Event>> {
        let (recent, order) = match filter.since {
            // The `+` keeps SQLite from walking the whole trail backwards.
            Some(_) => (recent_of(EventKind::VARIANTS), "+seq"),
            None => ("at >= ?1".into(), "seq"),
        };
        let condition = format!("{recent} AND {IN_REPO} ORDER BY {order} DESC LIMIT ?3");
        let values = values![filter.since.unwrap_or_default(), filter.repo, filter.last.map_or(-1, i64::from)];
        let mut events = self.read(|db| mirror::events::select(db, &condition, &values))?;
        events.reverse();
        Ok(events)
    }

    /// A test's events and those of the tests merged into it, oldest first.
    pub fn timeline(&self, test: TestId) -> Result<Vec<Event>> {
        self.read(|db| {
            let mut events = Vec::new();
            for id in mirror::tests::merged_into(db, [test])?.iter().map(|merged| merged.id).chain([test]) {
                events.extend(mirror::events::select(db, "test_id = ?1", &values![id])?);
            }
            events.sort_by_key(|event| event.seq);
            Ok(events)
        })
    }
}

/// The condition for events from the time `?1` on. Their index is by kind first, so it must name the kinds.
fn recent_of(kinds: &[EventKind]) -> String {
    format!("kind IN ('{}') AND at >= ?1", kinds.iter().format("', '"))
}

fn open_database(folder: &Path) -> Result<Database> {
    create_private_folder(folder)?;
    let path = folder.join("cache.db");
    Database::open(Sqlite::new(&path, Durability::Relaxed), &SCHEMA).map_err(|error| error.about(path.display()))
}
