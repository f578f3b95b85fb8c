//! What a rule writes with. Every record passes through [`Change::save`], which holds it to the state machine.

use std::collections::BTreeMap;

use crate::domain::actor::{Actor, same_person};
use crate::domain::approval::{Approval, Quorum};
use crate::domain::desk::Desk;
use crate::domain::entity::{Row, key_of};
use crate::domain::escalation::Escalation;
use crate::domain::event::{Event, EventKind};
use crate::domain::identity::Test;
use crate::domain::ids::{DecisionId, PairId, TestId};
use crate::domain::owner::Assignment;
use crate::domain::pair::Pair;
use crate::domain::record::{Record, State, Version};
use crate::domain::signal::CLASSIFIER_VERSION;
use crate::domain::{Error, Result, Time};

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub tests: Vec<Test>,
    pub rows: Vec<Row>,
    pub events: Vec<Event>,
    /// For the warehouse's history of who owned what, which no rule reads.
    pub ended_assignments: Vec<Assignment>,
    /// What happens, in a sentence: the console's preview and the command's answer.
    pub summary: String,
}

impl Outcome {
    /// Adds what a later rule decided. The summary stays.
    pub fn extend(&mut self, later: Self) {
        self.tests.extend(later.tests);
        self.rows.extend(later.rows);
        self.events.extend(later.events);
        self.ended_assignments.extend(later.ended_assignments);
    }

    pub fn apply_to(&self, desk: &mut Desk) {
        desk.tests.extend(self.tests.iter().map(|test| (test.id, test.clone())));
        self.rows.iter().for_each(|row| desk.put(row.clone()));
    }
}

pub struct Change<'a> {
    /// The state before this change.
    pub desk: &'a Desk,
    pub actor: &'a Actor,
    pub id: DecisionId,
    pub now: Time,
    pub(super) seen: Option<DecisionId>,
    /// Someone has looked at the records that it saves.
    pub(super) is_by_hand: bool,
    pub(super) outcome: Outcome,
}

impl<'a> Change<'a> {
    pub fn new(desk: &'a Desk, actor: &'a Actor, id: DecisionId, now: Time) -> Self {
        Self { desk, actor, id, now, seen: None, is_by_hand: !actor.is_system(), outcome: Outcome::default() }
    }

    pub fn finish(self) -> Outcome {
        self.outcome
    }

    pub fn say(&mut self, summary: impl Into<String>) {
        self.outcome.summary = summary.into();
    }

    pub fn put(&mut self, row: impl Into<Row>) {
        self.outcome.rows.push(row.into());
    }

    pub fn put_test(&mut self, test: Test) {
        self.outcome.tests.push(test);
    }

    /// Ends a test's assignment, if it has one, and starts one on these terms, if there are any.
    pub(super) fn reassign(&mut self, test_id: TestId, terms: Option<Assignment>) {
        let current = self.desk.assignment(test_id);
        let ended = current.map(|current| Assignment { effective_to: Some(self.now), ..current.clone() });
        let id = key_of(&[&self.id.to_string(), &test_id.to_string()]);
        let next = terms.map(|terms| Assignment { id, test_id, effective_from: self.now, ..terms });
        self.outcome.rows.extend(next.or_else(|| ended.clone()).map(Row::from));
        self.outcome.ended_assignments.extend(ended);
    }

    pub fn event(&mut self, kind: EventKind, repo: Option<&str>, reason: &str) -> &mut Event {
        self.outcome.events.push_mut(Event {
            seq: 0,
            at: self.now,
            actor: self.actor.name.clone(),
            identified_by: self.actor.identified_by,
            kind,
            decision_id: self.id,
            repo: repo.map(String::from),
            test_id: None,
            record_id: None,
            from_state: None,
            to_state: None,
            reason: reason.into(),
            detail: BTreeMap::new(),
            policy_version: self.desk.stored_policy().version,
            classifier_version: CLASSIFIER_VERSION.into(),
            hash: String::new(),
        })
    }

    pub fn test_event(&mut self, kind: EventKind, test: TestId, reason: &str) -> &mut Event {
        let desk = self.desk;
        let event = self.event(kind, desk.tests.get(&test).map(|test| test.repo.as_str()), reason);
        event.test_id = Some(test);
        event.record_id = desk.open_record(test).map(|record| record.id);
        event
    }

