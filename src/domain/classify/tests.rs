//! Histories written in a few letters, and what the classifier makes of them.

use std::sync::Arc;

use proptest::prelude::*;

use super::burst::{self, Burst, Casualty};
use super::*;
use crate::domain::history::{FailedAttempt, RunFacts};
use crate::domain::identity::TestKey;
use crate::domain::ids::AttemptId;
use crate::domain::incident::Incident;
use crate::domain::policy::Policy;
use crate::domain::report::Origin;
use crate::domain::signal::Verdict::{Broken, Flaky, Stable, Watch};
use crate::domain::signal::{AxisKind, RedKind};
use crate::domain::signature::Signature;

const NOW: Time = Time(Span::days(100).0);

fn signature(letter: char) -> Arc<Signature> {
    Arc::new(Signature(if letter == '?' { String::new() } else { format!("Error {letter}") }))
}

/// A word is one job run, an hour after the last, on a new commit of main. Its letters are attempts: `p` passes,
/// `?` fails with no message, and any other fails with that error. After it, `@x` names a branch, `#x` a commit,
/// `/x` a variant, `^x` a host and `&x` a job run, and `*n` repeats it all.
fn history(story: &str) -> Vec<Observation> {
    let repeated = story.split_whitespace().flat_map(|word| {
        let (word, times) = word.split_once('*').unwrap_or((word, "1"));
        std::iter::repeat_n(word, times.parse().unwrap())
    });
    let words: Vec<&str> = repeated.collect();
    let observations = words.iter().zip(0..).map(|(word, key)| {
        let until_mark = |text: &str| text.split(['@', '#', '/', '^', '&']).next().unwrap().to_owned();
        let given = |mark| word.split_once(mark).map(|(_, rest)| until_mark(rest));
        let (attempts, at) = (until_mark(word), NOW - Span::hours(words.len() as i64 - key));
        let branch = given('@').unwrap_or("main".into());
        let run = RunFacts {
            key,
            at,
            job_run_id: given('&').unwrap_or(key.to_string()),
            job_name: "unit".into(),
            variant: given('/').unwrap_or_default(),
            shard: String::new(),
            host: given('^').unwrap_or_default(),
            branch_class: Policy::default().branch_class(&branch, false),
            branch,
            commit: given('#').unwrap_or(key.to_string()),
            url: String::new(),
            origin: Origin::Live,
        };
        let failures = attempts.chars().filter(|letter| *letter != 'p').map(|letter| FailedAttempt {
            id: AttemptId::default(),
            at,
            duration_ms: 30_000,
            signatures: [signature(letter)].into(),
            incident: false,
        });
        let passes = attempts.matches('p').count() as u32;
        Observation {
            run: Arc::new(run),
            passes,
            failures: failures.collect(),
            ended_red: passes == 0,
            cancelled: false,
        }
    });
    observations.collect()
}

fn judge(mut history: Vec<Observation>, outages: &Outages) -> Option<Signal> {
    outages.mark(&mut history);
    let (policy, old_commits) = Default::default();
    Classifier { policy: &policy, outages, old_commits: &old_commits, now: NOW }.classify(TestId::default(), &history)
}

fn signal(story: &str) -> Signal {
    judge(history(story), &Outages::default()).unwrap()
}

#[track_caller]
fn verdicts(cases: &[(&str, Verdict)]) {
    for (story, verdict) in cases {
        let signal = signal(story);
        assert_eq!(signal.verdict, *verdict, "{story}: {}", signal.why);
    }
}

/// A burst of the error `o` in each of these job runs.
fn outage(history: &[Observation], runs: std::ops::Range<usize>) -> Outages {
    let bursts = history[runs].iter().map(|seen| {
        let RunFacts { job_run_id, at, host, .. } = (*seen.run).clone();
        Burst { job_run_id, at, host, signature: Some((*signature('o')).clone()), ..Burst::default() }
    });
    Outages::new(&bursts.collect::<Vec<_>>(), &[])
}

#[test]
fn a_flake_needs_a_pass_and_a_failure_on_the_same_code_in_the_same_place() {
    verdicts(&[
        ("ap p ap", Flaky),
        ("ap p bp", Flaky),
        ("?p ?p", Flaky),
        ("p aap p", Flaky),
        ("a#1 p#1 a#2 p#2", Flaky),
        ("p ap p", Watch),
        ("ap p*170 ap", Watch),
        ("a#1/webkit@x p#1/firefox@x a#2/webkit@y p#2/firefox@y", Stable),
    ]);
    assert_eq!(judge(history("ap ap p*170"), &Outages::default()), None);
}

