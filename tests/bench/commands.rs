//! The reading and deciding commands.

use std::fs::File;
use std::process::Command;

use serde_json::Value;

use crate::measure::{Bench, Cost, print_size, side_by_side};
use crate::workload::{codeowners, commit, spelling};

const RUNS: usize = 5;
const SEARCHES: [&str; 3] = ["validates coupon guest", "chkcrt12", "e"];

pub fn run(bench: &Bench) {
    let size = bench.size;
    let bytes = std::fs::metadata(bench.path("warehouse.db")).unwrap().len();
    let each = bytes as f64 / (size.tests * size.pipelines) as f64;
    print_size("the warehouse's file", bytes, &format!("{each:.1} bytes an attempt"));
    let first_sync = || {
        let _ = std::fs::remove_dir_all(bench.path("home"));
        bench.command(&["sync"])
    };
    size.write_report(&bench.path("report.xml"), 0..size.tests, 0);
    side_by_side(RUNS, &[("first sync", &first_sync), ("junitparser verify", &|| bench.junitparser())]);
    search(bench);
    read(bench);
    decide(bench);
    decide_for_all(&Bench::filled(size, "upheaval"));
}

fn search(bench: &Bench) {
    let names = (0..bench.size.tests).map(spelling).map(|(class, title, _)| format!("{class} › {title}\n"));
    let mut file = std::io::BufWriter::new(File::create(bench.path("names.txt")).unwrap());
    names.for_each(|name| std::io::Write::write_all(&mut file, name.as_bytes()).unwrap());
    drop(file);
    for query in SEARCHES {
        let fzf = || {
            let mut fzf = Command::new("fzf");
            fzf.args(["--filter", query]).stdin(File::open(bench.path("names.txt")).unwrap());
            fzf
        };
        let ours = || bench.command(&["tests", query, "--limit", "50"]);
        side_by_side(RUNS, &[(&format!("tests '{query}' --limit 50"), &ours), ("fzf --filter", &fzf)]);
    }
}

fn read(bench: &Bench) {
    let test = bench.queue("active").remove(0);
    for line in [
        "sync",
        "sweep",
        "queue candidates",
        "queue candidates --json",
        "queue collisions",
        "queue expiring",
        "queue budgets",
        "queue active",
        "queue active --json",
        "queue watch",
        "show TEST",
        "show TEST --attempts 200",
        "audit TEST",
        "audit",
        "audit verify",
        "audit trust",
        "budget list",
        "budget ledger",
        "budget reconcile",
        "incident list",
        "freeze report",
        "owners explain cart/src/tax/Suite1.java",
        "policy show",
        "export snapshot",
        "oncall",
        "review",
        "report",
        "report --format html",
        "doctor",
    ] {
        let typed = line.replace("TEST", &test);
        Cost::median(RUNS, || bench.command(&typed.split(' ').collect::<Vec<_>>())).print(line, "");
    }
}

/// Each line runs on several candidates in turn, which takes them through a record's life.
fn decide(bench: &Bench) {
    let tests = bench.queue("candidates");
    for line in [
        "assign TEST --owner platform",
        "promote TEST --ticket https://tracker.example/1 --days 5",
        "ack TEST --note ours",
        "note TEST --note looking",
        "extend TEST --days 5 --reason more",
        "extend TEST --days 5 --reason again",
        "approve TEST --as another",
        "cover TEST --any-error --reason alike",
        "classify TEST --cause environment --reason seen",
        "waive TEST --commit SHA --reason hotfix",
        "start-fix TEST",
        "ticket TEST --closed",
        "restore TEST",
        "stop-fix TEST --reason no",
        "reject TEST --reason no",
        "propose TEST --reason again",
        "budget set --scope test --key TEST --window day --max-attempts 50 --reason cost",
        "budget reserve TEST --job-run reserving --commit SHA",
        "budget remove BUDGET --reason unneeded",
        "alias TEST OTHER --reason renamed",
        "dismiss PAIR --reason unlike",
        "undo DISMISSAL",
        "split PAIR --reason different",
        "undo SPLIT",
        "merge PAIR --reason same",
        "merge PAIR --reason same --as another",
        "freeze start --reason migration",
        "freeze lift --reason FROZEN",
        "incident declare --from 3h --signature TimeoutError --dry-run",
        "incident declare --from 3h --signature AFRESH --reason slow",
        "incident lift INCIDENT --reason mistake",
        "owners import CODEOWNERS-TURN",
        "policy apply teams-TURN.toml --reason review",
        "policy apply thresholds-TURN.toml --reason review",
        "policy apply WINDOW_FROM_7_TO_14 --reason review",
        "policy apply WINDOW_FROM_14_TO_7 --reason review",
        "retract JOB_RUN --reason mistake",
        "token create holder-TURN --role viewer",
        "token list",
        "token revoke holder-TURN",
    ] {
        time_turns(bench, line, &tests);
    }
    let unproven = bench.command(&["close", &bench.queue("active")[0], "--fixed", "--reason", "hope"]);
    Cost::ending_in(&[3], unproven).print("close, refused for lack of proof", "");
}

