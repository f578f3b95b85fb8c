//! One test's past executions, as the classifier and the recovery rules read them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Time;
use super::ids::AttemptId;
use super::policy::BranchClass;
use super::report::Origin;
use super::signature::Signature;

/// One report's executions on one variant, and where they ran.
#[derive(Clone, Debug, PartialEq)]
pub struct RunFacts {
    pub key: i64,
    pub at: Time,
    pub job_run_id: String,
    pub job_name: String,
    pub variant: String,
    pub shard: String,
    pub host: String,
    pub branch: String,
    pub branch_class: BranchClass,
    pub commit: String,
    pub url: String,
    pub origin: Origin,
}

/// One execution: a first attempt and its retries.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub run: Arc<RunFacts>,
    /// Attempts that passed.
    pub passes: u32,
    /// Attempts that failed, in order.
    pub failures: Vec<FailedAttempt>,
    /// Whether the last attempt that ran to a result failed.
    pub ended_red: bool,
    /// With no pass and no failure: cut short, rather than skipped.
    pub cancelled: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedAttempt {
    pub id: AttemptId,
    pub at: Time,
    pub duration_ms: u32,
    /// One for each error; a single blank one if there was no message.
    pub signatures: SmallVec<[Arc<Signature>; 1]>,
    /// Part of an outage, so no evidence against the test.
    pub incident: bool,
}

/// A job name and a variant.
pub type Place<'a> = [Option<&'a str>; 2];

impl RunFacts {
    /// A developer's repeats say nothing about the default branch, whatever is checked out.
    pub fn is_on_default_branch(&self) -> bool {
        self.branch_class == BranchClass::Default && self.origin != Origin::Hunt
    }

    /// It ran on a developer's machine, not in CI.
    pub fn is_local(&self) -> bool {
        self.origin == Origin::Hunt || self.job_run_id.starts_with("local-")
    }

    /// The code that ran; unknown code is a revision of its own.
    pub fn revision(&self) -> &str {
        if self.commit.is_empty() { &self.job_run_id } else { &self.commit }
    }

    /// Results are comparable only within one job name and variant.
    pub fn place(&self) -> Place<'_> {
        // Comparing two empty strings hands memcmp a dangling pointer, which some processors take 100 ns over.
        [&self.job_name, &self.variant].map(|name| Some(name.as_str()).filter(|name| !name.is_empty()))
    }
}

impl Observation {
    pub fn has_result(&self) -> bool {
        self.passes > 0 || !self.failures.is_empty()
    }

    pub fn has_own_failure(&self) -> bool {
        self.own_failures().next().is_some()
    }

    /// Some runners give a message for the last attempt only.
    pub fn has_message(&self) -> bool {
        self.failures.iter().flat_map(|failure| &failure.signatures).any(|signature| !signature.is_blank())
    }

    /// How it failed, outages aside. Blank only if no attempt had a message.
    pub fn own_signatures(&self) -> impl Iterator<Item = &Signature> {
        let has_message = self.has_message();
        let all = self.own_failures().flat_map(|failure| &failure.signatures).map(Arc::as_ref);
        all.filter(move |signature| signature.is_blank() != has_message)
    }

    /// Passed with no failed attempt.
    pub fn is_clean(&self) -> bool {
        self.passes > 0 && self.failures.is_empty()
    }

    /// The failures that count against the test.
    pub fn own_failures(&self) -> impl Iterator<Item = &FailedAttempt> {
        self.failures.iter().filter(|failure| !failure.incident)
    }
}
