//! Takes a checkout's CODEOWNERS from the job that has just reported, where that job speaks for the repository.

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::runs;
use crate::clock::new_decision_id;
use crate::domain::Result;
use crate::domain::actor::{Actor, Permission};
use crate::domain::decision::{Decision, ImportOwners};
use crate::domain::entity::key_of;
use crate::domain::owner::Codeowners;
use crate::domain::policy::BranchClass;
use crate::domain::report::JobRun;
use crate::values;
use crate::warehouse::db::Db;
use crate::warehouse::{Call, Warehouse, mirror};

/// Import a CODEOWNERS file, if it has changed and is from the default branch's latest commit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfferOwners {
    pub job: JobRun,
    /// The branch that the file was read from, where the checkout is on one.
    pub checked_out: Option<String>,
    pub codeowners: Codeowners,
}

impl Call for OfferOwners {
    /// What the import did, if there was one.
    type Reply = Option<String>;
    const ROUTE: &'static str = "owners/offer";
    const PERMISSION: Permission = Permission::Ingest;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Option<String>> {
        if !actor.role.allows(Permission::ImportOwners) || !warehouse.read(|db| self.is_news(db))? {
            return Ok(None);
        }
        let decision = Decision { id: new_decision_id(), seen: None, action: ImportOwners(self.codeowners).into() };
        Ok(Some(warehouse.call(actor, decision)?.summary))
    }
}

impl OfferOwners {
    fn is_news(&self, db: &Db) -> Result<bool> {
        let (desk, job) = (mirror::settings(db)?, &self.job);
        let is_default = |branch: &String| desk.policy().branch_class(branch, job.pull_request) == BranchClass::Default;
        if !self.checked_out.iter().chain([&job.branch]).all(is_default)
            || desk.codeowners.get(key_of(&[&self.codeowners.repo])) == Some(&self.codeowners)
        {
            return Ok(false);
        }
        // Commits are in the order of their first runs, so re-running an old one brings back no old file.
        let condition = "repo = ?1 ORDER BY started_at DESC, run_key DESC LIMIT 5000";
        let mut recent = runs::select(db, condition, &values![&job.repo])?;
        recent.retain(|run| run.branch_class(desk.policy()) == BranchClass::Default);
        let mut seen = HashSet::default();
        let latest = recent
            .iter()
            .rev()
            .map(|run| &run.job.commit)
            .filter(|commit| seen.insert(*commit))
            .fold(None, |_, own| Some(own));
        Ok(latest == Some(&job.commit))
    }
}
