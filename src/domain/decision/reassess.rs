//! What fresh evidence does by itself: it opens and withdraws candidates, and moves records in and out of `exiting`.

use std::borrow::Cow;

use itertools::Itertools;

use super::Change;
use super::closing::{close_fixed, start_exit};
use super::ownership::reroute;
use super::proposal::{open_candidate, withdraw};
use crate::domain::event::EventKind;
use crate::domain::history::Observation;
use crate::domain::identity::Test;
use crate::domain::record::{Record, State};
use crate::domain::recovery::{self, Relapse};
use crate::domain::signal::{Signal, Verdict};
use crate::domain::{Result, Span};

/// The desk holds the test's new signal. `history` is oldest first, and reaches back to the record's `counting_since`.
pub fn reassess(change: &mut Change, test: &Test, history: &[Observation]) -> Result<()> {
    let signal = change.desk.signals.get(test.id);
    match change.desk.open_record(test.id) {
        None => signal.map_or(Ok(()), |signal| propose(change, test, signal)),
        Some(record) => {
            let moved = reroute(change, record, "the test moved")?;
            let record = moved.as_ref().unwrap_or(record);
            match record.state {
                State::Candidate => withdraw_if_unfounded(change, record, signal),
                _ => follow_recovery(change, record, history),
            }
        }
    }
}

fn propose(change: &mut Change, test: &Test, signal: &Signal) -> Result<()> {
    let judged =
        change.desk.records.of(test.id).filter(|record| !record.withdrawn).max_by_key(|record| record.closed_at);
    let fixed = judged.filter(|record| record.state == State::ClosedFixed);
    let closed_at = judged.and_then(|record| record.closed_at);
    // Other branches may lack the fix for a while.
    let observation = Span::days(change.desk.policy().quarantine.observation_days.into());
    let observed_until = fixed.and(closed_at).map(|closed| closed + observation);
    let is_new = signal.last_default_branch_flake_at > closed_at || signal.last_flake_at > observed_until.or(closed_at);
    let qualifies =
        if closed_at.is_some() { is_new && is_founded(signal, fixed.is_some()) } else { is_founded(signal, false) };
    if !qualifies {
        return Ok(());
    }
    let reason =
        if fixed.is_some() { format!("Flaked again after its fix. {}", signal.why) } else { signal.why.clone() };
    open_candidate(change, test, fixed, &reason, true)
}

/// One flake is enough to doubt a fix.
fn is_founded(signal: &Signal, after_a_fix: bool) -> bool {
    signal.verdict == Verdict::Flaky || (after_a_fix && signal.verdict == Verdict::Watch)
}

fn withdraw_if_unfounded(change: &mut Change, record: &Record, signal: Option<&Signal>) -> Result<()> {
    let after_a_fix = record.reopen_of_quarantine_id.is_some();
    if record.automatic && !signal.is_some_and(|signal| is_founded(signal, after_a_fix)) {
        let why = signal.map_or("No failure in the window", |signal| &signal.why);
        withdraw(change, record, &format!("The evidence no longer holds. {why}"))?;
    }
    Ok(())
}

fn follow_recovery(change: &mut Change, before: &Record, history: &[Observation]) -> Result<()> {
    let mut record = Cow::Borrowed(before);
    if let Some(relapse) = recovery::relapse(&record, history) {
        bounce(change, record.to_mut(), &relapse)?;
    }
    let tier_greens = change.desk.policy().exit_criteria(record.tier).min_green_runs;
    let progress = recovery::count(&record, history, tier_greens);
    if progress != record.progress {
        record.to_mut().progress = progress;
        change.put(Record::clone(&record));
    }
    if record.state.excuses() && record.progress.green_runs >= record.exit_criteria.min_green_runs {
        let reason = format!("{} clean runs", record.progress.green_runs);
        start_exit(change, record.to_mut(), &reason)?;
    }
    close_if_proven(change, &record)
}

fn bounce(change: &mut Change, record: &mut Record, relapse: &Relapse) -> Result<()> {
    (record.state, record.ack) = (State::Active, None);
    record.restart_count(relapse.at);
    let event = change.save(record, EventKind::Bounce, "It flaked again while exiting")?;
    event.with("attempts", relapse.attempts.iter().join(" ")).with("commit", &relapse.commit);
    Ok(())
}

/// Closes an exiting record that has met every criterion.
pub fn close_if_proven(change: &mut Change, record: &Record) -> Result<()> {
    if record.is_proven() {
        close_fixed(change, &mut record.clone(), "Every exit criterion holds")?;
    }
    Ok(())
}
