//! Takes back a job run that should not have been recorded, and all that followed from it.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attempts::{self, Timed};
use super::db::Db;
use super::decide::{Receipt, earlier_receipt, keep_receipt};
use super::ingest::runs::{self, RunRow};
use super::ingest::{Followers, Ingested, StoredRun, moves, sightings};
use super::{Call, Tx, Warehouse, mirror};
use crate::domain::actor::{Actor, Permission};
use crate::domain::decision::Change;
use crate::domain::event::EventKind;
use crate::domain::ids::DecisionId;
use crate::domain::{Error, Result, text};
use crate::values;

/// Remove a job run's attempts. It can be recorded again afterwards.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retract {
    /// The same id twice applies once.
    pub id: DecisionId,
    pub repo: String,
    pub job_run_id: String,
    pub reason: String,
}

impl Call for Retract {
    type Reply = Receipt;
    const ROUTE: &'static str = "retractions";
    const PERMISSION: Permission = Permission::Administer;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Receipt> {
        warehouse.write(|tx| earlier_receipt(tx, self.id)?.map_or_else(|| self.apply(tx, actor), Ok))
    }
}

impl Retract {
    fn apply(&self, tx: &Tx, actor: &Actor) -> Result<Receipt> {
        let (db, reason) = (&**tx, text::required("reason", &self.reason)?);
        let runs = self.runs(db)?;
        let (mut desk, mut followers, mut removed) = (mirror::settings(db)?, Followers::default(), Vec::new());
        for run in &runs {
            followers.removing(tx, &desk, &StoredRun::load(db, run, desk.policy())?)?;
            removed.extend(remove(tx, run)?.into_iter().map(|attempt| attempt.step.test));
        }
        let attempts = removed.len();
        let latest = runs.iter().map(|run| run.at).max().unwrap_or_default();
        sightings::take_back(tx, &self.repo, removed.into_iter().sorted_unstable().dedup(), latest)?;
        let mut change = Change::new(&desk, actor, self.id, tx.now);
        change
            .event(EventKind::Retraction, Some(&self.repo), &reason)
            .with("jobRun", &self.job_run_id)
            .with("attempts", attempts)
            .with("commits", runs.iter().map(|run| &run.job.commit).unique().join(" "))
            .with("reports", runs.iter().map(|run| run.report).unique().join(" "));
        let rest = if runs.iter().any(|run| run.pruned) { "; those that were pruned stay in the totals" } else { "" };
        let summary = format!("{} of the job run {} removed{rest}", text::count(attempts, "attempt"), self.job_run_id);
        let outcome = change.finish();
        let receipt = Receipt { summary, events: tx.store(&mut desk, outcome)?, effect: None };
        keep_receipt(tx, self.id, &receipt)?;
        followers.finish(tx, &mut desk, &mut Ingested::default())?;
        Ok(receipt)
    }

    /// The latest first, so that a file that moved twice goes back to where it began.
    fn runs(&self, db: &Db) -> Result<Vec<RunRow>> {
        let id = text::required("job run", &self.job_run_id)?;
        let found = runs::select(db, "job_run_id = ?1 AND repo = ?2 ORDER BY run_key DESC", &values![&id, &self.repo])?;
        if !found.is_empty() {
            return Ok(found);
        }
        let latest = runs::select(db, "repo = ?1 ORDER BY run_key DESC LIMIT 200", &values![&self.repo])?;
        let latest = latest.iter().map(|run| &run.job.job_run_id).unique().take(5).join(", ");
        let hint = if latest.is_empty() { "check --repo".into() } else { format!("the latest recorded are {latest}") };
        Err(Error::input(format!("{} has no job run `{}`", self.repo, text::shorten(&id, 80))).hint(hint))
    }
}

/// Returns the attempts that the run had.
fn remove(tx: &Tx, run: &RunRow) -> Result<Vec<Timed>> {
    moves::take_back(tx, run.key)?;
    let key = values![run.key];
    // Error text is often the reason for retracting, so what no other run shares goes too.
    let errors = "DELETE FROM errors WHERE error_key IN (SELECT error_key FROM failures WHERE run_key = ?1 \
                  EXCEPT SELECT error_key FROM failures WHERE run_key <> ?1)";
    for sql in [errors, "DELETE FROM failures WHERE run_key = ?1", "DELETE FROM runs WHERE run_key = ?1 AND pruned = 0"]
    {
        tx.execute(sql, &key)?;
    }
    attempts::take(&**tx, run.extent(), |_| true)
}
