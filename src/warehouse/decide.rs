//! Applies a decision: loads what its rule needs, runs it, and stores the result, once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::db::{Db, damaged};
use super::ingest::presence::ran_together;
use super::mirror::{self, entities, events};
use super::signals::{self, Effect};
use super::{Call, Tx, Warehouse, routing};
use crate::domain::actor::{Actor, Permission};
use crate::domain::decision::{Action, Decision, Needs, Rule, decide};
use crate::domain::desk::Desk;
use crate::domain::event::Event;
use crate::domain::ids::{DecisionId, PairId};
use crate::domain::incident::Incident;
use crate::domain::pair::Pair;
use crate::domain::review::Review;
use crate::domain::{Result, Time, text};
use crate::values;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub summary: String,
    pub events: Vec<Event>,
    /// What it changed, if it declared or lifted an incident.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
}

impl Call for Decision {
    type Reply = Receipt;
    const ROUTE: &'static str = "decisions";
    // Each action names the permission that it needs.
    const PERMISSION: Permission = Permission::Connect;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Receipt> {
        actor.require(self.action.rule().permission())?;
        warehouse.write(|tx| earlier_receipt(tx, self.id)?.map_or_else(|| apply(tx, self, actor), Ok))
    }
}

pub fn apply(tx: &Tx, mut decision: Decision, actor: &Actor) -> Result<Receipt> {
    let mut desk = load(&**tx, decision.action.rule(), tx.now)?;
    if let Action::Alias(alias) = &mut decision.action {
        alias.ran_together = ran_together(&**tx, &[[desk.test(alias.from)?, desk.test(alias.to)?]])? == [true];
    }
    let outcome = decide(&desk, &decision, actor, tx.now)?;
    let rerouting = decision.action.rule().reroutes().map(|reason| (reason, desk.clone()));
    let mut summary = outcome.summary.clone();
    let mut events = tx.store(&mut desk, outcome)?;
    if let Some((reason, _)) = rerouting.filter(|(_, before)| !desk.routes_as(before)) {
        let moved = routing::follow(tx, &desk, actor, decision.id, reason)?;
        summary = format!("{summary}; {} changed owner", text::count(moved.len(), "open record"));
        events.extend(moved);
    }
    let receipt = Receipt { effect: signals::follow(tx, &mut desk, &events)?, summary, events };
    keep_receipt(tx, decision.id, &receipt).map(|()| receipt)
}

/// Stores the answer that the same decision gets if it is sent again.
pub(super) fn keep_receipt(tx: &Tx, id: DecisionId, Receipt { summary, events, effect }: &Receipt) -> Result<()> {
    let (Some(first), Some(last)) = (events.first(), events.last()) else { return Ok(()) };
    let effect = effect.as_ref().map(serde_json::to_string).transpose().map_err(damaged)?;
    let columns = ["id", "first_event", "last_event", "summary", "effect"];
    tx.append("decisions", &columns, &values![id, first.seq, last.seq, summary, effect])
}

pub(super) fn earlier_receipt(tx: &Tx, id: DecisionId) -> Result<Option<Receipt>> {
    let sql = "SELECT first_event, last_event, summary, effect FROM decisions WHERE id = ?1";
    let found = tx.all(sql, &values![id], |row| {
        let effect =
            row.get::<Option<String>>(3)?.map(|json| serde_json::from_str(&json)).transpose().map_err(damaged)?;
        Ok((row.get::<i64>(0)?, row.get::<i64>(1)?, row.get(2)?, effect))
    });
    let Some((first, last, summary, effect)) = found?.pop() else { return Ok(None) };
    let events = events::select(&**tx, "seq BETWEEN ?1 AND ?2 ORDER BY seq", &values![first, last])?;
    Ok(Some(Receipt { summary, events, effect }))
}

/// The desk that a rule needs.
pub fn load(db: &Db, rule: &dyn Rule, now: Time) -> Result<Desk> {
    let mut desk = load_subject(db, rule.needs(), now)?;
    entities::load_live(db, &mut desk, rule.kinds(), now)?;
    Ok(desk)
}

/// From a warehouse or from a cache.
pub fn load_subject(db: &Db, needs: Needs, now: Time) -> Result<Desk> {
    let mut desk = if needs == Needs::Live { mirror::live(db, now)? } else { mirror::settings(db)? };
    let sides = |pair: PairId| {
        Ok::<_, crate::domain::Error>(entities::get::<Pair>(db, pair)?.into_iter().flat_map(|pair| pair.sides()))
    };
    let mut incident = None;
    let tests = match needs {
        Needs::Nothing | Needs::Live => Vec::new(),
        Needs::Tests(tests) => tests,
        Needs::Review(id) => {
            entities::get::<Review>(db, id)?.into_iter().for_each(|review| desk.put(review));
            desk.reviews.iter().flat_map(|review| &review.items).flat_map(|item| item.tests.clone()).collect()
        }
        Needs::Pair(pair) => sides(pair)?.collect(),
        Needs::Incident(id) => {
            incident = Some(id);
            Vec::new()
        }
        Needs::Event(seq) => {
            desk.events.extend(events::select(db, "seq = ?1", &values![seq])?.into_iter().map(|event| (seq, event)));
            let event = desk.events.get(&seq);
            incident = event.and_then(|event| event.parsed(Incident::IN_EVENTS));
            let pair = event.and_then(|event| event.parsed("pair")).map(sides).transpose()?;
            pair.into_iter().flatten().chain(event.and_then(|event| event.test_id)).collect()
        }
    };
    if let Some(id) = incident {
        entities::get::<Incident>(db, id)?.into_iter().for_each(|incident| desk.put(incident));
    }
    mirror::load_tests(db, &mut desk, tests)?;
    Ok(desk)
}
