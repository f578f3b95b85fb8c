//! Raising an escalation, and answering one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Rule};
use crate::domain::entity::Entity;
use crate::domain::escalation::{Escalation, Trigger, is_news};
use crate::domain::event::EventKind;
use crate::domain::ids::EscalationId;
use crate::domain::record::Record;
use crate::domain::{Error, Result, text};

/// Raises it, unless its subject has been raised today.
pub fn escalate(change: &mut Change, mut escalation: Escalation) -> Result<()> {
    if !is_news(&escalation, change.desk) {
        return Ok(());
    }
    let desk = change.desk;
    let test = escalation.test_id.and_then(|test| desk.tests.get(&test));
    escalation.repo = escalation.repo.or_else(|| Some(test?.repo.clone()));
    let stalled = test.and_then(|test| desk.open_record(test.id)).filter(|_| escalation.trigger == Trigger::StalledFix);
    let event = match (stalled, escalation.test_id) {
        (Some(record), _) => {
            // The team's queue should not look as if someone were on it.
            let mut record = Record { last_reviewed_at: Some(change.now), ..record.clone() };
            let unassigned = record.owner_user.take();
            change.save(&mut record, EventKind::Escalation, &escalation.message)?.with_some("unassigned", unassigned)
        }
        (None, Some(test)) => change.test_event(EventKind::Escalation, test, &escalation.message),
        (None, None) => change.event(EventKind::Escalation, escalation.repo.as_deref(), &escalation.message),
    };
    let team = escalation.team.as_deref().or(desk.policy().routing.default_team.as_deref());
    let contacts = team.and_then(|team| desk.policy().team(team));
    event.with("escalation", escalation.id).with("trigger", escalation.trigger).with_some("team", team);
    event.with_some("channel", contacts.and_then(|team| team.slack_channel.as_ref()));
    event.with_some(
        "rotation",
        contacts.and_then(|team| team.oncall_rotation.as_ref()).filter(|_| escalation.trigger.pages()),
    );
    change.put(escalation);
    Ok(())
}

/// Say that an escalation has been seen to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AnswerEscalation {
    pub escalation: EscalationId,
    pub note: String,
}

impl Rule for AnswerEscalation {
    fn kinds(&self) -> &[&str] {
        &[Escalation::KIND]
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let missing = || Error::input("there is no such escalation").hint("`flakedesk oncall` lists them");
        let raised = change.desk.escalations.get(self.escalation).ok_or_else(missing)?;
        if let Some(person) = &raised.answered_by {
            return Err(Error::refused(format!("{person} has already answered it")).hint("nothing needs doing"));
        }
        change.put(Escalation { answered_by: Some(change.actor.name.clone()), ..raised.clone() });
        let event =
            change.event(EventKind::EscalationAck, raised.repo.as_deref(), &text::required("note", &self.note)?);
        event.with("escalation", raised.id).with("trigger", raised.trigger);
        event.test_id = raised.test_id;
        change.say("is answered; it is raised again tomorrow if it still holds");
        Ok(())
    }
}
