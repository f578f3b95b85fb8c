//! The one place where other modules follow stored runs, inside the transaction that changes them.

use super::{Ingested, StoredRun};
use crate::domain::Result;
use crate::domain::desk::Desk;
use crate::warehouse::Tx;
use crate::warehouse::budgets::Charges;
use crate::warehouse::signals::Docket;
use crate::warehouse::totals::Totals;

/// What the followers gather during one ingest or retraction. `desk` holds the settings.
#[derive(Default)]
pub struct Followers {
    docket: Docket,
    charges: Charges,
    totals: Totals,
}

impl Followers {
    /// These executions have just been stored.
    pub fn stored(&mut self, tx: &Tx, desk: &Desk, run: &StoredRun) -> Result<()> {
        self.docket.stored(tx, desk, run)?;
        self.totals.count(tx, desk, run, 1)?;
        self.charges.stored(tx, desk, run)
    }

    /// These executions are about to go: retracted, or found to be another test's and then `stored` again.
    pub fn removing(&mut self, tx: &Tx, desk: &Desk, run: &StoredRun) -> Result<()> {
        self.docket.removing(tx, desk, run)?;
        self.totals.count(tx, desk, run, -1)?;
        self.charges.removing(tx, run)
    }

    /// Once, when attempts, identities and merges are all as they will be committed.
    pub fn finish(self, tx: &Tx, desk: &mut Desk, ingested: &mut Ingested) -> Result<()> {
        ingested.candidates += self.docket.finish(tx, desk)?.candidates_opened();
        self.totals.finish(tx)?;
        // Last, as it reads the signals and incidents.
        ingested.candidates += self.charges.finish(tx, desk)?;
        Ok(())
    }
}
