//! The PostgreSQL engine.

mod address;
mod tls;
mod wire;

use std::cell::{Cell, RefCell};
use std::io::Write;

pub use address::PostgresAddress;
use foldhash::HashMap;
use itertools::Itertools;
use postgres::error::SqlState;
use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::pool::Pool;
use super::{Access, Connection, Db, Dialect, Engine, Row, Value, insert_statement};
use crate::domain::{Error, Result};

const MOST_IDLE_CONNECTIONS: usize = 12;
const MOST_STATEMENTS: usize = 256;
/// Fewer rows than this are quicker to insert than to copy.
const FEWEST_ROWS_TO_COPY: usize = 3;
/// Few sizes, so that prepared statements are reused.
const ROWS_A_STATEMENT: [usize; 3] = [100, 10, 1];
/// The advisory lock that all writers share: "flakedsk" in ASCII.
const WRITER_LOCK: i64 = 0x666c_616b_6564_736b;

/// Our queries are written for their indexes. A plan made while a table was small would otherwise keep scanning it.
const OWN_SETTINGS: &str = "SET LOCAL search_path = flakedesk; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; \
                            SET LOCAL plan_cache_mode = force_generic_plan";

pub struct Postgres {
    address: PostgresAddress,
    tls: MakeRustlsConnect,
    settings: &'static str,
    pool: Pool<Session>,
}

struct Session {
    client: Client,
    statements: HashMap<String, Statement>,
}

struct Link<'a> {
    engine: &'a Postgres,
    session: RefCell<Session>,
    /// A statement of this transaction has failed, after which PostgreSQL answers COMMIT by rolling back.
    aborted: Cell<bool>,
}

impl Postgres {
    /// A warehouse, in the `flakedesk` schema.
    pub fn new(address: &PostgresAddress) -> Result<Self> {
        Ok(Self {
            address: address.clone(),
            tls: tls::connector(address)?,
            settings: OWN_SETTINGS,
            pool: Pool::new(MOST_IDLE_CONNECTIONS),
        })
    }

    /// Someone else's tables, wherever their search path finds them.
    pub fn foreign(address: &PostgresAddress) -> Result<Self> {
        Ok(Self { settings: "", ..Self::new(address)? })
    }

    fn connect(&self) -> Result<Session> {
        let client = self.address.config.connect(self.tls.clone()).map_err(|error| {
            let why = cause(&error);
            let hint = match why.contains("TLS") {
                true => "give its CA with ?sslrootcert=FILE, or choose less with ?sslmode=require or ?sslmode=disable",
                false => "check the address, the user and the password, and that the database exists",
            };
            Error::unreachable(format!("cannot connect to PostgreSQL: {why}")).hint(hint)
        })?;
        Ok(Session { client, statements: HashMap::default() })
    }
}

impl Engine for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn with_connection(&self, access: Access, work: &mut dyn FnMut(&Db) -> Result<()>) -> Result<()> {
        let session = RefCell::new(self.pool.take(access).map_or_else(|| self.connect(), Ok)?);
        let link = Link { engine: self, session, aborted: Cell::new(false) };
        let result = work(&link);
        let session = link.session.into_inner();
        if !link.aborted.get() && !session.client.is_closed() {
            self.pool.put_back(access, session);
        }
        result
    }
}

impl Session {
    fn prepared(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        if self.statements.len() >= MOST_STATEMENTS {
            self.statements.clear();
        }
        let statement = self.client.prepare(&numbered(sql))?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }
}

/// `?1` becomes `$1`, outside quotes.
fn numbered(sql: &str) -> String {
    let parts = sql.split('\'').zip([false, true].into_iter().cycle());
    parts.map(|(part, quoted)| if quoted { part.into() } else { part.replace('?', "$") }).join("'")
}

impl Link<'_> {
    fn using<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        work(&mut self.session.borrow_mut()).inspect_err(|_| self.aborted.set(true))
    }

    fn copy(&self, table: &str, columns: &[&str], values: &[Value]) -> Result<()> {
        let columns = columns.join(", ");
        self.using(|session| {
            let shape = session.prepared(&format!("SELECT {columns} FROM {table}"))?;
            let types: Vec<_> = shape.columns().iter().map(postgres::Column::type_).collect();
            let input = wire::copy_input(&types, values).map_err(failed)?;
            let copy = session.prepared(&format!("COPY {table} ({columns}) FROM STDIN (FORMAT binary)"))?;
            let mut writer = session.client.copy_in(&copy)?;
            input.chunks(1 << 16).try_for_each(|chunk| writer.write_all(chunk)).map_err(failed)?;
            Ok(writer.finish().map(drop)?)
        })
    }
}