#[test]
fn a_flake_that_may_belong_to_one_pull_request_is_only_watched() {
    verdicts(&[("aap@x", Watch), ("p ap@x ap@x", Watch), ("p aap@x", Flaky), ("ap@x ap@y", Flaky)]);
}

#[test]
fn a_hunt_on_one_branch_is_enough_and_is_never_the_default_branch() {
    let hunted = |story| {
        let mut history = history(story);
        history.iter_mut().for_each(|seen| Arc::make_mut(&mut seen.run).origin = Origin::Hunt);
        judge(history, &Outages::default()).unwrap()
    };
    assert_eq!(hunted("p#1@x*5 a#1@x p#1@x a#1@x").verdict, Flaky);
    let on_main = hunted("a#1*3 a#2*3");
    assert_eq!((on_main.verdict, on_main.red, on_main.pace), (Stable, None, 0.0));
}

#[test]
fn matrix_legs_are_no_retries_of_each_other() {
    verdicts(&[
        ("a#1&x p#1&x a#2&y p#2&y", Broken),
        // The failing leg of the third commit has yet to report.
        ("a#1&x p#1&x a#2&y p#2&y p#3&z", Broken),
        ("a#1&x p#1&x a#2&y p#2&y p#3&z p#3&z", Stable),
        ("ap#1&x p#1&x ap#2&y p#2&y", Flaky),
    ]);
}

#[test]
fn repeats_inside_one_report_show_a_flake() {
    let mut history = history("a p a p");
    let report = history[0].run.clone();
    history.iter_mut().for_each(|seen| seen.run = report.clone());
    let signal = judge(history, &Outages::default()).unwrap();
    assert_eq!((signal.verdict, signal.red), (Flaky, None));
}

#[test]
fn a_test_that_stays_red_is_broken_even_if_it_was_flaky() {
    verdicts(&[
        ("p bbb", Watch),
        ("p bbb bbb", Broken),
        ("ap ap p bbb bbb", Broken),
        ("ap p ap p aaa*3", Flaky),
        ("ap p ap p aaa*10", Broken),
        ("ap ap p*100 aaa*3", Broken),
        ("?p ?p p ??b ??b", Broken),
        ("ap/x ap/x b/y#8 p/x#8 b/y#9 p/x#9", Broken),
        // Running an old commit again clears nothing.
        ("p#z b b p#z", Broken),
        // Something outside the code has changed under one commit.
        ("p*60 p#z b#z b#z", Broken),
    ]);
    assert_eq!(signal("ap ap p aaa").red.unwrap().kind, RedKind::Flake);
}

#[test]
fn a_test_that_flakes_in_most_runs_is_flaky() {
    verdicts(&[("aap*20", Flaky), (&"aaa aaa aaa aap aaa ".repeat(10), Flaky)]);
}

#[test]
fn regressions_and_what_branches_inherit_of_them_are_no_flakes() {
    verdicts(&[
        ("p aaa aaa p aaa aaa p aaa aaa p", Stable),
        ("p a*5 p a*5 p a*5 p", Stable),
        ("p a@x p@x a@y p@y a@z p@z", Stable),
        ("p a a p a@x p@x a@y p@y a@z", Stable),
        ("p a a@x p a@y a@z p", Watch),
        ("a#1/x a#1/y a#1/z p#2/x p#2/y p#2/z", Stable),
    ]);
}

#[test]
fn without_retries_failures_that_come_and_go_are_flakes() {
    verdicts(&[
        ("p a p a p", Watch),
        ("p a p b p c p", Watch),
        ("p a p a a p a p", Flaky),
        ("p a p a@x p@x p a@y", Flaky),
        ("p a a@w p p*30 a@v p@v a@x p@x a@y p@y a@z", Flaky),
        ("p a p b p c p d p e p f p", Flaky),
        ("a#1 p#1 p*170 a p a@x", Flaky),
    ]);
}

#[test]
fn an_outage_is_no_evidence_even_at_its_edges() {
    let hit = history("p oop^x ?op^x oop^x p*3");
    let signal = judge(hit.clone(), &outage(&hit, 1..3)).unwrap();
    assert_eq!((signal.verdict, signal.failure_rate, signal.recent.as_str()), (Stable, 0.0, ".!!!."));
    assert!(signal.is_settled());

    let elsewhere = history("p oop^x oop^y");
    assert_eq!(judge(elsewhere.clone(), &outage(&elsewhere, 1..2)).unwrap().verdict, Flaky);
}

