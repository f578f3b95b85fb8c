//! The classifier: one test's history in, a verdict and its evidence out. `docs/verdicts.md` gives the rules in words.

mod axis;
pub mod burst;
mod flakes;
mod lines;
mod outages;
mod red;
mod tally;
#[cfg(test)]
mod tests;
mod verdict;

pub use axis::Companionship;
use foldhash::HashMap;
pub use outages::Outages;

use self::flakes::Flakes;
use self::lines::Lines;
use super::history::Observation;
use super::ids::TestId;
use super::policy::{Signals, StoredPolicy};
use super::signal::{CLASSIFIER_VERSION, Signal, Verdict};
use super::{Span, Time};

/// When commits that are older than the look-back first ran, by branch and commit.
pub type OldCommits = HashMap<(String, String), Time>;

/// What every test of one repository is judged by.
pub struct Classifier<'a> {
    pub policy: &'a StoredPolicy,
    pub outages: &'a Outages,
    pub old_commits: &'a OldCommits,
    pub now: Time,
}

/// A verdict is about the window, but what a signature means is learnt from twice as long.
pub fn look_back(rules: &Signals) -> Span {
    Span(2 * rules.window().0)
}

/// The part of a history, oldest first, from a time on.
pub fn since(history: &[Observation], start: Time) -> &[Observation] {
    &history[history.partition_point(|seen| seen.run.at < start)..]
}

impl Classifier<'_> {
    /// `history` is oldest first, with its outages marked. None for a test with no failure in the window.
    /// Messages and the tests that it fails with are left for the caller, who can look them up.
    pub fn classify(&self, test_id: TestId, history: &[Observation]) -> Option<Signal> {
        let (policy, window_start) = (&self.policy.policy, self.now - self.policy.policy.window());
        let history = since(history, self.now - look_back(&policy.signals));
        let start = history.len() - since(history, window_start).len();
        let last_failure = history.iter().rposition(|seen| !seen.failures.is_empty()).filter(|last| *last >= start)?;

        let lines = Lines::new(history, self.old_commits);
        let flakes = Flakes::find(history, &lines, &policy.signals);
        let red = red::find(self, history, &lines, &flakes, window_start);
        let (verdict, why) = verdict::reach(history, start, &lines, &flakes, red.as_ref(), &policy.signals);

        let is_excused = red.is_none() && !history[start..].iter().any(Observation::has_own_failure);
        let recovery = (last_failure..history.len()).find(|index| is_excused && history[*index].is_clean());
        let window = start..recovery.map_or(history.len(), |index| index + 1);
        let mut signal = Signal {
            test_id,
            verdict,
            why,
            classifier_version: CLASSIFIER_VERSION.into(),
            policy_version: self.policy.version,
            window_start,
            window_end: recovery.map_or(self.now, |index| history[index].run.at),
            recheck_at: self.next_lapse(history, start, &flakes),
            red: red.map(|streak| streak.red),
            ..Signal::default()
        };
        tally::fill(&mut signal, history, window, &flakes);
        if matches!(verdict, Verdict::Flaky | Verdict::Watch) {
            signal.axis = axis::find(&history[start..], &flakes.flaked[start..]);
        }
        Some(signal)
    }

    /// When too few flakes will be left in the window, or else an eighth of its failures will have gone.
    fn next_lapse(&self, history: &[Observation], start: usize, flakes: &Flakes) -> Time {
        let policy = &self.policy.policy;
        let failed: Vec<_> = (start..history.len()).filter(|index| !history[*index].failures.is_empty()).collect();
        let flaked = failed.iter().rev().filter(|index| flakes.flaked[**index]);
        let needed = flaked.take(policy.signals.min_flakes as usize).last();
        let first_to_matter = failed.get(failed.len() / 8).into_iter().chain(needed).min();
        first_to_matter.map_or(self.now, |index| history[*index].run.at) + policy.window() + Span(1)
    }
}