    /// Stores a record with the event that explains it.
    pub fn save(&mut self, record: &mut Record, kind: EventKind, reason: &str) -> Result<&mut Event> {
        let from = self.state_so_far(record);
        let moves = from != Some(record.state);
        let allowed = from.map_or([State::Candidate].as_slice(), State::next_states);
        if moves && !allowed.contains(&record.state) {
            let options = allowed.iter().map(State::to_string).collect::<Vec<_>>().join(" or ");
            let message = format!("a record cannot go from {} to {}", from.unwrap_or_default(), record.state);
            return Err(Error::refused(message).hint(format!("from there it can only become {options}")));
        }
        if moves {
            record.request = None;
            record.closed_at = (!record.state.is_open()).then_some(self.now);
            record.exiting_since = (record.state == State::Exiting).then_some(self.now);
        }
        use EventKind::{Escalation, ExtensionApproval, Note, OwnerAck};
        if !matches!(kind, OwnerAck | Note | ExtensionApproval | Escalation) {
            record.version = Version { decision: self.id, actor: self.actor.name.clone(), kind, at: self.now };
        }
        if self.is_by_hand {
            record.last_reviewed_at = Some(self.now);
        }
        // A note alone answers nothing: agents may leave those.
        if (self.is_by_hand && kind != Note) || moves {
            self.answer_escalation(record.test_id);
        }
        self.put(record.clone());
        let event = self.test_event(kind, record.test_id, reason);
        event.record_id = Some(record.id);
        if moves {
            (event.from_state, event.to_state) = (from, Some(record.state));
        }
        Ok(event)
    }

    fn state_so_far(&self, record: &Record) -> Option<State> {
        let written = self.outcome.rows.iter().rev().find_map(|row| match row {
            Row::Record(own) if own.id == record.id => Some(own.state),
            _ => None,
        });
        written.or_else(|| Some(self.desk.records.get(record.id)?.state))
    }

    fn answer_escalation(&mut self, test: TestId) {
        if let Some(open) = self.desk.escalations.of(test).find(|raised| raised.answered_by.is_none()) {
            self.put(Escalation { answered_by: Some(self.actor.name.clone()), ..open.clone() });
        }
    }

    pub fn open_record(&self, test: &Test) -> Result<Record> {
        self.desk.open_record(test.id).cloned().ok_or_else(|| {
            let last = self.desk.latest_record(test.id).map(|record| format!(" (its last is {})", record.state));
            Error::refused(format!("{} has no open record{}", test.name(), last.unwrap_or_default()))
                .hint(format!("open one with `flakedesk propose {} --reason …`", test.id.short()))
        })
    }

    /// The open record of a test that has been promoted.
    pub fn quarantine(&self, test: &Test) -> Result<Record> {
        let record = self.open_record(test)?;
        if record.state == State::Candidate {
            return Err(Error::refused(format!("{} is only a candidate", test.name())).hint("promote it first"));
        }
        Ok(record)
    }

    pub fn pair(&self, id: PairId) -> Result<Pair> {
        let missing =
            || Error::input(format!("no pair has the id {id}")).hint("list them with `flakedesk queue collisions`");
        self.desk.pairs.get(id).cloned().ok_or_else(missing)
    }

    /// Adds the actor's approval, once.
    pub(super) fn approve(&self, approvals: &mut Vec<Approval>, quorum: Quorum) -> Result<()> {
        let name = &self.actor.name;
        let approval = Approval { by: name.clone(), identified_by: self.actor.identified_by, at: self.now };
        let is_repeat =
            |own: &Approval| same_person(&own.by, name) && (quorum.counts(own) || !quorum.counts(&approval));
        if approvals.iter().any(is_repeat) {
            return Err(
                Error::refused(format!("{name} has already approved this")).hint("a different person must approve it")
            );
        }
        approvals.retain(|own| !same_person(&own.by, name));
        approvals.push(approval);
        Ok(())
    }

    /// Says who must still approve.
    pub(super) fn say_waiting(&mut self, what: &str, approvals: &[Approval], quorum: Quorum) {
        let counted = approvals.last().is_some_and(|own| quorum.counts(own));
        self.say(if counted {
            format!("{what} once a second person approves")
        } else {
            format!("{what} once two people approve with their tokens; a self-declared approval does not count here")
        });
    }
}
