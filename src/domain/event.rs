//! Audit events. The warehouse numbers them, and chains them by hash so that a rewrite shows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use super::Time;
use super::actor::Identified;
use super::ids::{DecisionId, RecordId, TestId};
use super::record::State;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    #[default]
    CandidateOpened,
    Promotion,
    Rejection,
    OwnerChange,
    OwnerAck,
    Note,
    ApprovalRequested,
    ApprovalWithdrawn,
    ExtensionApproval,
    ExpiryExtension,
    ScopeChange,
    CauseChange,
    TicketChange,
    FixStarted,
    FixStopped,
    ExitStarted,
    Bounce,
    Closed,
    AckWithdrawn,
    Waiver,
    WaiverWithdrawn,
    CollisionDetected,
    AliasProposed,
    AliasApproval,
    AliasMerge,
    AliasSplit,
    AliasDismissed,
    AliasReopened,
    RenameFreeze,
    IncidentDeclared,
    IncidentLifted,
    Escalation,
    EscalationAck,
    BudgetSet,
    BudgetDrift,
    PolicyApplied,
    OwnersImported,
    ReviewStarted,
    ReviewEnded,
    Deferral,
    Commitment,
    CommitmentKept,
    TokenCreated,
    TokenRevoked,
    Retraction,
    Prune,
    Import,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Counts from 1; 0 until the warehouse has stored it.
    pub seq: i64,
    pub at: Time,
    pub actor: String,
    pub identified_by: Identified,
    pub kind: EventKind,
    pub decision_id: DecisionId,
    /// None for what concerns every repository.
    pub repo: Option<String>,
    pub test_id: Option<TestId>,
    pub record_id: Option<RecordId>,
    /// Set only where the state changed.
    pub from_state: Option<State>,
    pub to_state: Option<State>,
    pub reason: String,
    /// The particulars, which differ by kind.
    pub detail: BTreeMap<String, String>,
    pub policy_version: u32,
    pub classifier_version: String,
    pub hash: String,
}

/// The last link of the chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Head {
    pub seq: i64,
    pub hash: String,
}

impl Event {
    /// Adds a particular.
    pub fn with(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.detail.insert(name.to_owned(), value.to_string());
        self
    }

    /// Adds a particular, if there is one.
    pub fn with_some(&mut self, name: &str, value: Option<impl ToString>) -> &mut Self {
        self.detail.extend(value.map(|value| (name.to_owned(), value.to_string())));
        self
    }

    pub fn parsed<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.detail.get(name)?.parse().ok()
    }
}
