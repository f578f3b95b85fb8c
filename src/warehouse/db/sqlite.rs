//! The SQLite engine.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use itertools::Itertools;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ErrorCode, params_from_iter};

use super::pool::Pool;
use super::{Access, Connection, Db, Dialect, Engine, Row, Value, damaged, insert_statement};
use crate::domain::{Error, Result};

const LOCK_PATIENCE: Duration = Duration::from_secs(15);
const MOST_IDLE_CONNECTIONS: usize = 8;
/// Each page is a system call to read and two to write, and SQLite's usual 4 KiB hold only two records.
const PAGE_BYTES: u32 = 8192;
/// A reader seldom comes back to a page, and fresh memory costs more than reading one again.
const READER_CACHE_KIB: u32 = 600;
/// A writer that runs out of room writes pages more than once.
const WRITER_CACHE_KIB: u32 = 7000;
const MANY_ROWS: u64 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// A commit survives a power cut.
    Full,
    /// A power cut may lose the last commits, which a cache can fetch again.
    Relaxed,
}

pub struct Sqlite {
    path: PathBuf,
    durability: Durability,
    pool: Pool<Link>,
    checkpoint: Mutex<Option<JoinHandle<()>>>,
}

struct Link(rusqlite::Connection);

impl Sqlite {
    pub fn new(path: &Path, durability: Durability) -> Self {
        Self { path: path.into(), durability, pool: Pool::new(MOST_IDLE_CONNECTIONS), checkpoint: Mutex::default() }
    }

    /// Copies a database as of one moment, while others go on writing to it.
    pub fn copy_pages(from: &Path, to: &Path) -> Result<()> {
        let (source, mut copy) = (Self::new(from, Durability::Full).connect()?, rusqlite::Connection::open(to)?);
        // In one step, or every write to the source would start it again.
        let backup = rusqlite::backup::Backup::new(&source.0, &mut copy)?;
        Ok(backup.run_to_completion(i32::MAX, Duration::from_millis(50), None)?)
    }

    /// Closing would do this anyway, but a command can answer from the log meanwhile.
    fn start_checkpoint(&self) {
        let mut running = self.checkpoint.lock().unwrap_or_else(PoisonError::into_inner);
        if running.as_ref().is_none_or(JoinHandle::is_finished) {
            let other = Self::new(&self.path, self.durability);
            let fold = move || _ = other.connect().map(|link| link.script("PRAGMA wal_checkpoint"));
            *running = Some(std::thread::spawn(fold));
        }
    }

    fn connect(&self) -> rusqlite::Result<Link> {
        let connection = rusqlite::Connection::open(&self.path)?;
        connection.busy_timeout(LOCK_PATIENCE)?;
        connection.set_prepared_statement_cache_capacity(128);
        let synchronous = if self.durability == Durability::Full { "FULL" } else { "NORMAL" };
        connection.execute_batch(&format!(
            "PRAGMA synchronous = {synchronous}; PRAGMA cache_size = -{READER_CACHE_KIB}; \
             PRAGMA journal_size_limit = 16777216"
        ))?;
        // Only an empty file is switched, so that someone else's database is refused untouched.
        if connection.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? == 0 {
            connection.pragma_update(None, "page_size", PAGE_BYTES)?;
            use_write_ahead_log(&connection)?;
        }
        Ok(Link(connection))
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        self.checkpoint.get_mut().unwrap_or_else(PoisonError::into_inner).take().map(JoinHandle::join);
    }
}

/// SQLite does not wait for this lock by itself, and several first runs may race for it.
fn use_write_ahead_log(connection: &rusqlite::Connection) -> rusqlite::Result<()> {
    let started = std::time::Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < LOCK_PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

impl Engine for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn with_connection(&self, access: Access, work: &mut dyn FnMut(&Db) -> Result<()>) -> Result<()> {
        let link = self.pool.take(access).map_or_else(|| self.connect(), Ok)?;
        let changes_before = link.0.total_changes();
        let result = work(&link);
        if self.durability == Durability::Relaxed && link.0.total_changes() - changes_before >= MANY_ROWS {
            self.start_checkpoint();
        }
        if link.0.is_autocommit() {
            self.pool.put_back(access, link);
        }
        result
    }
}

