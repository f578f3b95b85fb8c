//! A job's link to the warehouse. It waits only so long, and goes on without one that does not answer.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use uuid::Uuid;

use super::last_seen::LastSeen;
use super::pending::Pending;
use super::spool::{self, Spool};
use crate::client::Client;
use crate::clock::{self, new_decision_id};
use crate::domain::budget::{Grant, Purse, Retry, Wanted};
use crate::domain::gate::Case;
use crate::domain::ids::BudgetId;
use crate::domain::report::{JobRun, Run};
use crate::domain::snapshot::Snapshot;
use crate::domain::{Error, Result};
use crate::home::{Home, read_text};
use crate::warehouse::budgets::Reserve;
use crate::warehouse::snapshot::{BriefGate, TakeSnapshot};

pub struct Link {
    client: Arc<Client>,
    repo: String,
    spool: Spool,
    last_seen: LastSeen,
    /// The snapshot that the user named.
    named: Option<PathBuf>,
    /// No warehouse is configured, so the named snapshot rules.
    stands_alone: bool,
    /// What is judged by, once the warehouse is out of the question.
    fallback: Option<Snapshot>,
    takes_writes: bool,
    /// By job run, the budgets that denied a retry when the warehouse could not be told.
    denied: BTreeSet<(Uuid, BudgetId)>,
    /// What the user should know about all this, a sentence each.
    pub notes: Vec<String>,
}

impl Link {
    pub fn new(client: Arc<Client>, home: &Home, repo: &str, named: Option<&Path>, is_configured: bool) -> Self {
        let stands_alone = named.is_some() && !is_configured;
        if !stands_alone {
            client.open_ahead();
        }
        Self {
            spool: Spool::of(home, &client),
            last_seen: LastSeen::new(home, client.clone(), repo),
            client,
            repo: repo.into(),
            named: named.map(PathBuf::from),
            stands_alone,
            fallback: None,
            takes_writes: true,
            denied: BTreeSet::new(),
            notes: Vec::new(),
        }
    }

    /// The warehouse's whole snapshot, else the named one, else the last one seen here; an error if there is none.
    pub fn whole_snapshot(&mut self) -> Result<Snapshot> {
        if let Some(named) = self.named.as_ref().filter(|_| self.stands_alone) {
            return self.read(named);
        }
        let call = TakeSnapshot { repo: self.repo.clone() };
        self.ask(0, |client| client.call(call)).or_else(|error| self.stand_in(Some(&error)).ok_or(error))
    }

    /// What to judge a job by. With nothing to go on, it excuses nothing.
    pub fn snapshot_for(&mut self, case: &Case) -> Snapshot {
        let mut snapshot = self.fallback.clone().unwrap_or_else(|| {
            let answer = if self.stands_alone { Err(None) } else { self.briefing(case).map_err(Some) };
            answer.unwrap_or_else(|error| {
                self.takes_writes &= error.is_none();
                let snapshot =
                    self.stand_in(error.as_ref()).unwrap_or_else(|| Snapshot::empty(&self.repo, clock::now()));
                self.fallback.insert(snapshot).clone()
            })
        });
        for (job_run, budget) in &self.denied {
            snapshot.budgets.job_runs.entry(*job_run).or_default().denied.insert(*budget);
        }
        snapshot
    }

    /// The warehouse's own view of a job, if it is the one that rules and it answers.
    pub fn live_snapshot_for(&mut self, case: &Case) -> Option<Snapshot> {
        (self.takes_writes && self.fallback.is_none()).then(|| self.briefing(case).ok())?
    }

