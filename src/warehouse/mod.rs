//! The warehouse: transactions over one database. Each thing that a client can ask of it is a [`Call`].

mod attempts;
pub mod audit;
pub mod budgets;
mod copy;
pub mod db;
pub mod decide;
mod ended_assignments;
mod export;
pub mod feed;
pub mod history;
pub mod import;
pub mod ingest;
pub mod mirror;
pub mod notifications;
pub mod prune;
pub mod pulls;
mod readers;
pub mod retract;
mod routing;
mod schema;
pub mod signals;
pub mod snapshot;
pub mod status;
pub mod sweep;
mod test_feed;
mod tickets;
pub mod tokens;
pub mod totals;
mod tx;

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use tx::Tx;

use self::db::{Access, Database, Db, Durability, Engine, Postgres, PostgresAddress, Sqlite};
use crate::domain::actor::{Actor, Permission};
use crate::domain::{Result, Time};

/// The version of the calls' formats, which a client and a server must share.
pub const PROTOCOL: &str = "1";
pub const PROTOCOL_HEADER: &str = "flakedesk-protocol";

/// A request and its answer, the same in process and over HTTP. Every call is safe to send twice.
pub trait Call: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send;
    /// Its path under `/v1/`.
    const ROUTE: &'static str;
    const PERMISSION: Permission;
    /// How long a client waits for a server's answer. The default outlasts a writer's wait for the lock.
    const PATIENCE_SECONDS: u64 = 20;
    /// Its answers are bulky, and postcard can hold them, so a server of the same release sends that, not JSON.
    const PACKS: bool = false;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Self::Reply>;

    /// Makes an answer fit for any reader of JSON: another release, or another program.
    fn spell_out(_: &mut Self::Reply) -> Result<()> {
        Ok(())
    }
}

pub struct Warehouse {
    database: Database,
    stopped_clock: Mutex<Option<Time>>,
}

impl Warehouse {
    pub fn open(engine: impl Engine + 'static) -> Result<Self> {
        Ok(Self { database: Database::open(engine, &schema::SCHEMA)?, stopped_clock: Mutex::new(None) })
    }

    /// Creates the file if it is missing.
    pub fn open_file(path: &Path) -> Result<Self> {
        Self::open(Sqlite::new(path, Durability::Full)).map_err(|error| error.about(path.display()))
    }

    /// Creates the `flakedesk` schema if it is missing.
    pub fn open_postgres(address: &PostgresAddress) -> Result<Self> {
        Postgres::new(address).and_then(Self::open).map_err(|error| error.about(address))
    }

    pub fn call<C: Call>(&self, actor: &Actor, call: C) -> Result<C::Reply> {
        actor.require(C::PERMISSION)?;
        call.answer(self, actor)
    }

    pub fn now(&self) -> Time {
        self.stopped_clock.lock().unwrap_or_else(PoisonError::into_inner).unwrap_or_else(crate::clock::now)
    }

    /// Holds the clock at a time, to tell a story of the past; none lets it run again.
    pub fn set_clock(&self, time: Option<Time>) {
        *self.stopped_clock.lock().unwrap_or_else(PoisonError::into_inner) = time;
    }

    pub fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.database.read(work)
    }

    /// Takes the warehouse-wide lock, then stores all of `work` or none of it.
    pub fn write<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.write_with(Access::Write, work)
    }

    fn write_with<T>(&self, access: Access, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.database.transaction(access, |db| {
            let tx = Tx::begin(db, &self.database, self.now())?;
            let result = work(&tx)?;
            tx.finish()?;
            Ok(result)
        })
    }
}
