//! Stores the signals that changed, and lets each record follow its evidence.

use foldhash::HashSet;
use itertools::Itertools;

use super::companions::Companions;
use super::judge::{self, is_news};
use super::past::Past;
use super::{Shift, trail};
use crate::clock::new_decision_id;
use crate::domain::Result;
use crate::domain::actor::Actor;
use crate::domain::decision::{Change, Outcome, reassess};
use crate::domain::desk::Desk;
use crate::domain::entity::Entity;
use crate::domain::identity::Test;
use crate::domain::ids::{DecisionId, TestId};
use crate::domain::signal::Signal;
use crate::warehouse::Tx;
use crate::warehouse::tx::Encoded;

/// Judges batches of one repository's tests, on one connection. It stores nothing.
pub struct Court<'a> {
    repo: &'a str,
    id: DecisionId,
    /// Only these tests stay on the desk, which bounds its memory.
    kept: &'a HashSet<TestId>,
    pub companions: Companions,
}

/// What one batch leads to.
pub struct Ruling<'a> {
    signals: Encoded,
    records: Encoded,
    trails: trail::Writes<'a>,
    /// The tests that have a signal no more.
    lapsed: Vec<TestId>,
    shifts: Vec<Shift>,
}

/// Stores rulings, which are all one decision of the system's.
pub struct Rulings {
    pub id: DecisionId,
    pub shifts: Vec<Shift>,
}

impl<'a> Court<'a> {
    pub fn new(repo: &'a str, id: DecisionId, kept: &'a HashSet<TestId>) -> Self {
        Self { repo, id, kept, companions: Companions::default() }
    }

    pub fn rule(&mut self, past: &mut Past, desk: &mut Desk, batch: Vec<Test>) -> Result<Ruling<'a>> {
        let (mut signals, mut records, mut lapsed, mut shifts) = <(Outcome, Outcome, Vec<_>, Vec<_>)>::default();
        let (system, mut trails) = (Actor::system(), trail::Writes::new(self.repo));
        let passing = batch.iter().map(|test| test.id).filter(|id| !self.kept.contains(id)).collect_vec();
        judge::each(past, desk, batch, |past, desk, mut finding| {
            let (before, verdicts) = (desk.signals.get(finding.test), finding.verdicts(desk));
            finding.explain(past, &mut self.companions, before)?;
            lapsed.extend(before.filter(|_| finding.signal.is_none()).map(|before| before.test_id));
            let is_news = finding.signal.as_ref().is_some_and(|signal| is_news(signal, before));
            signals.rows.extend(finding.show_on(desk).filter(|_| is_news));
            let mut change = Change::new(desk, &system, self.id, past.now);
            reassess(&mut change, desk.test(finding.test)?, &finding.history)?;
            let own = change.finish();
            shifts.extend(Shift::of(desk, finding.test, verdicts, &own.events));
            own.apply_to(desk);
            records.extend(own);
            finding.keep_trails(desk, &mut trails)
        })?;
        // Apart, so that the rows of one kind lie together.
        let (signals, records) = (Encoded::of(desk, signals)?, Encoded::of(desk, records)?);
        passing.into_iter().for_each(|test| desk.forget(test));
        Ok(Ruling { signals, records, trails, lapsed, shifts })
    }
}

impl Rulings {
    pub fn new() -> Self {
        Self { id: new_decision_id(), shifts: Vec::new() }
    }

    pub fn store(&mut self, tx: &Tx, ruling: Ruling) -> Result<()> {
        self.shifts.extend(ruling.shifts);
        tx.write(ruling.signals)?;
        tx.write(ruling.records)?;
        tx.delete::<Signal>(ruling.lapsed)?;
        ruling.trails.store(&**tx)
    }

    /// Judges tests on the transaction's own connection, and leaves those in `kept` on the desk.
    pub fn judge(
        &mut self,
        tx: &Tx,
        desk: &mut Desk,
        past: &mut Past,
        tests: Vec<Test>,
        kept: &HashSet<TestId>,
    ) -> Result<()> {
        let mut retired = tests.iter().filter(|test| test.merged_into.is_some()).map(|test| test.id).collect_vec();
        let batches = judge::batches(past, desk, tests)?;
        retired.retain(|id| desk.signals.get(*id).is_some());
        retired.iter().for_each(|id| desk.remove(Signal::KIND, (*id).into()));
        tx.delete::<Signal>(retired)?;
        let mut court = Court::new(past.repo, self.id, kept);
        batches.into_iter().try_for_each(|batch| self.store(tx, court.rule(past, desk, batch)?))
    }
}