    /// A grant for each retry wanted: the warehouse's, else by the snapshot's budgets.
    pub fn reserve(&mut self, snapshot: &Snapshot, job: &JobRun, so_far: &[Retry], wanted: &[Wanted]) -> Vec<Grant> {
        if self.takes_writes && self.fallback.is_none() {
            let call =
                Reserve { id: new_decision_id(), job: job.clone(), so_far: so_far.into(), wanted: wanted.into() };
            match self.ask(wanted.len(), |client| client.call(call)) {
                Ok(grants) if grants.len() == wanted.len() => return grants,
                answer => self.stop_writing(answer.err()),
            }
        }
        let mut purse = Purse::new(snapshot.budgets.clone(), &snapshot.policy);
        so_far.iter().for_each(|retry| drop(purse.charge(job, retry)));
        let grants = wanted.iter().map(|wanted| purse.reserve(job, wanted, clock::now()).grant).collect();
        for (job_run, tab) in purse.into_standing().job_runs {
            self.denied.extend(tab.denied.into_iter().map(|budget| (job_run, budget)));
        }
        grants
    }

    /// Stores the runs in the warehouse, else in the spool. Returns whether the warehouse has them.
    pub fn record(&mut self, runs: &Arc<Vec<Run>>) -> bool {
        if runs.is_empty() {
            return false;
        }
        if self.takes_writes {
            let (own, tests) = (runs.clone(), runs.iter().map(|run| run.report.executions.len()).sum());
            match self.ask(tests, move |client| client.ingest(own.iter().cloned().map(Ok))) {
                Ok(_) => return true,
                Err(error) => self.stop_writing(Some(error)),
            }
        }
        self.notes.push(match spool::save(&self.spool.folder, runs) {
            Ok(file) => {
                format!("the run is spooled as {}; `flakedesk sync` sends it, and `ingest` takes it", file.display())
            }
            Err(error) => {
                format!("the run could not be spooled, so keep its reports for `flakedesk ingest`: {}", error.message)
            }
        });
        false
    }

    /// Sees that this machine has a whole snapshot, for the day that the warehouse is down.
    pub fn keep_snapshot(&mut self) {
        self.last_seen.finish();
    }

    /// Sends what earlier jobs on this machine left, as far as patience lasts.
    pub fn send_spool(&self) {
        let spool = self.spool.clone();
        if self.takes_writes && !spool.files().is_empty() {
            let _ = self.ask(0, move |client| spool.send(client));
        }
    }

    fn briefing(&mut self, case: &Case) -> Result<Snapshot> {
        let jobs = case.runs.iter().map(|run| run.job.clone()).unique().collect();
        let call = BriefGate { repo: self.repo.clone(), names: case.names(), jobs };
        let briefing = self.ask(call.names.len(), |client| client.call(call))?;
        self.last_seen.follow(briefing.edition);
        Ok(briefing.snapshot)
    }

    /// `outage` is why the warehouse is not used, if one is configured.
    fn stand_in(&mut self, outage: Option<&Error>) -> Option<Snapshot> {
        let last_seen = Some(self.last_seen.file.clone()).filter(|file| outage.is_some() && file.exists());
        let files = self.named.iter().map(|file| (file.clone(), format!("the snapshot {}", file.display())));
        let files =
            files.chain(last_seen.map(|file| (file, "the last snapshot that this machine saw".into()))).collect_vec();
        let found = files.into_iter().find_map(|(file, name)| match self.read(&file) {
            Ok(snapshot) => {
                Some((format!("going by {name}, taken {}", snapshot.taken_at.relative_to(clock::now())), snapshot))
            }
            Err(error) => {
                self.notes.push(error.to_string());
                None
            }
        });
        let (basis, snapshot) = found.unzip();
        let basis = basis.unwrap_or_else(|| "there is no snapshot, so nothing is excused".into());
        self.notes
            .push(outage.map_or(basis.clone(), |error| format!("the warehouse cannot be used ({error}); {basis}")));
        snapshot
    }

    fn read(&self, file: &Path) -> Result<Snapshot> {
        Snapshot::parse(&read_text(file)?, &self.repo).map_err(|error| error.about(file.display()))
    }

    /// From now on, retries are granted by the snapshot and runs go to the spool.
    pub fn stop_writing(&mut self, error: Option<Error>) {
        self.takes_writes = false;
        self.notes.extend(error.map(|error| format!("the warehouse cannot be written to ({error})")));
    }

    fn ask<T: Send + 'static>(
        &self,
        tests: usize,
        work: impl FnOnce(&Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        Pending::start(&self.client, tests, work).wait()
    }
}
