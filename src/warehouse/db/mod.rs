//! The one interface to a database. Only this folder knows the engines.
//!
//! SQL is written once, with `?1`-style parameters, in what SQLite and PostgreSQL both accept.

mod migrate;
mod pool;
mod postgres;
mod sqlite;
mod value;

use std::sync::{Mutex, PoisonError};

use itertools::Itertools;
pub use migrate::{Schema, Script};
pub use sqlite::{Durability, Sqlite};
pub use value::{FromValue, Row, Value, damaged};

pub use self::postgres::{Postgres, PostgresAddress};
use crate::domain::Result;
use crate::values;

const LONGEST_LIST: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// One consistent view, which waits for nobody.
    Read,
    /// Waits for the one lock that all writers share.
    Write,
    /// Fails at once if another writer has the lock.
    WriteIfFree,
}

/// Hands out connections, and takes them back.
pub trait Engine: Send + Sync {
    fn dialect(&self) -> Dialect;
    fn with_connection(&self, access: Access, work: &mut dyn FnMut(&Db) -> Result<()>) -> Result<()>;
}

pub type Db<'a> = dyn Connection + 'a;

pub trait Connection {
    fn begin(&self, access: Access) -> Result<()>;
    /// Statements with no parameters.
    fn script(&self, sql: &str) -> Result<()>;
    /// Returns how many rows changed.
    fn execute(&self, sql: &str, values: &[Value]) -> Result<u64>;
    /// Streams a result. `visit` must not use the connection.
    fn each(&self, sql: &str, values: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()>;
    /// The tables in flakedesk's part of the database.
    fn tables(&self) -> Result<Vec<String>>;
    fn columns(&self, table: &str) -> Result<Vec<String>>;
    /// Inserts rows, given one after another. `on_conflict` is a whole `ON CONFLICT` clause, or empty.
    fn insert(&self, table: &str, columns: &[&str], values: &[Value], on_conflict: &str) -> Result<()>;

    /// Goes before an upsert, where that is quicker. It stores the rows whose first `steady_width` columns, the key among
    /// them, are already as given, and returns the rest.
    fn amend<'v>(&self, _: &str, _: &[&str], _steady_width: usize, values: Vec<Value<'v>>) -> Result<Vec<Value<'v>>> {
        Ok(values)
    }
}

impl Db<'_> {
    pub fn all<T>(&self, sql: &str, values: &[Value], mut read: impl FnMut(&dyn Row) -> Result<T>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, values, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// The first column of the only row; none if there is no row, or it is NULL.
    pub fn scalar<T: for<'a> FromValue<'a>>(&self, sql: &str, values: &[Value]) -> Result<Option<T>> {
        Ok(self.all(sql, values, |row| row.get::<Option<T>>(0))?.pop().flatten())
    }

    /// Runs a query whose `(?*)` stands for a list, in batches. The list should hold no repeats.
    pub fn each_in<'v>(
        &self,
        sql: &str,
        values: &[Value<'v>],
        list: impl IntoIterator<Item = impl Into<Value<'v>>>,
        visit: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        let list: Vec<Value> = list.into_iter().map(Into::into).collect();
        list.chunks(LONGEST_LIST).try_for_each(|batch| {
            // Few sizes, so that prepared statements are reused; the last item fills a short batch.
            let size = [1, 16, 64].into_iter().find(|size| batch.len() <= *size).unwrap_or(LONGEST_LIST);
            let filled = batch.iter().chain(batch.last().into_iter().cycle()).take(size);
            let sql = sql.replace("(?*)", &placeholders(values.len(), size));
            self.each(&sql, &values.iter().chain(filled).map(Value::borrowed).collect::<Vec<_>>(), visit)
        })
    }

    /// As [`Db::each_in`], for a statement that gives no rows.
    pub fn execute_in<'v>(
        &self,
        sql: &str,
        values: &[Value<'v>],
        list: impl IntoIterator<Item = impl Into<Value<'v>>>,
    ) -> Result<()> {
        self.each_in(sql, values, list, &mut |_| Ok(()))
    }

    /// Inserts new rows, given one after another.
    pub fn append(&self, table: &str, columns: &[&str], values: &[Value]) -> Result<()> {
        self.insert(table, columns, values, "")
    }

    /// Inserts rows, or replaces those whose first `key_width` columns are already there. No key may repeat.
    pub fn upsert(&self, table: &str, columns: &[&str], key_width: usize, values: &[Value]) -> Result<()> {
        let (key, rest) = columns.split_at(key_width);
        let updates = rest.iter().map(|column| format!("{column} = excluded.{column}")).collect::<Vec<_>>().join(", ");
        self.insert(table, columns, values, &format!("ON CONFLICT ({}) DO UPDATE SET {updates}", key.join(", ")))
    }

    /// Safe only under the write lock.
    pub fn next_key(&self, table: &str, column: &str) -> Result<i64> {
        Ok(self.scalar::<i64>(&format!("SELECT max({column}) FROM {table}"), &[])?.unwrap_or(0) + 1)
    }

    /// A small named value that a store keeps about itself.
    pub fn note<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let text = self.scalar::<String>("SELECT value FROM notes WHERE name = ?1", &values![name])?;
        text.map(|text| serde_json::from_str(&text).map_err(damaged)).transpose()
    }

    pub fn set_note(&self, name: &str, value: &impl serde::Serialize) -> Result<()> {
        self.upsert("notes", &["name", "value"], 1, &values![name, serde_json::to_string(value).map_err(damaged)?])
    }
}

fn placeholders(after: usize, count: usize) -> String {
    format!("(?{})", (after + 1..=after + count).format(",?"))
}

fn insert_statement(table: &str, columns: &[&str], rows: usize, on_conflict: &str) -> String {
    let tuples = (0..rows).map(|row| placeholders(row * columns.len(), columns.len())).format(",");
    format!("INSERT INTO {table} ({}) VALUES {tuples} {on_conflict}", columns.join(", "))
}

pub struct Database {
    engine: Box<dyn Engine>,
    /// This process's writers queue here, rather than poll the engine's lock.
    writers: Mutex<()>,
}

impl Database {
    /// Brings the database up to the schema, or refuses it untouched.
    pub fn open(engine: impl Engine + 'static, schema: &Schema) -> Result<Self> {
        let database = Self::foreign(engine);
        migrate::run(&database, schema)?;
        Ok(database)
    }

    /// Someone else's database, as it is.
    pub fn foreign(engine: impl Engine + 'static) -> Self {
        Self { engine: Box::new(engine), writers: Mutex::new(()) }
    }

    pub fn dialect(&self) -> Dialect {
        self.engine.dialect()
    }

    pub fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.transaction(Access::Read, work)
    }

    pub fn write<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.transaction(Access::Write, work)
    }

    /// All of `work` is stored, or none of it.
    pub fn transaction<T>(&self, access: Access, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let _turn = (access == Access::Write).then(|| self.writers.lock().unwrap_or_else(PoisonError::into_inner));
        let (mut work, mut result) = (Some(work), None);
        self.engine.with_connection(access, &mut |db| {
            db.begin(access)?;
            match work.take().map(|work| work(db)).transpose() {
                Ok(done) => db.script("COMMIT").map(|()| result = done),
                Err(error) => {
                    // The first error is the one to report; an engine drops a connection that is left in a transaction.
                    let _ = db.script("ROLLBACK");
                    Err(error)
                }
            }
        })?;
        result.ok_or_else(|| damaged("the result of a transaction"))
    }
}
