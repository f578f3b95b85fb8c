//! What declaring or lifting an incident would change, worked out without changing it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::past::Past;
use super::{failures, judge};
use crate::clock::new_decision_id;
use crate::domain::actor::{Actor, Permission};
use crate::domain::decision::{Action, Change, reassess};
use crate::domain::entity::Row;
use crate::domain::ids::TestId;
use crate::domain::incident::Incident;
use crate::domain::record::State;
use crate::domain::signal::Verdict;
use crate::domain::text::count;
use crate::domain::{Error, Result};
use crate::warehouse::mirror::tests;
use crate::warehouse::{Call, Warehouse, decide};

/// Say what declaring or lifting an incident would change.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PreviewIncident {
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// As it would be.
    pub incident: Incident,
    /// How many tests have a failure that it concerns.
    pub tests: u32,
    /// The tests whose verdict or record would change, by name.
    pub shifts: Vec<Shift>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shift {
    pub test_id: TestId,
    pub name: String,
    pub from: Verdict,
    pub to: Verdict,
    /// The state that its record would move to.
    pub record: Option<State>,
}

impl Preview {
    /// `sets aside failures of 14 tests: 3 verdicts changed, 2 candidates withdrawn`
    pub fn summary(&self) -> String {
        let verb = if self.incident.is_in_force() { "sets aside" } else { "restores" };
        let verdicts = self.shifts.iter().filter(|shift| shift.from != shift.to).count();
        let moved = [(State::Candidate, "opened"), (State::Rejected, "withdrawn")].map(|(state, how)| {
            let records = self.shifts.iter().filter(|shift| shift.record == Some(state)).count();
            if records == 0 { String::new() } else { format!(", {} {how}", count(records, "candidate")) }
        });
        format!(
            "{verb} failures of {}: {} changed{}",
            count(self.tests, "test"),
            count(verdicts, "verdict"),
            moved.concat()
        )
    }
}

impl Call for PreviewIncident {
    type Reply = Preview;
    const ROUTE: &'static str = "incidents/preview";
    const PERMISSION: Permission = Permission::Read;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Preview> {
        let (now, rule, system) = (warehouse.now(), self.action.rule(), Actor::system());
        warehouse.read(|db| {
            let mut desk = decide::load(db, rule, now)?;
            let mut change = Change::new(&desk, actor, new_decision_id(), now);
            rule.apply(&mut change)?;
            let mut rows = change.finish().rows.into_iter();
            let incident =
                rows.find_map(|row| if let Row::Incident(incident) = row { Some((*incident).clone()) } else { None });
            let incident =
                incident.ok_or_else(|| Error::input("that action neither declares nor lifts an incident"))?;

            let mut past = Past::new(db, desk.policy(), &incident.repo, now, BTreeSet::new());
            past.supposed = Some(incident.clone());
            let (victims, mut shifts) = (failures::victims(&past, &incident)?, Vec::new());
            for batch in judge::batches(&past, &mut desk, tests::by_keys(db, victims.iter().copied())?)? {
                judge::each(&mut past, &mut desk, batch, |_, desk, mut finding| {
                    let verdicts = [desk.signals.get(finding.test), finding.signal.as_ref()];
                    let [from, to] = verdicts.map(|signal| signal.map(|signal| signal.verdict).unwrap_or_default());
                    finding.show_on(desk);
                    let mut change = Change::new(desk, &system, new_decision_id(), now);
                    reassess(&mut change, desk.test(finding.test)?, &finding.history)?;
                    let record = change.finish().events.iter().rev().find_map(|event| event.to_state);
                    let shift = Shift { test_id: finding.test, name: desk.name_of(finding.test), from, to, record };
                    shifts.extend((from != to || record.is_some()).then_some(shift));
                    Ok(())
                })?;
            }
            shifts.sort_by(|one, other| one.name.cmp(&other.name));
            Ok(Preview { incident: incident.clone(), tests: victims.len() as u32, shifts })
        })
    }
}
