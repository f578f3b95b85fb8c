//! Reports going in: `ingest`, `gate` and `run`, beside the programs that do the nearest thing.

use std::process::Command;
use std::time::Duration;

use flakedesk::clock;
use flakedesk::domain::Span;

use crate::measure::{Bench, Cost, Entrant, side_by_side};
use crate::workload::{SUITE_SIZE, Size, WINDOW_JUST_FULL};

const RUNS: usize = 9;
/// With nine, a ratio moved by a quarter from one benchmark to the next.
const ROUNDS: usize = 21;
/// Long enough for a virtual machine to hand its free memory back to the host.
const PAUSE: Duration = Duration::from_secs(3);
const INGEST: [&str; 2] = ["ingest", "report.xml"];

pub fn run(bench: &Bench) {
    let Size { tests, .. } = bench.size;
    against_peers(bench);
    Cost::median(RUNS, || bench.job(&INGEST, shuffled(tests))).print("ingest of them with their suites shuffled", "");
    let behind = || {
        Cost::of(bench.command(&["sync"]));
        Cost::of(bench.job(&INGEST, 0..tests));
        bench.command(&["queue", "candidates"])
    };
    Cost::median(5, behind).print("queue candidates, which first syncs such an ingest", "");
    from_nothing(bench.size, tests.max(20_000));

    let renewing = || {
        Cost::of(bench.command(&["freeze", "start", "--reason", "any decision"]));
        bench.job(&["gate", "report.xml"], 0..2000)
    };
    Cost::median(RUNS, renewing).print("gate that renews its snapshot, after a decision", "");
    Cost::median(RUNS, || bench.job(&["gate", "report.xml"], 0..2000)).print("gate on 2000 tests", "");
    let after_a_pause = || {
        let command = bench.job(&["gate", "report.xml"], 0..2000);
        std::thread::sleep(PAUSE);
        command
    };
    Cost::median(5, after_a_pause).print("gate on them, once the machine has been idle", "");
    let wrapped = || {
        let mut command = bench.job(&["run", "--report", "fresh.xml", "--retries", "0"], 0..2000);
        command.args(["--", "cp", "report.xml", "fresh.xml"]);
        command
    };
    Cost::median(RUNS, wrapped).print("run, around a command that writes that report", "");
    let hunt = ["hunt", "--times", "10", "--report", "fresh.xml", "--", "cp", "report.xml", "fresh.xml"];
    Cost::median(3, || bench.command(&hunt)).print("hunt, 10 times around that command", "");
}

/// The peers get the report that ours has just had.
fn against_peers(bench: &Bench) {
    let tests = bench.size.tests;
    let flaktor = |action: &str| {
        let mut command = Command::new("flaktor");
        command.args([action, "--db"]).arg(bench.path("flaktor.db"));
        command
    };
    let _ = flaktor("init").output();
    let upload = || {
        let mut command = flaktor("upload");
        command.arg(bench.path("report.xml"));
        command
    };
    let is_comparable = (tests, bench.size.flaky.0) == (WINDOW_JUST_FULL.tests, WINDOW_JUST_FULL.flaky.0);
    let young = is_comparable.then(|| Bench::filled(WINDOW_JUST_FULL, WINDOW_JUST_FULL.name));
    let when_young = young.as_ref().map(|young| move || young.job(&INGEST, 0..tests));
    let always: [Entrant; 3] = [
        (&format!("ingest of {tests} known tests"), &|| bench.job(&INGEST, 0..tests)),
        ("junitparser verify", &|| bench.junitparser()),
        ("flaktor upload", &upload),
    ];
    let earlier = when_young.as_ref().map(|make| -> Entrant { ("ours when the window has just filled", make) });
    side_by_side(ROUNDS, &always.into_iter().chain(earlier).collect::<Vec<_>>());
}

/// As a runner with several workers would report them.
fn shuffled(tests: usize) -> impl ExactSizeIterator<Item = usize> {
    let mut suites: Vec<usize> = (0..tests / SUITE_SIZE).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut suites);
    (0..tests).map(move |place| suites[place / SUITE_SIZE] * SUITE_SIZE + place % SUITE_SIZE)
}

/// A new warehouse's first run, and then one on each of the next days, which notes that every test was seen again.
fn from_nothing(size: Size, tests: usize) {
    let on_day = |bench: &Bench, days_ago| {
        let mut command = bench.job(&INGEST, 0..tests);
        command.args(["--at", &(clock::now() - Span::days(days_ago)).to_string()]);
        command
    };
    let first = || on_day(&Bench::empty(size, "new"), 3);
    Cost::median(if tests > 20_000 { 3 } else { RUNS }, first)
        .print(&format!("ingest of {tests} new tests, in a new warehouse"), "");
    let (young, mut days_ago) = (Bench::empty(size, "new"), (0..=3).rev());
    let mut next = || on_day(&young, days_ago.next().unwrap());
    Cost::of(next());
    Cost::median(3, next).print("ingest of them there, as a day's first run", "");
}
