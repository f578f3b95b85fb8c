//! The way out of a quarantine. No command skips the proof.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Step};
use crate::domain::entity::Entity;
use crate::domain::event::EventKind;
use crate::domain::identity::Test;
use crate::domain::job::Job;
use crate::domain::record::{Record, State};
use crate::domain::{Error, Result, Span, text};

/// Let a quarantined test block again before its proof is complete
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Args)]
pub struct Restore {
    /// Why it can be trusted already
    #[arg(long)]
    pub reason: Option<String>,
}

impl Step for Restore {
    fn apply(&self, change: &mut Change, test: &Test) -> Result<()> {
        let mut record = change.quarantine(test)?;
        if record.state == State::Exiting {
            return Err(Error::refused("it is already exiting").hint("nothing needs doing"));
        }
        start_exit(change, &mut record, &text::optional("reason", self.reason.as_deref())?.unwrap_or_default())
    }
}

pub(super) fn start_exit(change: &mut Change, record: &mut Record, reason: &str) -> Result<()> {
    record.state = State::Exiting;
    change.save(record, EventKind::ExitStarted, reason)?.with("greenRuns", record.progress.green_runs);
    change.say("blocks again; a flake sends it back to active");
    Ok(())
}

/// Close a quarantine whose fix is proven, or whose test is gone
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Close {
    /// The exit criteria hold
    #[arg(long, required_unless_present = "deleted", conflicts_with = "deleted")]
    #[serde(skip)]
    pub fixed: bool,
    /// The test no longer exists
    #[arg(long)]
    pub deleted: bool,
    /// What happened
    #[arg(long)]
    pub reason: String,
}

impl Step for Close {
    const KINDS: &[&str] = &[Job::KIND];

    fn apply(&self, change: &mut Change, test: &Test) -> Result<()> {
        let mut record = change.quarantine(test)?;
        let reason = text::required("reason", &self.reason)?;
        if self.deleted {
            return close_deleted(change, test, record, &reason);
        }
        let unmet = record.unmet_exit_criteria();
        if !unmet.is_empty() {
            return Err(Error::refused(format!("the fix is not proven: it needs {}", unmet.join(", ")))
                .hint("it closes by itself once those are in"));
        }
        close_fixed(change, &mut record, &reason)
    }
}

pub(super) fn close_fixed(change: &mut Change, record: &mut Record, reason: &str) -> Result<()> {
    record.state = State::ClosedFixed;
    let (commit, cause) = record.fix.clone().map(|fix| (fix.commit, fix.cause)).unwrap_or_default();
    let summary =
        format!("is closed as fixed{}{}", if cause.is_none() { " (unexplained)" } else { "" }, reminder(record));
    change
        .save(record, EventKind::Closed, reason)?
        .with_some("commit", commit)
        .with("cause", cause.unwrap_or_else(|| "unexplained".into()))
        .with("greenRuns", record.progress.green_runs)
        .with_some("rateBefore", record.entry_evidence.as_ref().map(|entry| text::percent(entry.failure_rate)))
        .with_some("exposure", record.exposure())
        .with_some("rateAfter", record.progress.failure_rate_after.map(text::percent))
        .with_some("substituteToRemove", record.substitute.as_ref());
    change.say(summary);
    Ok(())
}

fn close_deleted(change: &mut Change, test: &Test, mut record: Record, reason: &str) -> Result<()> {
    let days = change.desk.policy().identity.deleted_after_days;
    let last_run = record.progress.last_run_at.unwrap_or(test.last_seen_at);
    if change.now - last_run < Span::days(days.into()) {
        let message =
            format!("it ran {}, and counts as deleted only after {days} days", last_run.relative_to(change.now));
        return Err(Error::refused(message).hint("wait, or reject the record to end the quarantine now"));
    }
    let stopped_with_it = |job: &&Job| {
        let is_silent = job.repo == test.repo && job.is_silent(change.desk.policy(), change.now);
        is_silent && (job.last_run_at - last_run).0.abs() <= Span::days(1).0
    };
    if let Some(job) = change.desk.jobs.iter().find(stopped_with_it) {
        let message = format!("the job {} fell silent when it stopped running, so it may still exist", job.name);
        return Err(Error::refused(message).hint("let that job report, or reject the record to end the quarantine now"));
    }
    if record.exit_criteria.require_owner_ack && record.ack.is_none() {
        let hint = format!("record it with `flakedesk ack {} --note …`", test.id.short());
        return Err(Error::refused("closing needs the owner's ack").hint(hint));
    }
    // Only an active record can close as deleted.
    if record.state != State::Active {
        record.state = State::Active;
        change.save(&mut record, EventKind::FixStopped, reason)?;
    }
    record.state = State::ClosedDeleted;
    change.save(&mut record, EventKind::Closed, reason)?.with("lastRunAt", last_run);
    change.say(format!("is closed as deleted{}", reminder(&record)));
    Ok(())
}

fn reminder(record: &Record) -> String {
    record.substitute.as_ref().map(|check| format!("; its substitute is still in place: {check}")).unwrap_or_default()
}
