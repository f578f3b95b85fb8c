//! Verdicts, incidents and history, through real ingests and decisions.

use std::ops::RangeInclusive;

use flakedesk::clock::new_decision_id;
use flakedesk::domain::actor::Actor;
use flakedesk::domain::decision::{ApplyPolicy, Decision, DeclareIncident};
use flakedesk::domain::ids::{ReportId, digest};
use flakedesk::domain::incident::Incident;
use flakedesk::domain::record::Record;
use flakedesk::domain::report::{Attempt, Execution, Failure, JobRun, Report, Run, Status};
use flakedesk::domain::signal::{Signal, Verdict};
use flakedesk::domain::{Span, Time};
use flakedesk::warehouse::Warehouse;
use flakedesk::warehouse::mirror::entities;
use flakedesk::warehouse::sweep::Sweep;
use itertools::Itertools;
use serde_json::Value;

use crate::machine::{Machine, REPO};
use crate::story::{CART, Case, STEADY};

const NOW: Time = Time(Span::days(20_000).0);

/// A warehouse in this process, with its clock stopped.
struct Lab {
    warehouse: Warehouse,
    _folder: tempfile::TempDir,
}

impl Lab {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let warehouse = Warehouse::open_file(&folder.path().join("warehouse.db")).unwrap();
        warehouse.set_clock(Some(NOW));
        Self { warehouse, _folder: folder }
    }

    fn ingest(&self, runs: &[Run]) {
        self.warehouse.ingest(&Actor::self_declared("ci"), runs.iter().cloned().map(Ok)).unwrap();
    }

    fn set_thresholds<'a>(&self, keys: impl Iterator<Item = (&'a str, u32)>) {
        let text = format!("[signals]\n{}", keys.map(|(key, value)| format!("{key} = {value}")).join("\n"));
        let action = ApplyPolicy { text, reason: "to compare".into() }.into();
        let decision = Decision { id: new_decision_id(), seen: None, action };
        self.warehouse.call(&Actor::self_declared("ana"), decision).unwrap();
    }

    fn signals(&self) -> Vec<Signal> {
        let signals = self.warehouse.read(entities::all::<Signal>).unwrap();
        signals.into_iter().sorted_by_key(|signal| signal.test_id).collect()
    }

    fn incidents(&self) -> Vec<Incident> {
        let incidents = self.warehouse.read(entities::all::<Incident>).unwrap();
        incidents.into_iter().sorted_by_key(|incident| incident.id).collect()
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.signals().iter().filter(|signal| signal.verdict == verdict).count()
    }
}

/// A job run of 40 tests on a commit of main. `failing` gives a test's error, and its attempts as letters.
fn run(hours_ago: i64, mut failing: impl FnMut(usize) -> Option<(&'static str, &'static str)>) -> Run {
    let executions = (0..40).map(|test| {
        let (error, letters) = failing(test).unwrap_or(("", "p"));
        let attempts = letters.chars().map(|letter| {
            let failure =
                (letter == 'f').then(|| Box::new(Failure { errors: vec![error.into()], ..Failure::default() }));
            Attempt {
                status: if letter == 'f' { Status::Failed } else { Status::Passed },
                failure,
                ..Attempt::default()
            }
        });
        let (suite, title) = (["shop".to_owned()].into(), format!("case {test}"));
        Execution { suite, title, attempts: attempts.collect(), ..Execution::default() }
    });
    let id = hours_ago.to_be_bytes();
    let job = JobRun {
        repo: "acme/shop".into(),
        job_run_id: hours_ago.to_string(),
        branch: "main".into(),
        commit: hex::encode(digest(&[&id])),
        at: Some(NOW - Span::hours(hours_ago)),
        ..JobRun::default()
    };
    Run { job, report: Report { id: ReportId::derived(&[&id]), executions: executions.collect(), ..Report::default() } }
}

