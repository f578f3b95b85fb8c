//! What every command starts from: the global flags, and the warehouse, cache and repository that they lead to.

use std::cell::OnceCell;
use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use super::output;
use crate::cache::Cache;
use crate::ci::job::default_repo;
use crate::client::{Client, Keyring, Location};
use crate::clock::{self, new_decision_id};
use crate::domain::decision::{Action, Decision};
use crate::domain::ids::TestId;
use crate::domain::{Error, ErrorKind, Result};
use crate::home::Home;
use crate::warehouse::decide::Receipt;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Globals {
    /// A file, postgres://… or https://… [default: a SQLite file in the data folder]
    #[arg(long, global = true, env = "FLAKEDESK_WAREHOUSE", hide_env_values = true)]
    pub warehouse: Option<String>,
    /// Who acts, with direct access [default: git's user.email, else the OS user]
    #[arg(long = "as", global = true, env = "FLAKEDESK_ACTOR", hide_env_values = true, value_name = "NAME")]
    pub actor: Option<String>,
    /// The repository [default: from CI or the git remote; with none, reading covers all]
    #[arg(long, global = true, env = "FLAKEDESK_REPO", hide_env_values = true, value_name = "NAME")]
    pub repo: Option<String>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
}

pub struct Context {
    pub globals: Globals,
    pub home: Home,
    repo: OnceCell<Option<String>>,
    client: OnceCell<Arc<Client>>,
    cache: OnceCell<Cache>,
}

/// An empty flag or variable is unset.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

impl Context {
    pub fn new(globals: Globals, home: Home) -> Self {
        Self { globals, home, repo: OnceCell::new(), client: OnceCell::new(), cache: OnceCell::new() }
    }

    /// None means every repository.
    pub fn repo(&self) -> Option<&str> {
        self.repo.get_or_init(|| given(&self.globals.repo).map(String::from).or_else(default_repo)).as_deref()
    }

    /// The repository that a decision is about: the current one, else the warehouse's only one.
    pub fn one_repo(&self) -> Result<String> {
        if let Some(repo) = self.repo() {
            return Ok(repo.into());
        }
        match self.fresh_cache()?.repos()?.as_slice() {
            [] => Ok(UNNAMED_REPO.into()),
            [(only, _)] => Ok(only.clone()),
            _ => Err(Error::input("the warehouse holds several repositories").hint("name one with --repo")),
        }
    }

    pub fn client(&self) -> Result<&Arc<Client>> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let location = self.location()?;
        if matches!(&location, Location::File(path) if !path.exists()) {
            output::remark(format!("creating a new warehouse at {location}"));
        }
        let client = if let Location::Server(_) = location {
            let token = std::env::var("FLAKEDESK_TOKEN").ok().filter(|token| !token.trim().is_empty());
            let token = token.or_else(|| Keyring::of(&self.home).get(&location));
            Client::with_token(location, "", token.as_deref())
        } else {
            Client::new(location, &given(&self.globals.actor).map_or_else(default_actor, String::from))
        };
        Ok(self.client.get_or_init(|| Arc::new(client)))
    }

    pub fn location(&self) -> Result<Location> {
        given(&self.globals.warehouse)
            .map_or_else(|| Ok(Location::File(self.home.default_warehouse())), Location::parse)
    }

    /// The cache as it is, for a command that syncs by itself.
    pub fn open_cache(&self) -> Result<Cache> {
        Cache::open(&self.home, self.client()?)
    }

    /// The cache for reading: synced, or as it was if the warehouse cannot be reached.
    pub fn cache(&self) -> Result<&Cache> {
        self.pulled_cache(true)
    }

    /// The cache for deciding: synced, or an error.
    pub fn fresh_cache(&self) -> Result<&Cache> {
        self.pulled_cache(false)
    }

    fn pulled_cache(&self, may_be_old: bool) -> Result<&Cache> {
        if let Some(cache) = self.cache.get() {
            return Ok(cache);
        }
        let cache = self.open_cache()?;
        match (cache.pull(self.client()?), cache.synced_at()) {
            (Ok(synced), _) => synced.notices.iter().for_each(output::warn),
            (Err(error), Some(at)) if may_be_old && error.kind == ErrorKind::Unreachable => {
                output::warn(format!(
                    "{}; answering from the cache, synced {}",
                    error.message,
                    at.relative_to(clock::now())
                ));
            }
            (Err(error), _) => return Err(error),
        }
        Ok(self.cache.get_or_init(|| cache))
    }

    /// The test that a deciding command names.
    pub fn find_test(&self, typed: &str) -> Result<TestId> {
        self.fresh_cache()?.find_test(typed, self.repo())
    }

    /// Sends a decision, bound to the record as it was just synced.
    pub fn send(&self, action: Action) -> Result<Receipt> {
        let desk = action.test().map(|test| self.fresh_cache()?.desk_of([test])).transpose()?;
        self.client()?.call(Decision::new(new_decision_id(), action, &desk.unwrap_or_default()))
    }

    /// Sends a decision, and syncs what it changed.
    pub fn decide(&self, action: impl Into<Action>) -> Result<Receipt> {
        let receipt = self.send(action.into())?;
        // So that the answer, and the console's first frame, show it. It is stored whether or not this works.
        if let Some(cache) = self.cache.get() {
            let _ = cache.pull(self.client()?);
        }
        Ok(receipt)
    }

    /// Prints `value` with `--json`, else the text.
    pub fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.globals.json { output::json(value) } else { output::text(&text()) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.client.get().into_iter().for_each(|client| client.close());
    }
}

/// Leaves a value for the process's end to free, which is far quicker than freeing a large desk row by row.
pub fn kept<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Where runs go when nothing names their repository.
pub const UNNAMED_REPO: &str = "local";

fn default_actor() -> String {
    let git = std::process::Command::new("git").args(["config", "user.email"]).output().ok();
    let email = git.and_then(|output| String::from_utf8(output.stdout).ok());
    let names =
        email.into_iter().chain(["USER", "USERNAME", "LOGNAME"].iter().filter_map(|name| std::env::var(name).ok()));
    names.map(|name| name.trim().to_owned()).find(|name| !name.is_empty()).unwrap_or_else(|| "unknown".into())
}
