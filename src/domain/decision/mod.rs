//! The one way to write: a decision and the state it meets become events and new state, or a refusal.
//!
//! Each action is a struct with a rule. The same struct is its wire format and its command's flags, so its doc
//! comments are the help text.

mod alias;
mod budget;
mod change;
mod closing;
mod escalate;
mod extend;
mod import;
mod incident;
mod merge;
mod ownership;
mod promote;
mod proposal;
mod reassess;
mod repair;
mod review;
mod settings;
mod terms;
mod undo;
mod waive;

pub use alias::{Alias, Dismiss, FreezeRenames, Split, detect_pair};
pub use budget::{RemoveBudget, SetBudget, budget_event};
pub use change::{Change, Outcome};
pub use closing::{Close, Restore};
pub use escalate::{AnswerEscalation, escalate};
pub use extend::{Approve, Extend};
pub use import::{ForeignAlias, ForeignEvent, ForeignRecord};
pub use incident::{DeclareIncident, LiftIncident};
pub use merge::Merge;
pub use ownership::{Ack, Assign, ImportOwners, is_misrouted, reroute_all};
pub use promote::Promote;
pub use proposal::{Propose, Reject, reopen};
pub use reassess::{close_if_proven, reassess};
pub use repair::{Note, StartFix, StopFix, Ticket};
pub use review::{Commit, Defer, EndReview, KeepPromise, OnItem, StartReview};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use settings::ApplyPolicy;
pub use terms::{Classify, Cover};
pub use undo::Undo;
use uuid::Uuid;
pub use waive::Waive;

use super::actor::{Actor, Permission};
use super::desk::Desk;
use super::identity::Test;
use super::ids::{DecisionId, IncidentId, PairId, TestId};
use super::pair::Pair;
use super::{Error, ErrorKind, Result, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Decision {
    /// The same id twice applies once.
    pub id: DecisionId,
    /// The `version.decision` of the record that its author saw.
    #[serde(default)]
    pub seen: Option<DecisionId>,
    pub action: Action,
}

/// What a warehouse must load, beyond its settings, before a rule can run.
#[derive(Clone, Debug, PartialEq)]
pub enum Needs {
    Nothing,
    Tests(Vec<TestId>),
    /// The pair and both its tests.
    Pair(PairId),
    /// The event, and the test or pair that it is about.
    Event(i64),
    Incident(IncidentId),
    /// The review, and the tests on its agenda.
    Review(Uuid),
    /// Everything that the console shows.
    Live,
}

pub trait Rule {
    fn permission(&self) -> Permission {
        Permission::Decide
    }

    fn needs(&self) -> Needs {
        Needs::Nothing
    }

    /// The kinds whose live rows it reads too, without their tests.
    fn kinds(&self) -> &[&str] {
        &[]
    }

    fn apply(&self, change: &mut Change) -> Result<()>;

    /// If it stores a setting that open records are routed by: the reason that their new owners are given.
    fn reroutes(&self) -> Option<&'static str> {
        None
    }
}

/// A rule about one test.
pub trait Step {
    const PERMISSION: Permission = Permission::Decide;
    const KINDS: &[&str] = &[];
    fn apply(&self, change: &mut Change, test: &Test) -> Result<()>;
}

