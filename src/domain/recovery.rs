//! Proof that a flake is gone: how many clean runs it takes, which runs count, and what a relapse is.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::history::Observation;
use super::ids::AttemptId;
use super::policy::BranchClass;
use super::record::{BranchScope, Progress, Record};
use super::report::Origin;
use super::signal::rounded;
use super::{Span, Time};

const MAX_GREEN_RUNS: f64 = 300.0;
/// The chance that an unfixed flake passes the proof by luck.
const LUCK: f64 = 0.05;
const PACE_DAYS: i64 = 7;

pub fn greens_needed(tier_greens: u32, failure_rate: f64) -> u32 {
    if failure_rate <= 0.0 || failure_rate >= 1.0 {
        return tier_greens;
    }
    tier_greens.max((LUCK.ln() / (1.0 - failure_rate).ln()).ceil().min(MAX_GREEN_RUNS) as u32)
}

fn is_counted(record: &Record, seen: &Observation) -> bool {
    let (criteria, run) = (&record.exit_criteria, &seen.run);
    let on_branch = match run.branch_class {
        BranchClass::Default => true,
        BranchClass::Release => criteria.count_branch_scope == BranchScope::MainAndRelease,
        BranchClass::MergeQueue | BranchClass::Other => false,
    };
    on_branch
        && run.origin != Origin::Hunt
        && (criteria.count_job_names.is_empty() || criteria.count_job_names.contains(&run.job_name))
}

/// Counts the streak since the record's `counting_since`, from a history that is oldest first.
/// Greens beyond `tier_greens` may be `hunt` repeats of the fixed code.
pub fn count(record: &Record, history: &[Observation], tier_greens: u32) -> Progress {
    let criteria = &record.exit_criteria;
    let mut streak = Streak::new(record, history, tier_greens);
    let (mut ran, mut failed, mut non_evaluable_runs) = (0, 0, 0);
    let has_fix = record.fix.as_ref().is_some_and(|fix| fix.commit.is_some());
    for seen in history.iter().filter(|seen| seen.run.at > record.counting_since) {
        let is_hunt = seen.run.origin == Origin::Hunt;
        if !(is_counted(record, seen) || (is_hunt && has_fix)) {
            continue;
        }
        let skipped = seen.passes == 0 && seen.failures.is_empty() && !seen.cancelled;
        if seen.own_failures().next().is_some() {
            (ran, failed) = (ran + 1, failed + 1);
            streak.fail(seen);
        } else if seen.is_clean() || (skipped && !criteria.ignore_skipped_as_green) {
            ran += 1;
            streak.pass(seen, is_hunt);
        } else {
            non_evaluable_runs += 1;
        }
    }
    let last_result = history.iter().rfind(|seen| seen.has_result()).map(|seen| seen.run.at);
    Progress {
        green_runs: streak.greens(),
        flips: streak.flips,
        non_evaluable_runs,
        verified: streak.verified,
        pace: rounded(pace(record, history)),
        failure_rate_after: (ran > 0).then(|| rounded(f64::from(failed) / f64::from(ran))),
        last_run_at: last_result.or(record.progress.last_run_at).or(history.first().map(|skip| skip.run.at)),
    }
}

struct Streak<'a> {
    record: &'a Record,
    /// The variants that flaked and still run. A green needs them all.
    variants: Vec<&'a str>,
    /// Commits on which it failed since counting began; none of their passes is a green.
    tainted: HashSet<&'a str>,
    passed: HashMap<&'a str, HashSet<&'a str>>,
    counted: HashSet<&'a str>,
    ci_greens: u32,
    hunt_greens: u32,
    most_hunt_greens: u32,
    flips: u32,
    verified: bool,
}

impl<'a> Streak<'a> {
    fn new(record: &'a Record, history: &'a [Observation], tier_greens: u32) -> Self {
        let since = || history.iter().filter(|seen| seen.run.at > record.counting_since);
        let flaked = record.entry_evidence.iter().flat_map(|entry| &entry.variants).map(String::as_str);
        let lately = history.last().map(|last| last.run.at - Span::days(PACE_DAYS)).unwrap_or_default();
        let still_runs =
            |variant: &&str| history.iter().any(|seen| seen.run.variant == *variant && seen.run.at > lately);
        let failing = since().filter(|seen| is_counted(record, seen) && seen.own_failures().next().is_some());
        Self {
            record,
            variants: flaked.filter(|variant| !variant.is_empty()).filter(still_runs).collect(),
            tainted: failing.map(|seen| seen.run.commit.as_str()).collect(),
            passed: HashMap::default(),
            counted: HashSet::default(),
            ci_greens: 0,
            hunt_greens: 0,
            most_hunt_greens: record.exit_criteria.min_green_runs.saturating_sub(tier_greens),
            flips: 0,
            verified: false,
        }
    }

