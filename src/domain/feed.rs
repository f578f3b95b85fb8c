//! The change feed: every changed row has the next number, and a cache asks for what follows its cursor.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Time;
use super::actor::Actor;
use super::event::{Event, Head};
use super::identity::{Test, TestKey};
use super::ids::TestId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cursor {
    pub seq: i64,
    /// A random number from the transaction that wrote `seq`. A replaced or restored warehouse has another there.
    pub mark: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    /// The cursor is not from this warehouse: drop everything, as this page starts from the beginning.
    pub restarted: bool,
    /// The head that the request named is no longer in the audit chain.
    pub head_lost: bool,
    pub tests: Vec<Test>,
    pub sightings: Vec<Sighting>,
    pub entities: Vec<StoredEntity>,
    pub events: Vec<Event>,
    pub cursor: Cursor,
    pub more: bool,
    pub head: Head,
    /// Who the warehouse takes the caller to be.
    pub actor: Actor,
    pub now: Time,
}

/// When the tests with a range of keys last ran, unless one's own `lastSeenAt` is later.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sighting {
    pub first: TestKey,
    /// Where the next range begins, if there is one.
    pub next: Option<TestKey>,
    pub at: Time,
}

/// An entity as a store keeps it, so that a cache can copy it without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredEntity {
    pub kind: String,
    pub key: Uuid,
    pub tests: [Option<TestId>; 2],
    pub live_until: Option<i64>,
    pub due: Option<i64>,
    pub notable_until: Option<i64>,
    /// JSON; none once it is deleted.
    pub document: Option<String>,
}
