//! What declaring or lifting an incident changes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::desk::Desk;
use crate::domain::event::Event;
use crate::domain::ids::TestId;
use crate::domain::incident::Incident;
use crate::domain::record::State;
use crate::domain::signal::Verdict;
use crate::domain::text::count;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    /// As it stands afterwards.
    pub incident: Incident,
    /// How many tests have a failure that it concerns.
    pub tests: u32,
    /// The tests whose verdict or record changes, by name.
    pub shifts: Vec<Shift>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shift {
    pub test_id: TestId,
    pub name: String,
    pub from: Verdict,
    pub to: Verdict,
    /// The state that its record moves to.
    pub record: Option<State>,
}

impl Shift {
    /// `events` are what the test's new signal led to. None if nothing has changed.
    pub(super) fn of(desk: &Desk, test: TestId, [from, to]: [Verdict; 2], events: &[Event]) -> Option<Self> {
        let record = events.iter().rev().find_map(|event| event.to_state);
        (from != to || record.is_some()).then(|| Self { test_id: test, name: desk.name_of(test), from, to, record })
    }
}

impl Effect {
    pub(super) fn new(incident: Incident, tests: usize, mut shifts: Vec<Shift>) -> Self {
        shifts.sort_by(|one, other| one.name.cmp(&other.name));
        Self { incident, tests: tests as u32, shifts }
    }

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
