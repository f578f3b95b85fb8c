//! What the classifier concludes about one test, with the evidence that a reviewer needs beside it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::Time;
use super::ids::{AttemptId, TestId};
use super::signature::Signature;

/// Changes whenever the same history could get another verdict; stored signals are then replayed.
pub const CLASSIFIER_VERSION: &str = "1";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    #[default]
    Stable,
    Watch,
    Flaky,
    Broken,
}

/// Exists only for a test that failed in the window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Signal {
    pub test_id: TestId,
    pub verdict: Verdict,
    /// One sentence.
    pub why: String,
    pub classifier_version: String,
    /// The policy in force when this signal last changed.
    pub policy_version: u32,
    pub window_start: Time,
    /// When it was judged, unless it [is settled](Self::is_settled).
    pub window_end: Time,
    /// When time alone may change this signal.
    pub recheck_at: Time,

    /// Attempts in the window.
    pub pass_count: u32,
    pub fail_count: u32,
    pub flip_count: u32,
    /// The share of executions that flaked, from 0 to 1.
    pub flake_score: f64,
    /// The share of first attempts that failed, outages aside; for a flaky test, regressions too.
    pub failure_rate: f64,
    /// Its 95% interval.
    pub failure_rate_interval: (f64, f64),
    pub minutes_lost: f64,
    /// Jobs that it left red.
    pub jobs_blocked: u32,

    /// What explains the failures, such as `Only on webkit (14 of 61; 0 of 122 elsewhere)`.
    pub axis: Option<Axis>,
    pub fails_with: Vec<TestId>,
    /// The latest executions, oldest first, a [`Mark`] each.
    pub recent: String,
    /// First attempts by UTC day, oldest first, up to the window's end: failed, and ran.
    pub daily: Vec<(u32, u32)>,
    /// Most frequent first.
    pub failures: Vec<FailureGroup>,
    /// The variants on which it flaked.
    pub variants: Vec<String>,
    /// A few of the failed attempts that the verdict rests on, latest first.
    pub sample_attempts: Vec<AttemptId>,
    pub first_failure_commit: String,
    pub last_failure_commit: String,
    pub last_flake_at: Option<Time>,
    pub last_default_branch_flake_at: Option<Time>,
    /// Default-branch commits a day that ran it: the pace at which a fix can be proven.
    pub pace: f64,
    /// Present while its latest default-branch result is a failure.
    pub red: Option<Red>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Axis {
    pub kind: AxisKind,
    pub value: String,
    pub sentence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AxisKind {
    Variant,
    Host,
    Shard,
    TimeOfDay,
    OtherTest,
}

/// The failures that share one signature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureGroup {
    pub signature: Signature,
    pub count: u32,
    /// Shown to be flaky.
    pub flaky: bool,
    /// Seen only in incidents.
    pub incident: bool,
    /// The start of the latest message.
    pub message: String,
    pub last_at: Time,
    pub branch: String,
    pub commit: String,
    pub job_url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Red {
    pub kind: RedKind,
    pub since: Time,
    pub commits: u32,
    /// The latest red commit, and where it failed.
    pub commit: String,
    pub job_name: String,
    pub host: String,
    pub job_url: Option<String>,
    pub signature: Signature,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RedKind {
    Regression,
    Outage,
    /// Too early to tell.
    Unknown,
    Flake,
}

/// How one execution went, as one ASCII character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Mark {
    Passed = b'.',
    Recovered = b'~',
    Failed = b'x',
    Outage = b'!',
    NotRun = b'-',
}

impl Signal {
    /// It failed only in outages, and has passed since. Its window ends at that pass, so that green runs need not
    /// rewrite the signals of an outage's every victim.
    pub fn is_settled(&self) -> bool {
        self.red.is_none() && self.failures.iter().all(|group| group.incident) && self.recent.ends_with('.')
    }

    /// Whether it differs from another only in figures, which neither opens nor ends a record, nor settles a signal.
    pub fn stands_as(&self, other: &Self) -> bool {
        let standing = |own: &Self| (own.verdict, own.last_flake_at, own.last_default_branch_flake_at);
        standing(self) == standing(other) && !self.is_settled() && !other.is_settled()
    }

    pub fn marks(&self) -> impl DoubleEndedIterator<Item = Mark> {
        self.recent.bytes().filter_map(Mark::from_repr)
    }

    /// The signature that best stands for its flakiness.
    pub fn main_signature(&self) -> Option<&Signature> {
        self.failures.iter().min_by_key(|group| (!group.flaky, group.incident)).map(|group| &group.signature)
    }
}

/// Few enough digits to come back from JSON unchanged, so that the same evidence rewrites no row.
pub fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}
