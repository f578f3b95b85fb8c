//! Who answers for a record: assignments, acks, and routing again when the rules change.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Rule, Step};
use crate::domain::actor::{Permission, same_person};
use crate::domain::desk::Desk;
use crate::domain::entity::key_of;
use crate::domain::event::EventKind;
use crate::domain::identity::Test;
use crate::domain::ids::{TestId, digest};
use crate::domain::owner::{Assignment, Codeowners, Route, same_team};
use crate::domain::record::{self, Record};
use crate::domain::{Error, Result, Time, text};

const MAX_CODEOWNERS_BYTES: usize = 3 << 20;

/// Give a record to a team, a person or both
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Args)]
pub struct Assign {
    /// The team that answers for it [default: the current one]
    #[arg(long, visible_alias = "team", value_name = "TEAM", required_unless_present = "user")]
    pub owner: Option<String>,
    /// The person who is working on it
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Why
    #[arg(long)]
    pub reason: Option<String>,
}

impl Step for Assign {
    fn apply(&self, change: &mut Change, test: &Test) -> Result<()> {
        let mut record = change.open_record(test)?;
        let user = text::optional("user", self.user.as_deref())?;
        let route = match (text::optional("owner", self.owner.as_deref())?, &record.owner_team) {
            (Some(team), _) => Route::manual(&team),
            (None, Some(team)) if user.is_some() => Some(change.desk.owner(test))
                .filter(|route| route.owner_team == record.owner_team)
                .unwrap_or_else(|| Route::manual(team)),
            (None, _) => return Err(Error::input("no team is named").hint("give one with --owner")),
        };
        let owners = route.owner_team.iter().chain(&user).map(String::as_str).collect::<Vec<_>>().join(", ");
        change.say(format!("belongs to {owners}"));
        hand_over(
            change,
            &mut record,
            &route,
            user,
            &text::optional("reason", self.reason.as_deref())?.unwrap_or_default(),
        )
    }
}

/// Changes a record's owner, as an event. A new team has not acked anything yet.
pub(super) fn hand_over(
    change: &mut Change,
    record: &mut Record,
    route: &Route,
    user: Option<String>,
    reason: &str,
) -> Result<()> {
    let (team, person) = (record.owner_team.clone(), record.owner_user.clone());
    if !team.as_ref().zip(route.owner_team.as_ref()).is_some_and(|(old, new)| same_team(old, new)) {
        record.ack = None;
    }
    assign(change, record, route, user);
    let event = change.save(record, EventKind::OwnerChange, reason)?;
    event
        .with_some("owner", record.owner_team.as_ref())
        .with_some("user", record.owner_user.as_ref())
        .with_some("rule", route.routing_rule_id.as_ref());
    event.with_some("previous", team).with_some("previousUser", person);
    Ok(())
}

/// Sets the owner on a record, ending the test's assignment and starting another if it differs.
pub(super) fn assign(change: &mut Change, record: &mut Record, route: &Route, user: Option<String>) {
    (record.owner_team, record.owner_user) = (route.owner_team.clone(), user.clone());
    let (current, next) = (change.desk.assignment(record.test_id), terms(change.desk, record.test_id, route, user));
    if !current.zip(next.as_ref()).is_some_and(|(current, next)| has_terms(current, next)) {
        change.reassign(record.test_id, next);
    }
}

/// The assignment that a route leads to, with no id or date yet.
fn terms(desk: &Desk, test_id: TestId, route: &Route, owner_user: Option<String>) -> Option<Assignment> {
    let (owner_team, policy) = (route.owner_team.clone()?, desk.policy());
    let contacts = policy.team(&owner_team);
    Some(Assignment {
        id: Default::default(),
        test_id,
        owner_user,
        routing_rule_id: route.routing_rule_id.clone().unwrap_or_default(),
        codeowners_path: route.codeowners_path.clone(),
        escalation_slack_channel: contacts.and_then(|team| team.slack_channel.clone()),
        oncall_rotation_id: contacts.and_then(|team| team.oncall_rotation.clone()),
        sla_ack_hours: policy.sla_ack_hours(Some(&owner_team)),
        owner_team,
        effective_from: Time::default(),
        effective_to: None,
    })
}

fn has_terms(assignment: &Assignment, terms: &Assignment) -> bool {
    *terms == Assignment { id: terms.id, effective_from: terms.effective_from, ..assignment.clone() }
}