impl Connection for Link<'_> {
    fn begin(&self, access: Access) -> Result<()> {
        // A writer's statements must each see what the writer before it committed, so it takes no snapshot.
        // The last setting frees the lock from a writer that has frozen or lost its network.
        let write = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '15s'; \
                     SET LOCAL idle_in_transaction_session_timeout = '2min'";
        let settings = self.engine.settings;
        let sql = match access {
            Access::Read => format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}"),
            Access::Write => format!("{write}; {settings}; SELECT pg_advisory_xact_lock({WRITER_LOCK})"),
            Access::WriteIfFree => format!("{write}; {settings}"),
        };
        self.using(|session| match session.client.batch_execute(&sql) {
            // The database may have restarted while this connection lay idle.
            Err(error) if error.code().is_none_or(|code| code.code().starts_with("57P")) => {
                *session = self.engine.connect()?;
                Ok(session.client.batch_execute(&sql)?)
            }
            begun => Ok(begun?),
        })?;
        let try_lock = format!("SELECT pg_try_advisory_xact_lock({WRITER_LOCK})");
        if access == Access::WriteIfFree && (self as &Db).scalar(&try_lock, &[])? != Some(true) {
            self.script("ROLLBACK")?;
            return Err(locked());
        }
        Ok(())
    }

    fn script(&self, sql: &str) -> Result<()> {
        if self.aborted.get() && sql == "COMMIT" {
            return Err(Error::unreachable("PostgreSQL gave up the transaction").hint("nothing was changed; try again"));
        }
        self.using(|session| Ok(session.client.batch_execute(sql)?))
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<u64> {
        self.using(|session| {
            let statement = session.prepared(sql)?;
            Ok(session.client.execute(&statement, &values.iter().map(|value| value as _).collect::<Vec<_>>())?)
        })
    }

    fn each(&self, sql: &str, values: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        self.using(|session| {
            let statement = session.prepared(sql)?;
            let mut rows = session.client.query_raw(&statement, values)?;
            while let Some(row) = rows.next()? {
                visit(&row)?;
            }
            Ok(())
        })
    }

    fn tables(&self) -> Result<Vec<String>> {
        let sql = "SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('flakedesk') AND relkind = 'r'";
        (self as &Db).all(sql, &[], |row| row.get(0))
    }

    fn columns(&self, table: &str) -> Result<Vec<String>> {
        let sql = "SELECT CAST(attname AS TEXT) FROM pg_attribute WHERE attrelid = to_regclass(?1) AND attnum > 0 \
                   AND NOT attisdropped ORDER BY attnum";
        (self as &Db).all(sql, &[table.into()], |row| row.get(0))
    }

    fn insert(&self, table: &str, columns: &[&str], values: &[Value], on_conflict: &str) -> Result<()> {
        if on_conflict.is_empty() && values.len() >= FEWEST_ROWS_TO_COPY * columns.len() {
            return self.copy(table, columns, values);
        }
        let mut rest = values;
        for rows in ROWS_A_STATEMENT {
            let mut batches = rest.chunks_exact(rows * columns.len());
            if batches.len() > 0 {
                let sql = insert_statement(table, columns, rows, on_conflict);
                batches.try_for_each(|batch| self.execute(&sql, batch).map(drop))?;
            }
            rest = batches.remainder();
        }
        Ok(())
    }
}

/// The server's own words without their detail, which quotes rows; else the driver's, with what lay behind them.
fn cause(error: &postgres::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    error.as_db_error().map_or_else(|| causes.map(ToString::to_string).join(": "), |error| error.message().into())
}

fn locked() -> Error {
    Error::unreachable("the database is locked by another program").hint("let that finish, then try again")
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::unreachable(format!("PostgreSQL failed: {why}")).hint("try again, or run `flakedesk doctor`")
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE) => locked(),
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                failed(cause(&error)).hint("grant this user the right, or connect as the owner of the schema")
            }
            // Such as a name too long for an index: trying again would not help.
            Some(&SqlState::PROGRAM_LIMIT_EXCEEDED) => {
                Error::input(format!("a value is over PostgreSQL's limit: {}", cause(&error))).hint("shorten it")
            }
            _ => failed(cause(&error)),
        }
    }
}