/// These change hundreds or thousands of records on each turn, so they get a warehouse of their own.
fn decide_for_all(bench: &Bench) {
    for line in [
        "policy apply MIN_FLAKES_FROM_2_TO_4 --reason review",
        "policy apply branches-TURN.toml --reason review",
        "owners import NEW_OWNERS-TURN",
    ] {
        time_turns(bench, line, &[]);
    }
}

fn time_turns(bench: &Bench, line: &str, tests: &[String]) {
    let mut turns = 0..;
    let next = || {
        let turn = turns.next().unwrap();
        let words: Vec<String> = line.split(' ').map(|word| filled_in(bench, word, tests, turn)).collect();
        bench.command(&words.iter().map(String::as_str).collect::<Vec<_>>())
    };
    Cost::median(RUNS, next).print(line, "");
}

/// What a word in capitals stands for on one of a line's turns. It makes whatever that needs.
fn filled_in(bench: &Bench, word: &str, tests: &[String], turn: usize) -> String {
    let find = |arguments: &[&str], field: &str, is_wanted: &dyn Fn(&Value) -> bool, place: usize| {
        let rows = bench.json(arguments);
        let row = rows.as_array().unwrap().iter().filter(|row| is_wanted(row)).nth(place).expect(word);
        row[field].to_string().trim_matches('"').to_owned()
    };
    let event = |kind: &str| find(&["audit", "--limit", "40"], "seq", &|event| event["kind"] == kind, turn);
    let named = word.replace("TURN", &turn.to_string());
    let write = |text: String| std::fs::write(bench.path(&named), text).map(|()| named.clone()).unwrap();
    let change_threshold = |key: &str, from: u32, to: u32| {
        let policy = |value| write(format!("[signals]\n{key} = {value}\n"));
        Cost::of(bench.command(&["policy", "apply", &policy(from), "--reason", "back"]));
        policy(to)
    };
    match word {
        "TEST" => tests[turn].clone(),
        "OTHER" => tests[turn + RUNS].clone(),
        "SHA" => commit(0),
        "PAIR" => {
            let is_its_own =
                |pair: &Value| pair["leftIdentityId"].as_str().unwrap().replace('-', "").starts_with(&tests[turn]);
            find(&["queue", "collisions"], "id", &is_its_own, 0)
        }
        "DISMISSAL" => event("alias_dismissed"),
        "SPLIT" => event("alias_split"),
        "BUDGET" => find(&["budget", "list"], "budgetId", &|budget| !budget["setBy"].is_null(), 0),
        "AFRESH" | "INCIDENT" => {
            let in_force = bench.json(&["incident", "list"]).as_array().unwrap().clone();
            for id in in_force.iter().filter(|own| own["liftedBy"].is_null()).filter_map(|own| own["id"].as_str()) {
                bench.json(&["incident", "lift", id, "--reason", "to start again"]);
            }
            let declare = ["incident", "declare", "--from", "3h", "--signature", "TimeoutError", "--reason", "slow"];
            let id = || bench.json(&declare)["id"].as_str().unwrap().to_owned();
            let word = if word == "INCIDENT" { id() } else { "TimeoutError".into() };
            Cost::of(bench.command(&["sync"]));
            word
        }
        "NEW_OWNERS-TURN" => write(codeowners().replace("@acme/", &format!("@acme-{turn}/"))),
        "branches-TURN.toml" => write(format!("[branches]\ndefault = [\"main\", \"trunk-{turn}\"]\n")),
        "MIN_FLAKES_FROM_2_TO_4" => change_threshold("min_flakes", 2, 4),
        "CODEOWNERS-TURN" => write(format!("{}/docs/ @acme/writers-{turn}\n", codeowners())),
        "thresholds-TURN.toml" => write(format!("[signals]\nbroken_commits = {}\n", 2 + turn % 2)),
        "WINDOW_FROM_7_TO_14" => change_threshold("window_days", 7, 14),
        "WINDOW_FROM_14_TO_7" => change_threshold("window_days", 14, 7),
        "teams-TURN.toml" => write(format!("[teams.writers-{turn}]\nquota = 5\n")),
        "FROZEN" => {
            Cost::of(bench.command(&["freeze", "start", "--reason", "again"]));
            "done".into()
        }
        "JOB_RUN" => {
            Cost::of(bench.job(&["ingest", "report.xml"], 0..bench.size.tests / bench.size.shards));
            bench.latest_pipeline().to_string()
        }
        _ => named,
    }
}