    fn greens(&self) -> u32 {
        self.ci_greens + self.hunt_greens.min(self.most_hunt_greens)
    }

    fn fail(&mut self, seen: &Observation) {
        self.flips += 1;
        self.verified = false;
        // A failure that no retry mended is more than a flip.
        if seen.ended_red || self.flips > self.record.exit_criteria.max_allowed_flips {
            (self.ci_greens, self.hunt_greens, self.flips) = (0, 0, 0);
        }
    }

    fn pass(&mut self, seen: &'a Observation, is_hunt: bool) {
        let (run, criteria) = (&seen.run, &self.record.exit_criteria);
        if is_hunt {
            self.hunt_greens += u32::from(self.variants.is_empty() || self.variants.contains(&run.variant.as_str()));
            return;
        }
        let unit = if criteria.require_distinct_commits { &run.commit } else { &run.job_run_id };
        let passed = self.passed.entry(&run.commit).or_default();
        passed.insert(&run.variant);
        let is_whole = self.variants.iter().all(|variant| passed.contains(variant));
        if is_whole && !self.tainted.contains(run.commit.as_str()) && self.counted.insert(unit) {
            self.verified |= self.greens() >= criteria.min_green_runs && run.branch_class == BranchClass::Default;
            self.ci_greens += 1;
        }
    }
}

/// Countable commits a day, over the last week in which it ran.
fn pace(record: &Record, history: &[Observation]) -> f64 {
    let (Some(first), Some(last)) = (history.first(), history.last()) else { return 0.0 };
    let days = (last.run.at - first.run.at).as_days().clamp(1.0, PACE_DAYS as f64);
    let recent =
        history.iter().filter(|seen| last.run.at - seen.run.at <= Span::days(PACE_DAYS) && is_counted(record, seen));
    recent.map(|seen| seen.run.commit.as_str()).collect::<HashSet<_>>().len() as f64 / days
}

#[derive(Clone, Debug, PartialEq)]
pub struct Relapse {
    pub at: Time,
    pub commit: String,
    /// The failed attempts that show it, then earlier ones of the same flake.
    pub attempts: Vec<AttemptId>,
}

/// The latest flake since the record began to exit. A failure that never passed again may be a regression, which
/// must keep blocking, so it is no relapse.
pub fn relapse(record: &Record, history: &[Observation]) -> Option<Relapse> {
    let since = record.exiting_since?;
    let counted: Vec<_> = history.iter().filter(|seen| is_counted(record, seen)).collect();
    let (_, flake) = counted.iter().enumerate().rfind(|&(index, seen)| {
        let alike =
            |other: &&&Observation| other.run.variant == seen.run.variant && other.run.job_name == seen.run.job_name;
        let later =
            || counted[index + 1..].iter().filter(alike).filter(|other| other.run.job_run_id != seen.run.job_run_id);
        let excused =
            || seen.own_failures().flat_map(|failure| &failure.signatures).all(|own| record.scope.covers(own));
        let mended = || {
            later().any(|other| other.run.commit == seen.run.commit && other.passes > 0)
                || (excused() && later().next().is_some_and(|next| next.is_clean()))
        };
        seen.run.at > since && seen.own_failures().next().is_some() && (!seen.ended_red || mended())
    })?;
    let earlier = history.iter().rev().filter(|seen| seen.run.at < flake.run.at);
    let failures = [*flake].into_iter().chain(earlier).flat_map(Observation::own_failures).map(|failure| failure.id);
    let at_entry = record.entry_evidence.iter().flat_map(|entry| entry.attempts.iter().copied());
    let attempts = failures.chain(at_entry).unique().take(5).collect();
    Some(Relapse { at: flake.run.at, commit: flake.run.commit.clone(), attempts })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proof_is_sized_to_the_flake() {
        assert_eq!([0.5, 0.1, 0.01, 0.001, 0.0, 1.0].map(|rate| greens_needed(20, rate)), [20, 29, 299, 300, 20, 20]);
    }
}
