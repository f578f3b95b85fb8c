//! `run`, with shell scripts for test runners.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::machine::{Machine, Output};
use crate::story::{CART, Case, STEADY};

impl Machine {
    /// A runner that logs its arguments, and on each call takes the next step; the last step repeats.
    pub fn runner(&self, name: &str, steps: &[String]) {
        let arms = steps.iter().zip(1..).map(|(step, call)| match call == steps.len() {
            true => format!("*) {step};;\n"),
            false => format!("{call}) {step};;\n"),
        });
        let log = r#"printf '%s|' "$@" >> calls; echo >> calls"#;
        self.write("calls", "");
        self.write(name, format!("#!/bin/sh\n{log}\ncase $(grep -c '' calls) in\n{}esac\n", arms.collect::<String>()));
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// The step that writes out.xml and exits.
    pub fn step(&self, cases: &[Case], code: i32) -> String {
        format!("echo testing; cp {} out.xml; exit {code}", self.report(cases))
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    fn jest(&self, code: i32, steps: &[String]) -> Output {
        self.runner("jest", steps);
        self.exits(code, &["run", "--report", "out.xml", "--", "./jest", "--ci"])
    }
}

#[test]
fn only_the_failed_test_runs_again_and_the_first_report_stays() {
    let ana = Machine::default();
    let output = ana.jest(0, &[ana.step(&[CART.went("f"), STEADY], 1), ana.step(&[CART], 0)]);
    assert!(output.stdout.starts_with("testing\ntesting\nPASSED ON A RETRY"), "{}", output.stdout);
    assert!(output.stdout.contains("1 of 2 retries"), "a reserved retry is charged once: {}", output.stdout);
    let retry = r"--ci|--bail=0|--coverage=false|tests/cart\.spec\.ts|-t|^checkout\.cart keeps items after login$|";
    assert_eq!(ana.read("calls"), format!("--ci|--bail=0|\n{retry}\n"));
    assert!(ana.read("out.xml").contains("<failure"));
    let numbers: Vec<_> = ana.attempts().iter().map(|attempt| attempt["attemptNumber"].to_string()).collect();
    assert_eq!(numbers, ["1", "2", "1"]);
}

#[test]
fn a_test_whose_file_is_guessed_is_known_again_when_it_passes() {
    let (ana, unplaced) = (Machine::default(), Case { file: "", ..CART });
    ana.write("checkout/cart.py", "");
    let steps = [ana.step(&[unplaced.went("f")], 1), ana.step(&[unplaced], 0)];
    ana.jest(0, &steps);
    ana.runner("check", &steps);
    assert_eq!(ana.json(&["hunt", "--times", "2", "--report", "out.xml", "--", "./check"])["flaky"][0]["ran"], 2);
}

#[test]
fn a_retry_counts_only_if_that_test_is_seen_to_pass() {
    let ana = Machine::default();
    for retry in [
        "exit 0".into(),
        ana.step(&[], 0),
        ana.step(&[STEADY], 0),
        ana.step(&[CART.went("s")], 0),
        ana.step(&[Case { file: "other.ts", ..CART }], 0),
        ana.step(&[CART, CART], 0),
        ana.step(&[CART], 139),
    ] {
        ana.jest(1, &[ana.step(&[CART.went("f")], 1), retry]);
    }
}

#[test]
fn retries_stop_where_a_quarantine_or_a_budget_says() {
    let ana = Machine::default();
    let calls = |code, case: Case| {
        ana.jest(code, &[ana.step(&[case.went("f")], 1)]);
        ana.read("calls").lines().count()
    };
    ana.quarantined(CART, &[]);
    assert_eq!((calls(0, CART), calls(1, STEADY)), (2, 3));
    let budget = ["--scope", "ci_job", "--key", "tests", "--window", "job", "--max-attempts", "0", "--reason", "cost"];
    ana.ok(&[&["budget", "set"], &budget[..]].concat());
    assert_eq!(calls(1, CART), 1);

    ana.write("snapshot.json", ana.ok(&["export", "snapshot"]));
    let alone = ["run", "--report", "out.xml", "--snapshot", "snapshot.json", "--", "./jest"];
    assert!(ana.with("FLAKEDESK_WAREHOUSE", "").exits(1, &alone).stdout.contains("denied a retry"));
}

#[test]
fn a_template_gets_a_name_as_one_argument() {
    let ana = Machine::default();
    let odd = Case { title: "a'; touch planted; $(touch planted) {file}", ..CART };
    ana.runner("check", &[ana.step(&[odd.went("f")], 1), ana.step(&[odd], 0)]);
    ana.ok(&["run", "--report", "out.xml", "--retry-command", "./check --only={title} {file}", "--", "./check"]);
    assert_eq!(ana.read("calls"), format!("|\n--only={}|{}|\n", odd.title, odd.file));
    assert!(!ana.path("planted").exists());
}

#[test]
fn an_old_report_an_early_stop_and_a_crash_are_never_excused() {
    let ana = Machine::default();
    ana.quarantined(CART, &[]);
    ana.jest(0, &[ana.step(&[CART.went("f")], 1)]);
    assert!(ana.exits(1, &["run", "--report", "out.xml", "--", "./jest", "--bail"]).stdout.contains("--bail"));
    assert!(ana.jest(1, &["exit 0".into()]).stdout.contains("from an earlier run"));
    assert!(ana.path("out.xml").exists());
    ana.jest(1, &[ana.step(&[CART.went("f")], 1).replace("exit 1", "kill -9 $$")]);
    ana.exits(2, &["run", "--report", "out.xml", "--", "./no-such-runner"]);
}

#[test]
fn an_excused_failure_does_not_hide_the_rest_of_a_script() {
    let ana = Machine::default();
    ana.quarantined(CART, &[]);
    ana.runner("jest", &[ana.step(&[CART.went("f")], 1)]);
    ana.runner("npm", &[ana.step(&[CART.went("f")], 1)]);
    for (script, code) in [("eslint . && jest", 0), ("jest && eslint .", 1)] {
        ana.write("package.json", format!(r#"{{"scripts": {{"test": "{script}"}}}}"#));
        ana.exits(code, &["run", "--report", "out.xml", "--", "./npm", "test"]);
    }
    let stopped = ana.exits(1, &["run", "--report", "out.xml", "--", "sh", "-c", "./jest --bail"]);
    assert!(stopped.stdout.contains("`--bail` stopped the runner"), "{}", stopped.stdout);
}

#[test]
fn a_signal_reaches_the_tests_and_the_run_is_red() {
    let ana = Machine::default();
    let report = ana.report(&[CART]);
    ana.runner(
        "check",
        &[format!("trap 'cp {report} out.xml; exit 0' TERM; echo ready; while :; do sleep 0.05; done")],
    );
    let mut run = ana
        .command(&["run", "--report", "out.xml", "--", "./check"])
        .stderr(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
    assert!(lines.any(|line| line.contains("cut short")));
    assert_eq!((run.wait().unwrap().code(), ana.attempts().len()), (Some(1), 1));
}

#[test]
#[cfg(target_os = "linux")]
fn the_tests_may_use_huge_pages() {
    let ana = Machine::default();
    let step = format!("grep THP_enabled /proc/self/status > seen; {}", ana.step(&[CART], 0));
    ana.jest(0, &[step]);
    assert_ne!(ana.read("seen"), "THP_enabled:\t0\n");
}