/// Flakes, a cluster, regressions and outages, on re-run commits, two branches and two hosts.
fn eventful_days(random: &mut fastrand::Rng) -> Vec<Run> {
    let runs = (1..=30).map(|step| {
        let (outage, cluster) = (random.usize(..120), random.u8(..5) == 0);
        let mut run = run(step * if step < 20 { 1 } else { 7 }, |test| {
            let letters = random.choice(["f", "fp", "ffp"]).unwrap();
            match test {
                _ if outage < 25 && test >= 39 - outage => Some(("Error: no database", letters)),
                0 if step < 4 => Some(("TypeError: no cart", "ff")),
                0..5 => (random.u8(..6) == 0).then_some(("Error: too slow", letters)),
                5..12 => (cluster && random.u8(..8) > 0).then_some(("Error: port in use", letters)),
                _ => None,
            }
        });
        run.job.commit = hex::encode(digest(&[&(step - random.i64(0..2)).to_be_bytes()]));
        run.job.branch = random.choice(["main", "main", "feature"]).unwrap().into();
        run.job.host = random.choice(["left", "right"]).unwrap().into();
        run
    });
    runs.collect()
}

#[test]
fn signals_do_not_depend_on_the_order_of_arrival() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut runs, at_once, piecemeal) = (eventful_days(&mut random), Lab::new(), Lab::new());
        at_once.ingest(&runs);
        random.shuffle(&mut runs);
        runs.chunks(1 + seed as usize % 2).for_each(|runs| piecemeal.ingest(runs));
        assert!(at_once.count(Verdict::Flaky) > 0 && !at_once.incidents().is_empty());
        for (expected, signal) in at_once.signals().into_iter().zip_eq(piecemeal.signals()) {
            assert_eq!(signal, expected, "seed {seed}");
        }
        assert_eq!(piecemeal.incidents(), at_once.incidents(), "seed {seed}");
    }
}

#[test]
fn new_thresholds_give_the_signals_and_candidates_that_they_would_have_given_all_along() {
    const KEYS: [(&str, RangeInclusive<u32>); 5] = [
        ("window_days", 1..=10),
        ("min_flakes", 1..=9),
        ("min_episodes", 2..=4),
        ("broken_commits", 1..=4),
        ("incident_min_tests", 3..=9),
    ];
    let judged = |runs: &[Run], before: [u32; 5], later: &[[u32; 5]]| {
        let lab = Lab::new();
        lab.set_thresholds(KEYS.iter().map(|(key, _)| *key).zip(before));
        lab.ingest(runs);
        later.iter().for_each(|values| lab.set_thresholds(KEYS.iter().map(|(key, _)| *key).zip(*values)));
        let signals = lab.signals().into_iter().map(|signal| Signal { policy_version: 0, ..signal });
        let open = lab.warehouse.read(|db| entities::live_tests::<Record>(db, NOW)).unwrap();
        (signals.collect_vec(), open.into_iter().sorted().collect_vec())
    };
    for seed in (0..15).chain([19, 24, 29, 34, 39]) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (runs, before) = (eventful_days(&mut random), KEYS.map(|(_, range)| random.u32(range)));
        let (mut after, key) = (before, seed as usize % KEYS.len());
        after[key] = random.u32(KEYS[key].1.clone());
        // Every run is then within the look-back, and what makes a cluster is asked no further back.
        after[0] = after[0].max(5);
        // By way of a short window, which leaves older runs as the earlier thresholds saw them.
        let detour = std::array::from_fn(|key| if key == 0 { 1 } else { after[key] });
        let later = &[detour, after][usize::from(seed < 15)..];
        let (expected, found) = (judged(&runs, after, &[]), judged(&runs, before, later));
        assert_eq!(found.1, expected.1, "from {before:?} to {after:?}");
        for (expected, signal) in expected.0.into_iter().zip_eq(found.0) {
            assert_eq!(signal, expected, "from {before:?} to {after:?}");
        }
    }
}

#[test]
fn a_small_burst_that_keeps_coming_back_is_a_flaky_cluster() {
    let lab = Lab::new();
    let strike =
        |hours| [run(hours, |test| (test < 6).then_some(("Error: port in use", "fp"))), run(hours - 1, |_| None)];
    lab.ingest(&[strike(30), strike(20)].concat());
    assert_eq!((lab.count(Verdict::Stable), lab.incidents().len()), (6, 2));
    lab.ingest(&strike(10));
    assert_eq!((lab.count(Verdict::Flaky), lab.incidents().len()), (6, 0));
}