/// Whether the rules name an owner for a test, and its assignment says anything else.
pub fn is_misrouted(desk: &Desk, test: &Test) -> bool {
    let current = desk.assignment(test.id);
    let due = terms(desk, test.id, &desk.owner(test), current.and_then(|current| current.owner_user.clone()));
    due.is_some_and(|due| !current.is_some_and(|current| has_terms(current, &due)))
}

/// Hands a record to the team that the rules now choose, if that is another. One that they no longer route keeps its
/// owner.
pub(super) fn reroute(change: &mut Change, record: &Record, reason: &str) -> Result<Option<Record>> {
    let route = change.desk.owner(change.desk.test(record.test_id)?);
    let stays = |new: &String| record.owner_team.as_ref().is_some_and(|old| same_team(old, new));
    if route.owner_team.as_ref().is_none_or(stays) {
        return Ok(None);
    }
    let mut moved = record.clone();
    hand_over(change, &mut moved, &route, None, reason)?;
    Ok(Some(moved))
}

/// Routes the desk's open records by its settings. Whoever changed those has not thereby looked at any record.
pub fn reroute_all(change: &mut Change, reason: &str) -> Result<()> {
    let desk = change.desk;
    change.is_by_hand = false;
    for record in desk.records.iter().filter(|record| record.state.is_open()) {
        if reroute(change, record, reason)?.is_none() {
            // The team's channel, rotation or SLA may have changed without it.
            let route = desk.owner(desk.test(record.test_id)?);
            if route.owner_team.is_some() {
                assign(change, &mut record.clone(), &route, record.owner_user.clone());
            }
        }
    }
    Ok(())
}

/// Record that the owner has taken a record on
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Args)]
pub struct Ack {
    /// What the owner said
    #[arg(long)]
    pub note: String,
    /// The owner who said it, if that is not you
    #[arg(long, value_name = "OWNER")]
    pub by: Option<String>,
}

impl Step for Ack {
    fn apply(&self, change: &mut Change, test: &Test) -> Result<()> {
        let mut record = change.open_record(test)?;
        let note = text::required("note", &self.note)?;
        let recorded_by = change.actor.name.clone();
        let by = text::optional("owner", self.by.as_deref())?.unwrap_or_else(|| recorded_by.clone());
        let owns = record.owner_team.iter().chain(&record.owner_user).any(|owner| change.desk.is_member(&by, owner));
        let by_owner = owns && same_person(&by, &recorded_by);
        let team = record.owner_team.clone().unwrap_or_else(|| "its owner".into());
        change.say(match () {
            () if by_owner => format!("is acked by {by}, of {team}"),
            () if self.by.is_some() => format!("is acked by {by}, as recorded by {recorded_by}"),
            () => format!("is acked, as recorded by {recorded_by} for {team}"),
        });
        record.ack = Some(record::Ack { by: by.clone(), recorded_by, by_owner, note: note.clone(), at: change.now });
        let event = change.save(&mut record, EventKind::OwnerAck, &note)?;
        event.with("by", by).with("byOwner", by_owner).with_some("owner", record.owner_team);
        Ok(())
    }
}

/// Store a repository's CODEOWNERS, and route its open records by it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImportOwners(pub Codeowners);

impl Rule for ImportOwners {
    fn permission(&self) -> Permission {
        Permission::ImportOwners
    }

    fn reroutes(&self) -> Option<&'static str> {
        Some("CODEOWNERS changed")
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let file = &self.0;
        if file.text.len() > MAX_CODEOWNERS_BYTES {
            return Err(
                Error::input("CODEOWNERS is over the limit of 3 MiB").hint("GitHub would ignore it too; shorten it")
            );
        }
        if let Some(first) = file.skipped().first().filter(|_| file.rule_count() == 0) {
            let message = format!("no line is a CODEOWNERS rule (line {}: {})", first.line, first.why);
            return Err(Error::input(message).hint("nothing was imported; check that it is the right file"));
        }
        let rules = text::count(file.rule_count(), "rule");
        if change.desk.codeowners.get(key_of(&[&file.repo])) == Some(file) {
            change.say(format!("{rules}, unchanged"));
            return Ok(());
        }
        change.put(file.clone());
        change
            .event(EventKind::OwnersImported, Some(&file.repo), &rules)
            .with("sha256", hex::encode(digest(&[file.text.as_bytes()])));
        change.say(rules);
        Ok(())
    }
}
