//! Merging a pair into one test, and taking a merge back. No attempt is rewritten: history follows the edge.

use clap::Args;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::alias::{reopened, resolve, save};
use super::proposal::withdraw;
use super::{Change, PairStep};
use crate::domain::event::EventKind;
use crate::domain::identity::Test;
use crate::domain::ids::TestId;
use crate::domain::pair::{Pair, PairKind, Resolution};
use crate::domain::record::{Record, State};
use crate::domain::{Error, Result, text};

/// Approve merging a pair; it merges once enough different people have
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Args)]
pub struct Merge {
    /// What shows that they are one test
    #[arg(long)]
    pub reason: String,
}

impl PairStep for Merge {
    fn apply(&self, change: &mut Change, mut pair: Pair) -> Result<()> {
        let quorum = change.desk.merge_quorum(&pair, change.now);
        sides(change, &pair)?;
        change.approve(&mut pair.approvals, quorum)?;
        let reason = text::required("reason", &self.reason)?;
        save(change, &pair, EventKind::AliasApproval, &reason);
        if quorum.is_met(&pair.approvals) {
            return merge(change, pair, &reason);
        }
        change.say_waiting("merges", &pair.approvals, quorum);
        Ok(())
    }
}

/// The test that retires and the one that survives, if they can be merged.
fn sides<'a>(change: &Change<'a>, pair: &Pair) -> Result<(&'a Test, &'a Test)> {
    let (desk, (retired, survivor)) = (change.desk, pair.retired_and_survivor());
    // Both are followed to the end of their edges, so a new edge between them cannot close a cycle.
    let (retired, survivor) = (desk.test(retired)?, desk.test(survivor)?);
    if retired.id == survivor.id {
        return Err(Error::refused("those are already one test").hint("dismiss the pair"));
    }
    let is_quarantined = |test: &Test| desk.open_record(test.id).is_some_and(|record| record.state.is_quarantine());
    if is_quarantined(retired) && is_quarantined(survivor) {
        return Err(Error::refused("both tests are quarantined").hint("first reject or close one of the two records"));
    }
    let collides = desk
        .pairs
        .of(survivor.id)
        .find(|other| other.id != pair.id && other.is_pending() && other.kind == PairKind::Collision);
    if let Some(other) = collides.filter(|_| is_quarantined(retired) && pair.kind == PairKind::Rename) {
        let hint = format!("first resolve the pair {}", other.id.short());
        return Err(Error::refused("the quarantine would move to a test with a pending collision").hint(hint));
    }
    Ok((retired, survivor))
}

pub(super) fn merge(change: &mut Change, mut pair: Pair, reason: &str) -> Result<()> {
    let (desk, (retired, survivor)) = (change.desk, sides(change, &pair)?);
    let open = [retired, survivor].map(|test| desk.open_record(test.id));
    let kept =
        open.iter().flatten().copied().min_by_key(|record| (record.state == State::Candidate, record.entered_at));
    let yielding = open.iter().flatten().find(|record| Some(record.id) != kept.map(|kept| kept.id));
    if let Some(candidate) = yielding {
        withdraw(change, candidate, "Its test was merged with one that has an open record")?;
    }
    // Closed records move too, or a rename would wipe the count of extensions.
    let moving = desk.records.of(retired.id).filter(|record| Some(record.id) != yielding.map(|own| own.id));
    for record in moving {
        pair.moved_records.push(record.id);
        change.put(Record { test_id: survivor.id, ..record.clone() });
    }
    if desk.assignment(survivor.id).is_none() || kept.is_some_and(|record| record.test_id == retired.id) {
        move_owner(change, retired.id, survivor.id);
    }
    for other in desk.pairs.of(retired.id).filter(|other| other.id != pair.id && other.is_pending()) {
        if other.kind == PairKind::Rename && other.left_identity_id == retired.id {
            resolve(change, other.clone(), Resolution::FalsePositive, "The test was merged into another");
        } else if other.kind == PairKind::Collision {
            let [left, right] = other.sides().map(|side| if side == retired.id { survivor.id } else { side });
            change.put(Pair { left_identity_id: left, right_identity_id: right, ..other.clone() });
        }
    }
    (pair.left_identity_id, pair.right_identity_id) = match pair.kind {
        PairKind::Rename => (retired.id, survivor.id),
        PairKind::Collision => (survivor.id, retired.id),
    };
    change.put_test(Test { merged_into: Some(survivor.id), ..retired.clone() });
    let approvers = pair.approvals.iter().map(|approval| &approval.by).join(", ");
    let event = resolve(change, pair, Resolution::MergedAlias, reason);
    event.with_some("approvers", Some(approvers).filter(|names| !names.is_empty()));
    event.record_id = kept.map(|record| record.id);
    change.say(format!(
        "merges into {}, with one history{}",
        survivor.name(),
        if kept.is_some() { " and its open record" } else { "" }
    ));
    Ok(())
}

fn move_owner(change: &mut Change, from: TestId, to: TestId) {
    if let Some(moving) = change.desk.assignment(from) {
        change.reassign(from, None);
        change.reassign(to, Some(moving.clone()));
    }
}

pub(super) fn unmerge(change: &mut Change, pair: &Pair, reason: &str) -> Result<()> {
    let (desk, (retired, survivor)) = (change.desk, pair.retired_and_survivor());
    if desk.test(survivor)?.id != survivor {
        return Err(
            Error::refused("the surviving test has since been merged into another").hint("undo that merge first")
        );
    }
    for record in pair.moved_records.iter().filter_map(|id| desk.records.get(*id)) {
        change.put(Record { test_id: retired, ..record.clone() });
        if record.state.is_open() {
            move_owner(change, survivor, retired);
        }
    }
    if let Some(test) = desk.tests.get(&retired) {
        change.put_test(Test { merged_into: None, ..test.clone() });
    }
    save(change, &reopened(pair), EventKind::AliasReopened, reason);
    change.say("is two tests again, and the pair is back in the queue");
    Ok(())
}
