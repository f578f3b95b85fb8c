//! What declaring or lifting an incident would change, worked out without changing it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::past::Past;
use super::{Effect, Shift, failures, judge};
use crate::clock::new_decision_id;
use crate::domain::actor::{Actor, Permission};
use crate::domain::decision::{Action, Change, reassess};
use crate::domain::entity::Row;
use crate::domain::{Error, Result};
use crate::warehouse::mirror::tests;
use crate::warehouse::{Call, Warehouse, decide};

/// Say what declaring or lifting an incident would change.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PreviewIncident {
    pub action: Action,
}

impl Call for PreviewIncident {
    type Reply = Effect;
    const ROUTE: &'static str = "incidents/preview";
    const PERMISSION: Permission = Permission::Read;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Effect> {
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
            past.incidents.push(incident.clone());
            let (victims, mut shifts) = (failures::victims(&past, &incident)?, Vec::new());
            for batch in judge::batches(&past, &mut desk, tests::by_keys(db, victims.iter().copied())?)? {
                judge::each(&mut past, &mut desk, batch, |_, desk, mut finding| {
                    let verdicts = finding.verdicts(desk);
                    finding.show_on(desk);
                    let mut change = Change::new(desk, &system, new_decision_id(), now);
                    reassess(&mut change, desk.test(finding.test)?, &finding.history)?;
                    shifts.extend(Shift::of(desk, finding.test, verdicts, &change.finish().events));
                    Ok(())
                })?;
            }
            Ok(Effect::new(incident.clone(), victims.len(), shifts))
        })
    }
}
