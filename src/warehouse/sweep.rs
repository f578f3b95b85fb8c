//! The sweep: all that time alone triggers. It is safe to run twice, or from two servers.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::db::{Access, Db};
use super::mirror::{self, entities};
use super::{Call, Tx, Warehouse};
use crate::domain::actor::{Actor, Permission};
use crate::domain::budget::Budget;
use crate::domain::decision::{close_if_proven, escalate};
use crate::domain::entity::Entity;
use crate::domain::escalation::{self, Escalation};
use crate::domain::event::Event;
use crate::domain::incident::Incident;
use crate::domain::job::Job;
use crate::domain::record::Record;
use crate::domain::{Result, Span, Time};
use crate::values;

const INTERVAL: Span = Span::minutes(5);
const LAST_SWEEP: &str = "last sweep";
const QUIET: &str = "records are quiet";

/// While the audit trail's head stays, and within these times, the records need not be read.
#[derive(Serialize, Deserialize)]
struct Quiet {
    head: i64,
    from: Time,
    until: Time,
}

/// Run the sweep now; the answer is the events that it added.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Sweep {}

impl Call for Sweep {
    type Reply = Vec<Event>;
    const ROUTE: &'static str = "sweep";
    const PERMISSION: Permission = Permission::Ingest;

    fn answer(self, warehouse: &Warehouse, _: &Actor) -> Result<Vec<Event>> {
        warehouse.write(|tx| {
            let before = mirror::events::head(&**tx)?.seq;
            run(tx)?;
            mirror::events::select(&**tx, "seq > ?1 ORDER BY seq", &values![before])
        })
    }
}

impl Warehouse {
    /// Sweeps if nobody has lately. It waits for no other writer: the next caller will try again.
    pub fn sweep_if_due(&self) -> Result<()> {
        if self.read(|db| is_due(db, self.now()))? {
            self.write_with(Access::WriteIfFree, |tx| if is_due(&**tx, tx.now)? { run(tx) } else { Ok(()) })?;
        }
        Ok(())
    }
}

fn is_due(db: &Db, now: Time) -> Result<bool> {
    Ok(db.note::<Time>(LAST_SWEEP)?.is_none_or(|last| now < last || now - last >= INTERVAL))
}

fn run(tx: &Tx) -> Result<()> {
    tx.set_note(LAST_SWEEP, &tx.now)?;
    super::ingest::renames::propose(tx)?;
    super::signals::sweep(tx)?;
    let (db, system) = (&**tx, Actor::system());
    let mut desk = mirror::settings(db)?;
    entities::load_live(db, &mut desk, &[Budget::KIND, Incident::KIND, Job::KIND], tx.now)?;
    let head = mirror::events::head(db)?.seq;
    let is_quiet =
        db.note::<Quiet>(QUIET)?.is_some_and(|quiet| quiet.head == head && (quiet.from..quiet.until).contains(&tx.now));
    if !is_quiet {
        entities::load_live(db, &mut desk, &[Record::KIND, Escalation::KIND], tx.now)?;
    }

    let proven: Vec<Record> = desk.records.iter().filter(|record| record.is_proven()).cloned().collect();
    let spenders =
        desk.budgets.iter().filter(|budget| budget.set_by.is_some()).filter_map(|budget| budget.top_spenders.first());
    let tests: Vec<_> =
        proven.iter().map(|record| record.test_id).chain(spenders.map(|spender| spender.test_id)).collect();
    mirror::load_tests(db, &mut desk, tests)?;
    for record in &proven {
        tx.change(&mut desk, &system, |change| close_if_proven(change, record))?;
    }

    let mut overdue = escalation::overdue(&desk, tx.now);
    for raised in overdue.iter().filter(|_| is_quiet) {
        entities::get::<Escalation>(db, raised.id)?.into_iter().for_each(|last| desk.put(last));
    }
    overdue.retain(|escalation| escalation::is_news(escalation, &desk));
    mirror::load_tests(db, &mut desk, overdue.iter().filter_map(|escalation| escalation.test_id))?;
    let most_pressing = overdue.into_iter().unique_by(|escalation| escalation.id);
    tx.change(&mut desk, &system, |change| most_pressing.into_iter().try_for_each(|raised| escalate(change, raised)))?;
    if is_quiet {
        return Ok(());
    }
    let (head, until) = (mirror::events::head(db)?.seq, escalation::records_quiet_until(&desk, tx.now));
    tx.set_note(QUIET, &Quiet { head, from: tx.now, until })
}
