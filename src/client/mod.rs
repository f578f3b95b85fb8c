//! One interface to a warehouse, wherever it is. Nothing connects until the first call.

mod attempts;
mod http;
mod keyring;
mod location;
mod packer;

use std::sync::{Arc, Mutex, PoisonError};

pub use keyring::Keyring;
pub use location::Location;

use self::http::Http;
use crate::domain::actor::Actor;
use crate::domain::{Error, Result};
use crate::warehouse::{Call, Warehouse};

pub struct Client {
    location: Location,
    /// Who acts with direct access.
    actor: Actor,
    opened: Mutex<Option<Arc<Warehouse>>>,
    http: Option<Http>,
}

impl Client {
    /// `name` is who acts, where access is direct.
    pub fn new(location: Location, name: &str) -> Self {
        Self::with_token(location, name, None)
    }

    /// A server goes by the token alone, and nothing else looks at it.
    pub fn with_token(location: Location, name: &str, token: Option<&str>) -> Self {
        let http = if let Location::Server(url) = &location { Some(Http::new(url.clone(), token)) } else { None };
        Self { location, actor: Actor::self_declared(name), opened: Mutex::new(None), http }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Who acts, if that is known without asking a server.
    pub fn declared_actor(&self) -> Option<&Actor> {
        self.http.is_none().then_some(&self.actor)
    }

    /// Tells one name or token from another on this machine, and gives no secret away.
    pub fn credential_fingerprint(&self) -> String {
        self.http.as_ref().map_or_else(|| self.actor.name.clone(), Http::token_hash)
    }

    pub fn call<C: Call>(&self, call: C) -> Result<C::Reply> {
        match &self.http {
            Some(http) => http.call(&call),
            None => self.warehouse()?.call(&self.actor, call),
        }
    }

    /// Does what a server's timer would, where there is no server. A failure only puts it off to the next time.
    pub fn sweep_if_due(&self) {
        let _ = self.warehouse().and_then(|warehouse| warehouse.sweep_if_due());
    }

    /// Starts opening a file while the caller reads its reports. The first call then meets any error.
    pub fn open_ahead(self: &Arc<Self>) {
        if let (Location::File(_), client) = (&self.location, self.clone()) {
            std::thread::spawn(move || drop(client.warehouse()));
        }
    }

    /// Lets go of the warehouse, which idle threads that hold this client would keep open. Closing a file folds its
    /// log into it, so that a copy of that one file has everything.
    pub fn close(&self) {
        // A thread that has the lock is still connecting, and may never be answered.
        drop(self.opened.try_lock().map(|mut opened| opened.take()));
    }

    /// The warehouse itself, for what needs direct access.
    pub fn warehouse(&self) -> Result<Arc<Warehouse>> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(warehouse) = opened.as_ref() {
            return Ok(warehouse.clone());
        }
        let warehouse = match &self.location {
            Location::File(path) => {
                path.parent().map(crate::home::create_private_folder).transpose()?;
                Warehouse::open_file(path)?
            }
            Location::Postgres(address) => Warehouse::open_postgres(address)?,
            Location::Server(_) => {
                return Err(Error::input(format!("this needs the database itself, and {} is a server", self.location))
                    .hint("run it with --warehouse set to the server's file or postgres:// address"));
            }
        };
        Ok(opened.insert(Arc::new(warehouse)).clone())
    }
}
