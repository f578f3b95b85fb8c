//! The JSON shapes that scripts rely on.

use std::borrow::Cow;

use serde::Serialize;

use crate::domain::desk::Desk;
use crate::domain::identity::Test;
use crate::domain::ids::{PairId, TestId};
use crate::domain::ingress::Framework;
use crate::domain::pair::{Pair, PairKind, Resolution};
use crate::domain::record::{Progress, Record};
use crate::domain::report::Runner;
use crate::domain::signal::Signal;
use crate::domain::snapshot::Name;
use crate::domain::{Time, queue};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TestView<'a> {
    id: TestId,
    repo: &'a str,
    name: String,
    suite_path: String,
    title_normalized: Cow<'a, str>,
    identity_hash: String,
    disambiguator: Option<&'a str>,
    collision_group_id: Option<String>,
    file_path: Option<&'a str>,
    source_line: Option<u32>,
    framework: Framework,
    runner: Runner,
    first_seen_at: Time,
    last_seen_at: Time,
    owner_team: Option<String>,
    signal: Option<&'a Signal>,
    quarantine: Option<RecordView<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RecordView<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(flatten)]
    progress: &'a Progress,
    expired: bool,
    estimated_exit: Option<Time>,
}

impl<'a> TestView<'a> {
    pub fn new(desk: &'a Desk, test: &'a Test, now: Time) -> Self {
        let view = |record: &'a Record| RecordView {
            record,
            progress: &record.progress,
            expired: record.is_expired(now),
            estimated_exit: queue::estimated_exit(desk, record, now).filter(|_| record.state.is_quarantine()),
        };
        let has_twins =
            test.disambiguator.is_some() || desk.pairs.of(test.id).any(|pair| pair.kind == PairKind::Collision);
        Self {
            id: test.id,
            repo: &test.repo,
            name: test.name(),
            suite_path: test.suite_path(),
            title_normalized: test.title_normalized(),
            identity_hash: hex::encode(test.identity_hash()),
            disambiguator: test.disambiguator.as_deref(),
            collision_group_id: has_twins.then(|| format!("{:016x}", Name::of_test(test).family(&test.repo))),
            file_path: test.file.as_deref(),
            source_line: test.line,
            framework: test.runner.into(),
            runner: test.runner,
            first_seen_at: test.first_seen_at,
            last_seen_at: test.last_seen_at,
            owner_team: desk.team_of(test),
            signal: desk.signals.get(test.id),
            quarantine: desk.latest_record(test.id).map(view),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PairView<'a> {
    id: PairId,
    kind: PairKind,
    left_identity_id: TestId,
    right_identity_id: TestId,
    pub left_name: String,
    pub right_name: String,
    confidence: f64,
    why: &'a str,
    reason: &'a str,
    detected_at: Time,
    pub approvals: Vec<&'a str>,
    pub approvals_needed: usize,
    resolution: Resolution,
}

impl<'a> PairView<'a> {
    pub fn new(desk: &Desk, pair: &'a Pair, now: Time) -> Self {
        let quorum = desk.merge_quorum(pair, pair.resolved_at.unwrap_or(now));
        Self {
            id: pair.id,
            kind: pair.kind,
            left_identity_id: pair.left_identity_id,
            right_identity_id: pair.right_identity_id,
            left_name: desk.name_of(pair.left_identity_id),
            right_name: desk.name_of(pair.right_identity_id),
            confidence: pair.confidence,
            why: &pair.why,
            reason: &pair.reason,
            detected_at: pair.detected_at,
            approvals: quorum.names(&pair.approvals),
            approvals_needed: quorum.needed,
            resolution: pair.resolution,
        }
    }
}
