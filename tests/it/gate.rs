//! The gate, its snapshots and its spool.

use std::net::TcpListener;

use flakedesk::ci::spool::Spool;
use flakedesk::clock;
use flakedesk::domain::Span;
use flakedesk::domain::actor::Actor;
use flakedesk::warehouse::snapshot::TakeSnapshot;
use serde_json::Value;

use crate::machine::{Machine, Output, REPO};
use crate::story::{CART, Case, STEADY, TICKET, new_commit};

impl Machine {
    /// Gates a pull request's job, and checks its exit code.
    #[track_caller]
    pub fn gate(&self, code: i32, cases: &[Case], flags: &[&str]) -> Output {
        let output = self.job("gate", cases, &[&["--branch", "pr/7"], flags].concat());
        assert_eq!(output.code, code, "{}{}", output.stdout, output.stderr);
        output
    }

    /// While the warehouse's file cannot be opened.
    fn in_an_outage(&self, story: impl FnOnce()) {
        let (file, aside) = (self.path("warehouse.db"), self.path("aside"));
        std::fs::rename(&file, &aside).unwrap();
        std::fs::create_dir(&file).unwrap();
        story();
        std::fs::remove_dir(&file).unwrap();
        std::fs::rename(&aside, &file).unwrap();
    }

    /// Runs the command that the gate printed for a blocker.
    #[track_caller]
    fn resolve(&self, blocked: &Output) {
        let command = blocked.stdout.lines().find_map(|line| line.strip_prefix("  resolve flakedesk ")).unwrap();
        let words = shlex::split(&command.replace("URL", TICKET)).unwrap();
        self.ok(&words.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn a_missing_report_blocks_and_the_others_are_still_recorded() {
    let ana = Machine::default();
    let output = ana.exits(1, &["gate", "absent.xml", &ana.report(&[STEADY])]);
    assert!(output.stdout.contains("absent.xml: no such file"), "{}", output.stdout);
    assert_eq!(ana.attempts().len(), 1);
}

#[test]
fn a_vitest_run_that_bailed_at_an_excused_test_blocks() {
    let ana = Machine::default();
    ana.quarantined(CART, &[]);
    for (status, code) in [("skipped", 0), ("pending", 1)] {
        let failed = serde_json::json!({
            "ancestorTitles": [CART.suite], "title": CART.title, "status": "failed", "failureMessages": [CART.error]
        });
        let tests = [failed, serde_json::json!({"title": "the next", "status": status})];
        let report = serde_json::json!({
            "numTotalTests": 2, "testResults": [{"name": CART.file, "status": "failed", "assertionResults": tests}]
        });
        let output = ana.exits(code, &["gate", &ana.write("vitest.json", report.to_string())]);
        assert_eq!(output.stdout.contains("cut short"), code == 1, "{}", output.stdout);
    }
}

#[test]
fn the_command_beside_each_blocker_resolves_it() {
    let ana = Machine::default();
    let (red, commit) = ([CART.went("f"), STEADY], new_commit());
    ana.resolve(&ana.gate(1, &red, &["--commit", &commit]));
    assert!(ana.gate(0, &red, &["--commit", &commit]).stdout.contains("WAIVED: checkout.cart › keeps items"));
    ana.gate(1, &red, &["--commit", &commit, "--exit-code", "137"]);

    ana.quarantined(CART, &["--tier", "smoke"]);
    ana.resolve(&ana.gate(1, &red, &[]));
    ana.gate(0, &red, &["--exit-code", "1"]);

    let otherwise = [Case { error: "TypeError: cart is undefined", ..red[0] }];
    ana.resolve(&ana.gate(1, &otherwise, &[]));
    ana.gate(0, &otherwise, &[]);

    let budget = ["--scope", "ci_job", "--key", "unit", "--window", "job", "--max-attempts", "1", "--reason", "cost"];
    ana.ok(&[&["budget", "set"], &budget[..]].concat());
    let overspent = ana.gate(1, &[STEADY.went("ffp")], &[]);
    assert!(overspent.stdout.contains("is overspent: 2 of 1 retries"), "{}", overspent.stdout);
    ana.resolve(&overspent);
    let again = ["--job-run", "7", "--commit", &commit];
    ana.gate(0, &[STEADY.went("ffp")], &again);
    ana.gate(0, &[STEADY.went("ffp")], &again);
}

#[test]
fn a_quarantine_follows_a_move_and_a_merge_but_not_a_twin() {
    let ana = Machine::default();
    let test = ana.quarantined(CART, &[]);
    let (elsewhere, commit) = (Case { file: "e2e/cart.spec.ts", ..CART.went("f") }, new_commit());
    ana.gate(0, &[elsewhere], &["--dry-run"]);
    ana.gate(1, &[elsewhere, CART], &["--dry-run"]);
    ana.gate(0, &[CART], &["--commit", &commit]);
    ana.gate(1, &[elsewhere], &["--commit", &commit, "--dry-run"]);
    ana.write(CART.file, CART.title);
    ana.gate(1, &[elsewhere], &["--dry-run"]);

    let renamed = Case { title: "keeps items after log in", ..CART };
    ana.ingest(&[renamed]);
    let pair = ana.json(&["alias", &test, renamed.title, "--reason", "reworded"]);
    ana.ok(&["merge", pair["id"].as_str().unwrap(), "--reason", "same body"]);
    let fork = ana.of("fork").with("FLAKEDESK_WAREHOUSE", "");
    ana.write("snapshot.json", ana.ok(&["export", "snapshot"]));
    for case in [CART, renamed] {
        ana.gate(0, &[case.went("f")], &[]);
        fork.gate(0, &[case.went("f")], &["--snapshot", "snapshot.json"]);
    }
    let stranger =
        fork.with("FLAKEDESK_REPO", "acme/other").gate(1, &[CART.went("f")], &["--snapshot", "snapshot.json"]);
    assert!(stranger.stderr.contains("is for the repository acme/shop"), "{}", stranger.stderr);
}

#[test]
fn a_broken_test_blocks_until_it_is_a_known_product_bug() {
    let ana = Machine::default();
    let test = ana.quarantined(CART, &[]);
    (0..12).for_each(|_| ana.ingest(&[CART.went("fff"), STEADY]));
    assert!(ana.gate(1, &[CART.went("f")], &[]).stdout.contains("now fails steadily"));
    ana.ok(&["classify", &test, "--cause", "product-bug", "--incident", TICKET, "--reason", "the badge is gone"]);
    ana.gate(0, &[CART.went("f")], &[]);
}

#[test]
fn an_outage_keeps_the_last_verdict_and_loses_no_run() {
    let ana = Machine::on_sqlite();
    let test = ana.quarantined(CART, &[]);
    ana.gate(0, &[STEADY], &[]);
    let before = ana.attempts().len();
    ana.in_an_outage(|| {
        assert!(ana.gate(0, &[CART.went("f")], &[]).stderr.contains("the last snapshot that this machine saw"));
        let leaky = ana.gate(1, &[Case { error: "Error: password=hunter2", ..STEADY.went("f") }], &[]);
        let file = leaky.stderr.split("spooled as ").nth(1).unwrap().split(';').next().unwrap();
        assert!(!(std::fs::read_to_string(file).unwrap() + &leaky.stdout).contains("hunter2"));
        let other = ana.with("FLAKEDESK_WAREHOUSE", "other.db");
        assert_eq!(other.json(&["ingest", file])["failed"], 1);
    });
    assert_eq!([(); 2].map(|()| ana.json(&["sync"])["spooled"].take()), [2, 0]);
    assert_eq!(ana.attempts().len(), before + 2);

    ana.ok(&["reject", &test, "--reason", "a real bug"]);
    ana.gate(0, &[STEADY], &[]);
    ana.in_an_outage(|| drop(ana.gate(1, &[CART.went("f")], &[])));
}

#[test]
fn an_excuse_that_a_green_run_ended_is_not_kept_for_an_outage() {
    for is_renewing in [false, true] {
        let ana = Machine::on_sqlite();
        let test = ana.quarantined(CART, &["--tier", "nightly", "--substitute", "an API check"]);
        (0..9).for_each(|_| ana.ingest(&[CART]));
        ana.gate(0, &[STEADY], &[]);
        if is_renewing {
            ana.ok(&["note", &test, "--note", "nearly there"]);
        }
        assert_eq!(ana.record(&test)["state"], "active");
        ana.job("gate", &[CART], &[]);
        assert_eq!(ana.record(&test)["state"], "exiting");
        ana.in_an_outage(|| drop(ana.gate(1, &[CART.went("f")], &[])));
    }
}

#[test]
fn a_snapshot_tells_of_an_ended_quarantine_for_90_days_and_of_no_mere_candidate() {
    let ana = Machine::default();
    let [ended, again, suspect] = ["ended", "came back", "is suspect"].map(|title| Case { title, ..CART });
    ana.quarantined_since(1, "payments", &[CART, ended, again]);
    ana.candidate(suspect);
    [ended, again].iter().for_each(|case| drop(ana.ok(&["reject", case.title, "--reason", "a real bug"])));
    ana.ok(&["propose", again.title, "--reason", "it races after all"]);
    let after = |days| {
        let warehouse = ana.warehouse();
        warehouse.set_clock(Some(clock::now() + Span::days(days)));
        let entries = warehouse.call(&Actor::system(), TakeSnapshot { repo: REPO.into() }).unwrap().tests;
        entries.iter().map(|entry| format!("{}: {}", entry.test.title, entry.state().unwrap())).collect::<Vec<_>>()
    };
    assert_eq!(after(89), ["keeps items after login: active", "ended: rejected", "came back: candidate"]);
    assert_eq!(after(91), ["keeps items after login: active"]);
}

#[test]
fn a_gate_leaves_its_run_in_the_one_file_that_a_ci_cache_would_keep() {
    let ana = Machine::on_sqlite();
    for _ in 0..10 {
        ana.gate(0, &[CART.went("fp")], &[]);
        assert!(!ana.path("warehouse.db-wal").exists());
    }
}

#[test]
fn a_spooled_run_that_is_refused_holds_up_no_other() {
    let ana = Machine::default();
    let spool = Spool { folder: ana.path("spool") };
    ana.gate(0, &[STEADY], &["--dry-run", "--save-run", spool.folder.to_str().unwrap()]);
    let mut saved: Value = serde_json::from_slice(&std::fs::read(&spool.files()[0]).unwrap()).unwrap();
    saved["flakedeskRuns"][0]["job"]["commit"] = "not a commit".into();
    std::fs::write(spool.folder.join("run-0.json"), saved.to_string()).unwrap();
    let sent = spool.send(&ana.client()).unwrap();
    assert_eq!((sent.files, sent.refused.len(), ana.attempts().len()), (1, 1, 1));
    assert!(spool.folder.join("run-0.damaged").exists());
}

#[test]
fn a_silent_or_locked_warehouse_is_given_up_on() {
    let ana = Machine::on_sqlite();
    ana.quarantined(CART, &[]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let token = ana.json(&["token", "create", "ci", "--role", "ci"])["token"].take();
    let cut_off = ana.with("FLAKEDESK_WAREHOUSE", &format!("http://{}", silent.local_addr().unwrap()));
    let writer = rusqlite::Connection::open(ana.path("warehouse.db")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|both| {
        for (machine, code) in [(cut_off.with("FLAKEDESK_TOKEN", token.as_str().unwrap()), 1), (ana.clone(), 0)] {
            both.spawn(move || {
                let said = machine.gate(code, &[CART.went("f")], &[]).stderr;
                assert!(said.contains("did not answer") && said.contains("spooled"), "{said}");
            });
        }
    });
}

#[test]
fn shadow_and_dry_runs_change_nothing() {
    let ana = Machine::default();
    ana.quarantined(CART, &[]);
    let before = ana.attempts().len();
    assert!(ana.gate(1, &[CART.went("f")], &["--shadow", "--dry-run"]).stdout.contains("1 would be excused"));
    ana.gate(1, &[], &["--dry-run"]);
    ana.gate(0, &[], &["--dry-run", "--allow-empty"]);
    ana.exits(1, &["gate", "missing.xml", "--allow-empty"]);
    assert_eq!(ana.attempts().len(), before);
}

#[test]
fn a_new_candidate_gets_a_note_and_a_recovered_test_is_shown() {
    let ana = Machine::default();
    ana.ingest(&[CART.went("fp")]);
    let comment = ana.job("gate", &[CART.went("fp")], &["--format", "markdown"]).stdout;
    let told =
        ["Gate passed", "| passed on a retry |", "1 of 2 retries", "New quarantine candidates", "flakedesk promote"];
    assert!(told.iter().all(|words| comment.contains(words)), "{comment}");
}

#[test]
fn github_gets_annotations_and_outputs_that_no_name_can_forge() {
    let ana = Machine::default();
    ana.quarantined(CART, &[]);
    let ci = ana.with("GITHUB_ACTIONS", "true").with("GITHUB_OUTPUT", "outputs").with("GITHUB_STEP_SUMMARY", "summary");
    assert!(ci.gate(0, &[CART.went("f")], &[]).stdout.starts_with("::warning file=tests/cart.spec.ts,title=excused"));
    assert_eq!(std::fs::read_to_string(ana.path("outputs")).unwrap(), "outcome=success\nraw-outcome=failure\n");
    assert!(std::fs::read_to_string(ana.path("summary")).unwrap().contains(TICKET));

    let name = "::stop-commands::x\n::notice::y ##[group] ##vso[task.complete] <img src=x> | @all %0A";
    let odd = [Case { suite: name, title: name, error: name, file: "a,title=b::c.ts", attempts: "f" }];
    for flags in [&[][..], &["--format", "markdown"], &["--json"]] {
        let output = ci.gate(1, &odd, flags);
        let all = output.stdout.clone() + &output.stderr;
        let commands: Vec<_> = all.lines().filter(|line| line.trim_start().starts_with("::")).collect();
        assert!(matches!(commands[..], [only] if only.starts_with("::error file=a%2Ctitle=b%3A%3Ac.ts,")), "{all}");
        assert!(!all.contains("##[") && !all.contains("##vso["), "{all}");
        if flags == ["--json"] {
            let verdict: Value = serde_json::from_str(&output.stdout).unwrap();
            assert!(verdict["tests"][0]["name"].as_str().unwrap().contains("##[group]"));
        }
    }
    let summary = std::fs::read_to_string(ana.path("summary")).unwrap();
    assert!(summary.lines().filter(|line| line.contains("<img")).all(|line| line.starts_with("  - Error: ` ")));
}