#[test]
fn an_outage_that_does_not_end_is_a_regression_unless_it_was_declared() {
    let kind = |story, outages: &dyn Fn(&[Observation]) -> Outages| {
        judge(history(story), &outages(&history(story))).unwrap().red.unwrap().kind
    };
    let found = |history: &[Observation]| outage(history, 1..history.len());
    let declared = Incident { until: NOW, declared_by: Some("ana".into()), ..Incident::default() };
    assert_eq!(kind("p o o", &found), RedKind::Outage);
    assert_eq!(kind("p o*6", &found), RedKind::Regression);
    assert_eq!(kind("p o*6", &|_| Outages::new([], std::slice::from_ref(&declared))), RedKind::Outage);
}

#[test]
fn a_burst_takes_five_tests_with_one_error_or_a_share_of_the_job() {
    let bursts = |errors: &str, executions| {
        let casualty =
            |(key, letter)| Casualty { test: TestKey(key), passed_too: false, signatures: vec![signature(letter)] };
        let casualties: Vec<_> = (0..).zip(errors.chars()).map(casualty).collect();
        let crowds = burst::find(&casualties, executions, &Policy::default().signals);
        crowds.iter().map(|crowd| (crowd.tests.len(), crowd.may_be_cluster)).collect::<Vec<_>>()
    };
    assert_eq!(bursts("aaaabbbb", 100), []);
    assert_eq!(bursts("aaaaab", 100), [(5, true)]);
    assert_eq!(bursts("aaaaab", 10), [(5, false)]);
    assert_eq!(bursts("??????", 100), []);
    assert_eq!(bursts("????????", 100), [(8, true)]);
    assert_eq!(bursts("abcdefghijklmno", 50), [(15, false)]);
}

#[test]
fn one_long_outage_is_one_occasion() {
    let recurs = |story| burst::recurs(&history(story), &signature('a'));
    assert!(recurs("ap p ap p ap"));
    assert!(recurs("ap*50"));
    assert!(!recurs("p ap*8 p"));
    assert!(!recurs("ap p ap p bp"));
}

#[test]
fn the_figures_leave_a_flaky_tests_regressions_out() {
    let signal = signal("p*36 ap bbb*5 p aap p");
    assert_eq!((signal.pass_count, signal.fail_count, signal.flip_count), (40, 18, 6));
    assert_eq!((signal.failure_rate, signal.minutes_lost, signal.jobs_blocked), (0.05, 1.5, 0));
    assert_eq!(signal.failure_rate_interval, (0.01382, 0.165042));
    assert_eq!(
        signal.failures.iter().map(|group| (group.count, group.flaky)).collect::<Vec<_>>(),
        [(15, false), (3, true)]
    );
}

#[test]
fn an_axis_is_named_only_where_luck_would_not_do_it() {
    let axis = |story: &str| signal(story).axis.map(|axis| (axis.kind, axis.sentence));
    let webkit = (AxisKind::Variant, "Only on webkit (5 of 10; 0 of 20 elsewhere)".into());
    assert_eq!(axis(&"ap/webkit p/webkit p/firefox*4 ".repeat(5)), Some(webkit));
    assert_eq!(axis(&"ap^x p^y*7 ".repeat(5)).unwrap().0, AxisKind::Host);
    assert_eq!(axis(&"ap ap p*22 ".repeat(5)).unwrap().0, AxisKind::TimeOfDay);
    assert_eq!(axis("ap^x p^y ap^x p^y"), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn any_history_gives_figures_that_agree(
        words in prop::collection::vec("([ab?o]{0,2}p?)(@[xy])?(#[1-4])?(/[vw])?(&[jk])?", 1..40),
    ) {
        let history = history(&words.join(" "));
        let Some(signal) = judge(history.clone(), &outage(&history, 0..history.len() / 2)) else { return Ok(()) };
        let (low, high) = signal.failure_rate_interval;
        prop_assert!(0.0 <= low && low <= signal.failure_rate && signal.failure_rate <= high && high <= 1.0);
        prop_assert!(signal.flake_score <= signal.failure_rate && signal.recheck_at > NOW);
        prop_assert_eq!(signal.verdict == Broken, signal.red.as_ref().is_some_and(|red| red.kind == RedKind::Regression));
        prop_assert!(signal.verdict != Flaky || history.iter().any(|seen| seen.passes > 0));
    }
}