#[test]
fn tests_that_fail_together_name_each_other() {
    let lab = Lab::new();
    let errors = ["Error: too slow", "Error: no badge"];
    let runs = (1..30).map(|hours| run(hours, |test| (hours % 7 == 0).then_some((*errors.get(test)?, "fp"))));
    lab.ingest(&runs.collect::<Vec<_>>());
    let [one, other] = lab.signals().try_into().unwrap();
    assert_eq!((one.fails_with, other.fails_with), (vec![other.test_id], vec![one.test_id]));
    assert!(one.axis.unwrap().sentence.ends_with("(4 of 4 failures)"));
}

#[test]
fn green_runs_after_an_outage_write_nothing_about_its_victims() {
    let lab = Lab::new();
    lab.ingest(&[run(3, |_| Some(("Error: no database", "ff"))), run(2, |_| None)]);
    let signals = lab.signals();
    lab.ingest(&[run(1, |_| None)]);
    assert_eq!((signals.len(), lab.signals()), (40, signals));
}

#[test]
fn the_sweep_withdraws_a_candidate_whose_evidence_has_lapsed() {
    let lab = Lab::new();
    lab.ingest(&[100, 1].map(|hours| run(hours, |test| (test == 0).then_some(("Error: too slow", "fp")))));
    let sweep = |days| {
        lab.warehouse.set_clock(Some(NOW + Span::days(days)));
        let events = lab.warehouse.call(&Actor::self_declared("ana"), Sweep {}).unwrap();
        let withdrawn = events.iter().any(|event| event.reason.starts_with("The evidence no longer holds"));
        (withdrawn, lab.signals().pop().map(|signal| signal.verdict))
    };
    assert_eq!([1, 4, 8].map(sweep), [(false, Some(Verdict::Flaky)), (true, Some(Verdict::Watch)), (false, None)]);
}

#[test]
fn a_commit_from_before_the_look_back_clears_no_regression() {
    let lab = Lab::new();
    let (old, mut again) = (run(24 * 20, |_| None), run(1, |_| None));
    again.job.commit.clone_from(&old.job.commit);
    let [first, second] = [3, 2].map(|hours| run(hours, |test| (test == 0).then_some(("TypeError: no cart", "f"))));
    lab.ingest(&[old, first, second, again]);
    assert_eq!(lab.count(Verdict::Broken), 1);
}

fn standing(machine: &Machine, test: &str) -> (Value, Value) {
    let mut test = machine.json(&["show", test]);
    (test["signal"]["verdict"].take(), test["quarantine"]["state"].take())
}

#[test]
fn a_declared_outage_is_previewed_withdraws_a_candidate_and_can_be_undone() {
    let machine = Machine::default();
    let test = machine.candidate(CART);
    let fingerprint =
        machine.ok(&["show", &test]).split("Failures").nth(1).unwrap().split_whitespace().next().unwrap().to_owned();
    for signature in ["badge not visible after 900ms", &fingerprint] {
        let preview = machine.json(&["incident", "declare", "--from", "1h", "--signature", signature, "--dry-run"]);
        assert_eq!((&preview["tests"], &preview["shifts"][0]["record"]), (&1.into(), &"rejected".into()));
    }
    assert!(
        machine.ok(&["incident", "declare", "--from", "1h", "--host", "other", "--dry-run"]).contains("of 0 tests")
    );
    assert_eq!(standing(&machine, &test), ("flaky".into(), "candidate".into()));

    let declared =
        machine.json(&["incident", "declare", "--from", "1h", "--signature", "badge", "--reason", "CDN down"]);
    assert_eq!(standing(&machine, &test), ("stable".into(), "rejected".into()));
    let [listed] = machine.list(&["incident", "list"]).try_into().unwrap();
    assert_eq!((&listed["id"], &listed["tests"]), (&declared["id"], &1.into()));
    machine.ok(&["undo", &declared["events"][0]["seq"].to_string()]);
    assert_eq!(standing(&machine, &test), ("flaky".into(), "candidate".into()));
}

