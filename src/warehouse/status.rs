//! What a warehouse says about itself, and about who is asking.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::db::Dialect;
use super::{Call, Warehouse, schema};
use crate::domain::actor::{Actor, Permission};
use crate::domain::{Result, Time};

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
/// The media type of postcard, whose layout is that of this release's types. Runs each come after their length.
pub const PACKED: &str = concat!("application/x-flakedesk-packed; release=", env!("CARGO_PKG_VERSION"));

/// Ask who the warehouse takes the caller to be, and what it runs on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GetStatus {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub actor: Actor,
    pub now: Time,
    /// The release of flakedesk that answered.
    pub version: String,
    pub engine: String,
    pub schema_version: usize,
}

impl Call for GetStatus {
    type Reply = Status;
    const ROUTE: &'static str = "status";
    const PERMISSION: Permission = Permission::Connect;
    const PATIENCE_SECONDS: u64 = 10;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Status> {
        let engine = match warehouse.database.dialect() {
            Dialect::Sqlite => "SQLite",
            Dialect::Postgres => "PostgreSQL",
        };
        Ok(Status {
            actor: actor.clone(),
            now: warehouse.now(),
            version: RELEASE.into(),
            engine: engine.into(),
            schema_version: schema::SCHEMA.migrations.len(),
        })
    }
}