impl Connection for Link {
    fn begin(&self, access: Access) -> Result<()> {
        let write = || self.script(&format!("PRAGMA cache_size = -{WRITER_CACHE_KIB}; BEGIN IMMEDIATE"));
        match access {
            Access::Read => self.script("BEGIN"),
            Access::Write => write(),
            Access::WriteIfFree => {
                self.0.busy_timeout(Duration::ZERO)?;
                let begun = write();
                self.0.busy_timeout(LOCK_PATIENCE)?;
                begun
            }
        }
    }

    fn script(&self, sql: &str) -> Result<()> {
        Ok(self.0.execute_batch(sql)?)
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<u64> {
        Ok(self.0.prepare_cached(sql)?.execute(params_from_iter(values))? as u64)
    }

    fn each(&self, sql: &str, values: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    fn tables(&self) -> Result<Vec<String>> {
        (self as &Db).all("SELECT name FROM sqlite_schema WHERE type = 'table'", &[], |row| row.get(0))
    }

    fn columns(&self, table: &str) -> Result<Vec<String>> {
        (self as &Db).all("SELECT name FROM pragma_table_info(?1)", &[table.into()], |row| row.get(0))
    }

    /// A row at a time: a statement of several first copies every page that it touches, in case it must be undone alone.
    fn insert(&self, table: &str, columns: &[&str], values: &[Value], on_conflict: &str) -> Result<()> {
        if !values.is_empty() {
            let mut statement = self.0.prepare_cached(&insert_statement(table, columns, 1, on_conflict))?;
            values.chunks(columns.len()).try_for_each(|row| statement.execute(params_from_iter(row)).map(drop))?;
        }
        Ok(())
    }

    /// An upsert looks its row up in every index, even where nothing there changes.
    fn amend<'v>(
        &self,
        table: &str,
        columns: &[&str],
        steady: usize,
        values: Vec<Value<'v>>,
    ) -> Result<Vec<Value<'v>>> {
        let mut rest = Vec::new();
        if !values.is_empty() {
            let numbered = columns.iter().zip(1..);
            let found = numbered.clone().take(steady).map(|(name, at)| format!("{name} IS ?{at}")).join(" AND ");
            let changes = numbered.skip(steady).map(|(name, at)| format!("{name} = ?{at}")).join(", ");
            let mut statement = self.0.prepare_cached(&format!("UPDATE {table} SET {changes} WHERE {found}"))?;
            let mut values = values.into_iter();
            while let Some(row) = values.as_slice().get(..columns.len()) {
                let is_stored = statement.execute(params_from_iter(row))? > 0;
                rest.extend(values.by_ref().take(columns.len()).filter(|_| !is_stored));
            }
        }
        Ok(rest)
    }
}

impl Row for rusqlite::Row<'_> {
    fn value(&self, column: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref(column)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Int(number),
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Text(bytes) => Value::Text(std::str::from_utf8(bytes).map_err(damaged)?.into()),
            ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
        })
    }
}

impl rusqlite::ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Value::Null => parameter.assign_null(),
            Value::Int(number) => parameter.assign_int(*number),
            Value::Real(number) => parameter.assign_real(*number),
            Value::Text(text) => text.to_sql(parameter),
            Value::Blob(bytes) => bytes.to_sql(parameter),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                Error::unreachable("the database is locked by another program").hint("let that finish, then try again")
            }
            Some(ErrorCode::NotADatabase) => {
                Error::input("the file is not a database").hint("name another, or one that does not exist yet")
            }
            Some(ErrorCode::DatabaseCorrupt) => damaged("one of its pages"),
            Some(ErrorCode::DiskFull) => {
                Error::unreachable("the disk is full").hint("free some space; nothing was changed")
            }
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                Error::unreachable("the database cannot be opened for writing")
                    .hint("check the path and its permissions")
            }
            _ => Error::unreachable(format!("SQLite failed: {error}"))
                .hint("nothing was changed; run `flakedesk doctor`"),
        }
    }
}