#[test]
fn an_incident_that_is_sent_twice_tells_of_the_same_effect() {
    let machine = Machine::default();
    machine.candidate(CART);
    let (from, signature) = (flakedesk::clock::now() - Span::hours(1), Some("badge".into()));
    let outage = DeclareIncident { repo: REPO.into(), from, signature, reason: "CDN".into(), ..Default::default() };
    let decision = Decision { id: new_decision_id(), seen: None, action: outage.into() };
    let [first, again] = [(); 2].map(|()| machine.client().call(decision.clone()).unwrap());
    assert_eq!(first, again);
    let summary = "sets aside failures of 1 test: 1 verdict changed, 1 candidate withdrawn";
    assert_eq!(again.effect.unwrap().summary(), summary);
}

#[test]
fn an_outage_that_would_mute_too_much_is_refused() {
    let machine = Machine::default();
    let declare =
        |code, flags: &[&str]| machine.exits(code, &[&["incident", "declare", "--reason", "why"], flags].concat());
    assert!(declare(2, &["--from", "1h"]).stderr.contains("a host or a signature"));
    assert!(declare(3, &["--from", "8d", "--host", "left"]).stderr.contains("at most 7d"));
    assert!(declare(2, &["--from", "1h", "--until", "2h", "--host", "left"]).stderr.contains("cannot start"));
    assert!(declare(2, &["--from", "noon", "--host", "left"]).stderr.contains("not a time"));
    machine.exits(2, &["incident", "lift", "abc", "--reason", "why"]);
}

#[test]
fn lifting_a_found_incident_makes_its_failures_count() {
    let machine = Machine::default();
    let crowd = ["home", "sale", "shoes", "hats", "bags"].map(|title| Case { title, ..CART }.went("fp"));
    (0..2).for_each(|_| machine.ingest(&crowd));
    let [found] = machine.list(&["incident", "list"]).try_into().unwrap();
    let candidates = || machine.list(&["queue", "candidates"]).len();
    assert_eq!((&found["tests"], candidates()), (&5.into(), 0));

    let lift = ["incident", "lift", &found["id"].as_str().unwrap()[..8], "--reason", "they share a fixture"];
    let effect = |flag: &[&str]| machine.ok(&[&lift, flag].concat()).split_once(" restores").unwrap().1.to_owned();
    let previewed = effect(&["--dry-run"]);
    assert!(previewed.contains("5 candidates opened") && effect(&[]) == previewed, "{previewed}");
    assert_eq!(candidates(), 5);
    machine.exits(3, &lift);
    machine.ok(&["undo", &machine.events("incident_lifted")[0]["seq"].to_string()]);
    assert_eq!((candidates(), machine.list(&["incident", "list"])), (0, vec![found]));
}

#[test]
fn much_of_a_job_failing_in_many_ways_is_an_outage_unless_retries_passed() {
    for (failing, attempts, incidents) in [(15, "ff", 1), (14, "ff", 0), (30, "fp", 0)] {
        let cases = (0..60).map(|number| {
            let error = format!("Error: no {}", "x".repeat(number + 1)).leak();
            let case = Case { title: format!("lists page {number}").leak(), error, ..CART };
            if number < failing { case.went(attempts) } else { case }
        });
        let machine = Machine::default();
        machine.ingest(&cases.collect_vec());
        assert_eq!(machine.list(&["incident", "list"]).len(), incidents, "{failing} went {attempts}");
    }
}

