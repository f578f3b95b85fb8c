//! What explains a flake: a variant, a host, a shard, a time of day or another test.

use foldhash::HashSet;
use itertools::Itertools;

use crate::domain::history::{Observation, RunFacts};
use crate::domain::signal::{Axis, AxisKind};
use crate::domain::text::shorten;

/// An axis holds at least this share of the flakes.
const MOST: f64 = 0.75;
/// How likely so lopsided a split may be by luck. Variants are few and chosen, so a hint of one is worth showing.
const LUCK: f64 = 0.002;
const VARIANT_LUCK: f64 = 0.05;
const HOURS: u8 = 6;

/// Flakes and runs, on one side of a split and on the other.
struct Split {
    inside: (usize, usize),
    outside: (usize, usize),
}

impl Split {
    /// An upper bound on the chance that as many flakes fall inside if the split means nothing.
    fn luck(&self) -> f64 {
        let ((inside, runs_inside), (outside, runs_outside)) = (self.inside, self.outside);
        let share = runs_inside as f64 / (runs_inside + runs_outside) as f64;
        let ways: f64 = (1..=outside).map(|taken| ((inside + taken) as f64 / taken as f64).ln()).sum();
        let drawn: f64 = (0..inside)
            .map(|taken| (runs_inside - taken) as f64 / (runs_inside + runs_outside - taken) as f64)
            .map(f64::ln)
            .sum();
        if share < MOST { (ways + drawn).exp() } else { 1.0 }
    }

    fn axis(&self, kind: AxisKind, value: String, place: &str) -> Axis {
        let (Self { inside, outside }, place) = (self, shorten(place, 80));
        let lead = if outside.0 == 0 { "Only" } else { "Mostly" };
        let sentence =
            format!("{lead} {place} ({} of {}; {} of {} elsewhere)", inside.0, inside.1, outside.0, outside.1);
        Axis { kind, value, sentence }
    }
}

/// `flaked` says which of the window's executions flaked.
pub fn find(window: &[Observation], flaked: &[bool]) -> Option<Axis> {
    let flakes: Vec<&RunFacts> =
        window.iter().zip(flaked).filter(|(_, flaked)| **flaked).map(|(seen, _)| &*seen.run).collect();
    if flakes.len() < 2 {
        return None;
    }
    let split = |is_inside: &dyn Fn(&RunFacts) -> bool, allowed: f64| {
        let inside = flakes.iter().filter(|run| is_inside(run)).count();
        if (inside as f64) < MOST * flakes.len() as f64 {
            return None;
        }
        let ran = || window.iter().zip(flaked).filter(|(seen, flaked)| **flaked || seen.is_clean());
        let runs_inside = ran().filter(|(seen, _)| is_inside(&seen.run)).count();
        let split =
            Split { inside: (inside, runs_inside), outside: (flakes.len() - inside, ran().count() - runs_inside) };
        (split.luck() <= allowed).then_some(split)
    };
    let by = |kind: AxisKind, value_of: fn(&RunFacts) -> &str, lead: &str, allowed: f64| {
        // A value that most flakes share is their median.
        let known = flakes.iter().map(|run| value_of(run)).filter(|value| !value.is_empty());
        let value = known.sorted_unstable().nth((flakes.len() - 1) / 2)?;
        Some(split(&|run| value_of(run) == value, allowed)?.axis(kind, value.into(), &format!("{lead} {value}")))
    };
    let by_time = || {
        // Within a day or two, a flake that has only just begun would look like one of its hour.
        flakes.iter().map(|run| run.at.day()).dedup().nth(2)?;
        let is_within = |first: u8, hour: u8| (hour + 24 - first) % 24 < HOURS;
        let from = |first: u8| split(&|run| is_within(first, run.at.hour_of_day()), LUCK / 10.0);
        // Hours that hold every run, or none, set no flake apart.
        let hours = window.iter().map(|seen| seen.run.at.hour_of_day()).sorted_unstable().dedup().collect_vec();
        let divides = |first: &u8| !hours.iter().map(|hour| is_within(*first, *hour)).all_equal();
        let splits = (0..24).filter(divides).filter_map(|first| Some((first, from(first)?)));
        let (first, split) = splits.min_by(|one, other| one.1.luck().total_cmp(&other.1.luck()))?;
        let hours = format!("{first:02}:00 to {:02}:00 UTC", (first + HOURS) % 24);
        Some(split.axis(AxisKind::TimeOfDay, hours.clone(), &format!("from {hours}")))
    };
    by(AxisKind::Variant, |run| &run.variant, "on", VARIANT_LUCK)
        .or_else(|| by(AxisKind::Host, |run| &run.host, "on host", LUCK))
        .or_else(|| by(AxisKind::Shard, |run| &run.shard, "in shard", LUCK))
        .or_else(by_time)
}

/// The runs in which a test failed and those in which it did not, to be compared with another test's.
pub struct Companionship {
    /// Oldest first.
    pub failed: Vec<i64>,
    passed: Vec<i64>,
}

impl Companionship {
    /// Fewer failures together could be chance.
    pub const FEWEST: usize = 3;

    pub fn of(window: &[Observation]) -> Self {
        let runs = |keep: fn(&Observation) -> bool| {
            window.iter().filter(|seen| keep(seen)).map(|seen| seen.run.key).dedup().collect()
        };
        Self { failed: runs(Observation::has_own_failure), passed: runs(Observation::is_clean) }
    }

    /// Whether there are runs enough for even a perfect companion among so many rivals to be more than luck.
    pub fn can_tell(&self, rivals: usize) -> bool {
        let best = Split { inside: (self.failed.len(), self.failed.len()), outside: (0, self.passed.len()) };
        self.failed.len() >= Self::FEWEST && best.luck() * rivals as f64 <= LUCK
    }

    /// How often another test, which failed in these runs, failed with this one; none unless they go together.
    /// The more `rivals` fail in the same runs, the more it takes to single one out.
    pub fn together(&self, other: &HashSet<i64>, rivals: usize) -> Option<usize> {
        let most_apart = self.failed.len() * 2 / 5;
        let apart = self.failed.iter().filter(|run| !other.contains(*run)).take(most_apart + 1).count();
        let with = Some(self.failed.len() - apart).filter(|with| apart <= most_apart && *with >= Self::FEWEST)?;
        let without = self.passed.iter().filter(|run| other.contains(*run)).take(with).count();
        let split = Split { inside: (with, with + without), outside: (apart, self.passed.len() - without) };
        (without < with && split.luck() * rivals as f64 <= LUCK).then_some(with)
    }

    pub fn axis(&self, name: String, together: usize, others: usize) -> Axis {
        let others = if others == 0 { String::new() } else { format!(", and with {others} more") };
        let sentence =
            format!("Fails with {} ({together} of {} failures){others}", shorten(&name, 80), self.failed.len());
        Axis { kind: AxisKind::OtherTest, value: name, sentence }
    }
}
