//! The numbers and samples that a signal shows beside its verdict.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::flakes::Flakes;
use crate::domain::Span;
use crate::domain::history::{FailedAttempt, Observation};
use crate::domain::signal::{FailureGroup, Mark, Signal, Verdict, rounded};
use crate::domain::signature::Signature;

const RECENT_MARKS: usize = 60;
const SAMPLES: usize = 5;
const MOST_GROUPS: usize = 40;
/// Standard deviations in a 95% interval.
const Z: f64 = 1.96;

/// Fills in all that is counted over the window, which is a part of the history.
pub fn fill(signal: &mut Signal, history: &[Observation], window: Range<usize>, flakes: &Flakes) {
    let seen = &history[window.clone()];
    count_attempts(signal, seen);
    signal.failures = groups(seen, flakes);
    signal.recent =
        seen[seen.len().saturating_sub(RECENT_MARKS)..].iter().map(|seen| mark(seen) as u8 as char).collect();
    signal.pace = pace(seen);

    // A regression in a flaky test would inflate the rate, and so shrink the proof that a fix needs.
    let is_counted = |index: &usize| signal.verdict != Verdict::Flaky || !flakes.regressed[*index];
    let counted: Vec<&Observation> = window.clone().filter(is_counted).map(|index| &history[index]).collect();
    let ran = counted.iter().filter(|seen| seen.is_clean() || seen.has_own_failure()).count();
    let failed: Vec<&Observation> = counted.into_iter().filter(|seen| seen.has_own_failure()).collect();
    let flaked: Vec<&Observation> = window.filter(|index| flakes.flaked[*index]).map(|index| &history[index]).collect();
    let share = |part: usize| rounded(part as f64 / ran.max(1) as f64);
    (signal.failure_rate, signal.flake_score) = (share(failed.len()), share(flaked.len()));
    signal.failure_rate_interval = wilson(failed.len(), ran);
    let lost = failed.iter().flat_map(|seen| seen.own_failures()).map(|failure| i64::from(failure.duration_ms)).sum();
    signal.minutes_lost = rounded(Span(lost).as_minutes());
    let blocked = failed.iter().filter(|seen| seen.ended_red).map(|seen| &seen.run.job_run_id);
    signal.jobs_blocked = blocked.collect::<HashSet<_>>().len() as u32;

    let variants = flaked.iter().map(|seen| &seen.run.variant).filter(|variant| !variant.is_empty());
    signal.variants = variants.sorted().dedup().cloned().collect();
    signal.last_flake_at = flaked.last().map(|seen| seen.run.at);
    signal.last_default_branch_flake_at =
        flaked.iter().rfind(|seen| seen.run.is_on_default_branch()).map(|seen| seen.run.at);
    let grounds = match signal.verdict {
        Verdict::Flaky | Verdict::Watch if !flaked.is_empty() => flaked,
        _ if !failed.is_empty() => failed,
        _ => seen.iter().filter(|seen| !seen.failures.is_empty()).collect(),
    };
    let latest_first = grounds.iter().rev().flat_map(|seen| seen.failures.iter().rev());
    signal.sample_attempts = latest_first.map(|failure| failure.id).take(SAMPLES).collect();
    [signal.first_failure_commit, signal.last_failure_commit] =
        [grounds.first(), grounds.last()].map(|seen| seen.map(|seen| seen.run.commit.clone()).unwrap_or_default());
}

fn count_attempts(signal: &mut Signal, window: &[Observation]) {
    let (first_day, last_day) = (signal.window_start.day(), signal.window_end.day());
    signal.daily = vec![(0, 0); (last_day - first_day + 1).max(1) as usize];
    let mut was_red = HashMap::default();
    for seen in window.iter().filter(|seen| seen.has_result()) {
        signal.pass_count += seen.passes;
        signal.fail_count += seen.failures.len() as u32;
        let is_mixed = seen.passes > 0 && !seen.failures.is_empty();
        let began_red = seen.ended_red != is_mixed;
        let turned = was_red.insert(seen.run.place(), seen.ended_red).is_some_and(|red| red != began_red);
        signal.flip_count += u32::from(turned) + u32::from(is_mixed);
        let day = &mut signal.daily[(seen.run.at.day().min(last_day) - first_day).max(0) as usize];
        day.0 += u32::from(seen.has_own_failure());
        day.1 += u32::from(seen.has_own_failure() || seen.is_clean());
    }
}

fn mark(seen: &Observation) -> Mark {
    match (seen.has_own_failure(), seen.ended_red) {
        (true, true) => Mark::Failed,
        (true, false) => Mark::Recovered,
        _ if !seen.failures.is_empty() => Mark::Outage,
        _ if seen.passes > 0 => Mark::Passed,
        _ => Mark::NotRun,
    }
}

fn groups(window: &[Observation], flakes: &Flakes) -> Vec<FailureGroup> {
    let mut met: HashMap<&Signature, (u32, bool, &Observation, &FailedAttempt)> = HashMap::default();
    for (seen, failure) in window.iter().flat_map(|seen| seen.failures.iter().map(move |failure| (seen, failure))) {
        for (index, signature) in failure.signatures.iter().enumerate() {
            if !failure.signatures[..index].contains(signature) && signature.is_blank() != seen.has_message() {
                let group = met.entry(signature).or_insert((0, true, seen, failure));
                *group = (group.0 + 1, group.1 && failure.incident, seen, failure);
            }
        }
    }
    let groups = met.into_iter().map(|(signature, (count, incident, seen, failure))| FailureGroup {
        signature: signature.clone(),
        count,
        flaky: !incident && flakes.signatures.contains(signature),
        incident,
        message: String::new(),
        last_at: failure.at,
        branch: seen.run.branch.clone(),
        commit: seen.run.commit.clone(),
        job_url: Some(seen.run.url.clone()).filter(|url| !url.is_empty()),
    });
    let mut groups: Vec<_> = groups.sorted_by(|one, other| one.signature.cmp(&other.signature)).collect();
    groups.sort_by_key(|group| (group.incident, group.count == 1, Reverse(group.last_at)));
    groups.truncate(MOST_GROUPS);
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

fn pace(window: &[Observation]) -> f64 {
    let (Some(first), Some(last)) = (window.first(), window.last()) else { return 0.0 };
    let default = window.iter().filter(|seen| seen.run.is_on_default_branch() && seen.has_result());
    let mut commits = HashSet::with_capacity_and_hasher(window.len(), Default::default());
    commits.extend(default.map(|seen| seen.run.revision()));
    rounded(commits.len() as f64 / (last.run.at - first.run.at).as_days().max(1.0))
}

/// The Wilson score interval, which stays honest for few runs and for rates near 0.
fn wilson(failed: usize, ran: usize) -> (f64, f64) {
    if ran == 0 {
        return (0.0, 1.0);
    }
    let (failed, ran) = (failed as f64, ran as f64);
    let (centre, spread) = (failed + Z * Z / 2.0, Z * (failed * (ran - failed) / ran + Z * Z / 4.0).sqrt());
    let bound = |value: f64| rounded((value / (ran + Z * Z)).clamp(0.0, 1.0));
    (bound(centre - spread), bound(centre + spread))
}