/// A rule about one pending pair.
pub trait PairStep {
    fn apply(&self, change: &mut Change, pair: Pair) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{S}OnTest")]
pub struct OnTest<S> {
    pub test: TestId,
    #[serde(flatten)]
    pub step: S,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{S}OnPair")]
pub struct OnPair<S> {
    pub pair: PairId,
    #[serde(flatten)]
    pub step: S,
}

macro_rules! actions {
    ($($name:ident($rule:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
        #[serde(rename_all = "camelCase")]
        #[strum(serialize_all = "kebab-case")]
        pub enum Action { $($name(Box<$rule>),)* }

        impl Action {
            pub fn rule(&self) -> &dyn Rule {
                match self { $(Self::$name(rule) => rule.as_ref(),)* }
            }
        }

        $(impl From<$rule> for Action {
            fn from(rule: $rule) -> Self {
                Self::$name(Box::new(rule))
            }
        })*
    };
}

actions! {
    Propose(OnTest<Propose>),
    Promote(OnTest<Promote>),
    Reject(OnTest<Reject>),
    Assign(OnTest<Assign>),
    Ack(OnTest<Ack>),
    Note(OnTest<Note>),
    Extend(OnTest<Extend>),
    Approve(OnTest<Approve>),
    Cover(OnTest<Cover>),
    Classify(OnTest<Classify>),
    Ticket(OnTest<Ticket>),
    StartFix(OnTest<StartFix>),
    StopFix(OnTest<StopFix>),
    Restore(OnTest<Restore>),
    Close(OnTest<Close>),
    Waive(Waive),
    Alias(Alias),
    Merge(OnPair<Merge>),
    Split(OnPair<Split>),
    Dismiss(OnPair<Dismiss>),
    FreezeRenames(FreezeRenames),
    DeclareIncident(DeclareIncident),
    LiftIncident(LiftIncident),
    AnswerEscalation(AnswerEscalation),
    ImportOwners(ImportOwners),
    ApplyPolicy(ApplyPolicy),
    SetBudget(SetBudget),
    RemoveBudget(RemoveBudget),
    StartReview(StartReview),
    EndReview(EndReview),
    Defer(Defer),
    Commit(Commit),
    KeepPromise(KeepPromise),
    Undo(Undo),
}

impl Action {
    /// The one test that it is about, if it is about one.
    pub fn test(&self) -> Option<TestId> {
        match self.rule().needs() {
            Needs::Tests(tests) if tests.len() == 1 => tests.first().copied(),
            _ => None,
        }
    }
}

impl Decision {
    /// Binds an action to the record as `desk` shows it.
    pub fn new(id: DecisionId, action: impl Into<Action>, desk: &Desk) -> Self {
        let action = action.into();
        let record = action.test().and_then(|test| desk.open_record(desk.test(test).ok()?.id));
        Self { id, seen: record.map(|record| record.version.decision), action }
    }
}

pub fn decide(desk: &Desk, decision: &Decision, actor: &Actor, now: Time) -> Result<Outcome> {
    let rule = decision.action.rule();
    actor.require(rule.permission())?;
    let mut change = Change::new(desk, actor, decision.id, now);
    change.seen = decision.seen;
    rule.apply(&mut change)?;
    Ok(change.finish())
}

impl<S: Step> Rule for OnTest<S> {
    fn permission(&self) -> Permission {
        S::PERMISSION
    }

    fn needs(&self) -> Needs {
        Needs::Tests(vec![self.test])
    }

    fn kinds(&self) -> &[&str] {
        S::KINDS
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let test = change.desk.test(self.test)?;
        let version = change.desk.latest_record(test.id).map(|record| &record.version);
        if let (Some(seen), Some(version)) = (change.seen, version)
            && seen != version.decision
        {
            let what = version.kind.to_string().replace('_', " ");
            let message = format!(
                "{} changed this record since you saw it ({what}, {})",
                version.actor,
                version.at.relative_to(change.now)
            );
            return Err(Error::new(ErrorKind::Stale, message).hint("look at it again, then decide"));
        }
        self.step.apply(change, test)
    }
}

impl<S: PairStep> Rule for OnPair<S> {
    fn needs(&self) -> Needs {
        Needs::Pair(self.pair)
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let pair = change.pair(self.pair)?;
        if let Some(resolver) = &pair.resolved_by {
            let message = format!("{resolver} has already resolved this pair as {}", pair.resolution);
            return Err(Error::new(ErrorKind::Stale, message).hint("`flakedesk undo` on that event reopens it"));
        }
        self.step.apply(change, pair)
    }
}

#[cfg(test)]
mod tests;