#[test]
fn a_new_policy_and_a_retraction_are_judged_at_once() {
    let machine = Machine::default();
    machine.job("ingest", &[CART.went("fp"), STEADY], &["--job-run", "mistake"]);
    assert_eq!(standing(&machine, CART.title), ("watch".into(), Value::Null));
    machine.ok(&[
        "policy",
        "apply",
        &machine.write("policy.toml", "[signals]\nmin_flakes = 1"),
        "--reason",
        "stricter",
    ]);
    assert_eq!(standing(&machine, CART.title), ("flaky".into(), "candidate".into()));
    let with_a_team = machine.write("policy.toml", "[signals]\nmin_flakes = 1\n[routing]\ndefault_team = 'web'");
    machine.ok(&["policy", "apply", &with_a_team, "--reason", "only routing"]);
    let agreeing = "[signals]\nmin_flakes = 1\nbroken_commits = 9\n[routing]\ndefault_team = 'web'";
    machine.ok(&["policy", "apply", &machine.write("policy.toml", agreeing), "--reason", "no signal differs"]);
    let test = machine.json(&["show", CART.title]);
    assert_eq!((&test["ownerTeam"], &test["signal"]["policyVersion"]), (&"web".into(), &1.into()));
    machine.ingest(&[CART, STEADY]);
    machine.ok(&["retract", "mistake", "--reason", "a broken runner"]);
    assert_eq!(standing(&machine, CART.title), (Value::Null, "rejected".into()));
}

#[test]
fn a_new_threshold_for_outages_looks_at_old_runs_again() {
    let machine = Machine::default();
    let cases = (0..4).map(|number| Case { title: format!("lists page {number}").leak(), ..CART }.went("fp"));
    machine.ingest(&cases.chain([STEADY]).collect_vec());
    for (fewest, incidents, verdict) in [(4, 1, "stable"), (5, 0, "watch")] {
        let policy = machine.write("policy.toml", format!("[signals]\nincident_min_tests = {fewest}"));
        machine.ok(&["policy", "apply", &policy, "--reason", "to suit the suite"]);
        assert_eq!(machine.list(&["incident", "list"]).len(), incidents);
        assert_eq!(standing(&machine, "lists page 0").0, verdict);
    }
}

#[test]
fn history_follows_a_merge_and_its_undoing() {
    let machine = Machine::default();
    let renamed = Case { title: "keeps items after log in", error: "Error: no badge\nat cart.ts", ..CART };
    machine.ingest(&[CART.went("fp"), STEADY]);
    machine.job("ingest", &[renamed.went("fp"), STEADY], &["--host", "left"]);
    let [old, new] = [CART, renamed].map(|case| machine.json(&["show", case.title])["id"].as_str().unwrap().to_owned());
    let pair = machine.json(&["alias", &old, &new, "--reason", "reworded"]);
    machine.ok(&["merge", pair["id"].as_str().unwrap(), "--reason", "same body"]);
    assert_eq!(standing(&machine, &new), ("flaky".into(), "candidate".into()));

    let statuses = machine.list(&["show", &old, "--attempts", "3"]).iter().map(|attempt| &attempt["status"]).join(" ");
    assert_eq!(statuses, r#""passed" "failed" "passed""#);
    let errors = machine.ok(&["show", &new, "--errors"]);
    assert!(["left", "at cart.ts", CART.error].iter().all(|part| errors.contains(part)), "{errors}");

    machine.ok(&["undo", &machine.events("alias_merge")[0]["seq"].to_string()]);
    assert_eq!([&old, &new].map(|test| standing(&machine, test).0), ["watch", "watch"]);
}

#[test]
fn a_new_window_keeps_what_a_test_did_under_its_old_name() {
    let (ana, old) = (Machine::default(), Case { title: "remembers a purchase", ..CART });
    (0..3).for_each(|_| ana.ingest(&[old]));
    let test = ana.candidate(CART);
    let pair = ana.json(&["alias", old.title, &test, "--reason", "renamed"]);
    for reviewer in ["bo", "cy"] {
        ana.of(reviewer).run(&["merge", pair["id"].as_str().unwrap(), "--reason", "the same"]);
    }
    let passes = || ana.json(&["show", &test])["signal"]["passCount"].take();
    assert_eq!(passes(), 7);
    for days in [14, 3] {
        let policy = ana.write("policy.toml", format!("[signals]\nwindow_days = {days}"));
        ana.ok(&["policy", "apply", &policy, "--reason", "to compare"]);
        assert_eq!(passes(), 7);
    }
}
