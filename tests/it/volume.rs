//! What only shows in numbers: attempts and rosters in many blocks, a chain checked in stretches, joins between views.

use std::collections::BTreeMap;

use flakedesk::cache::Cache;
use flakedesk::clock;
use flakedesk::domain::Time;
use flakedesk::domain::actor::Actor;
use flakedesk::domain::event::EventKind;
use flakedesk::domain::ids::{TestId, digest};
use flakedesk::domain::report::{Attempt, Execution, JobRun, Report, Run, Status};
use flakedesk::domain::signal::{Signal, Verdict};
use flakedesk::home::Home;
use flakedesk::warehouse::history::History;
use flakedesk::warehouse::mirror::{self, tests};
use itertools::Itertools;
use rusqlite::{Connection, StatementStatus};

use crate::machine::{Machine, REPO};

const TESTS: usize = 900;

/// An attempt's duration names its test and its day.
fn duration_of(test: usize, day: i64) -> u32 {
    (test * 100) as u32 + day as u32
}

fn start_of(day: i64) -> Time {
    Time::start_of_day(clock::now().day() - 12 + day)
}

/// Every `flaky_every`th test fails once first.
fn run_of(tests: &[usize], day: i64, flaky_every: usize) -> Run {
    let executions = tests.iter().map(|&test| {
        let attempt = |status| Attempt { status, duration_ms: duration_of(test, day), ..Attempt::default() };
        let failure = (test % flaky_every == flaky_every - 1).then(|| attempt(Status::Failed));
        Execution {
            suite: [format!("suite {}", test / 7)].into(),
            title: format!("case {test}"),
            file: format!("tests/{}.ts", test / 7).into(),
            attempts: failure.into_iter().chain([attempt(Status::Passed)]).collect(),
            ..Execution::default()
        }
    });
    let (repo, branch, commit) = (REPO.into(), "main".into(), hex::encode(digest(&[&day.to_be_bytes()])));
    let job =
        JobRun { repo, job_run_id: day.to_string(), branch, commit, at: Some(start_of(day)), ..JobRun::default() };
    Run { job, report: Report { executions: executions.collect(), ..Report::default() } }
}

#[test]
fn each_test_keeps_its_own_attempts_whichever_neighbours_ran_with_it() {
    let (machine, mut random) = (Machine::default(), fastrand::Rng::with_seed(3));
    let (client, mut days_run) = (machine.client(), BTreeMap::<usize, Vec<i64>>::new());
    for (day, share) in (0..).zip([0.5, 1.0, 0.002, 0.01, 0.01, 0.03, 0.3, 0.01, 0.3]) {
        let mut ran = (0..TESTS).filter(|_| random.f64() < share).collect_vec();
        if day % 2 == 0 {
            random.shuffle(&mut ran);
        }
        let new = ran.iter().filter(|test| !days_run.contains_key(test)).count();
        assert_eq!(client.ingest([Ok(run_of(&ran, day, usize::MAX))].into_iter()).unwrap().new_tests, new as u64);
        ran.into_iter().for_each(|test| days_run.entry(test).or_default().insert(0, day));
    }
    let stored = client.warehouse().unwrap().read(|db| tests::select(db, "test_key > 0", &[])).unwrap();
    assert_eq!(stored.len(), TESTS);
    for (place, test) in stored.iter().enumerate() {
        let number: usize = test.title.trim_start_matches("case ").parse().unwrap();
        let days = &days_run[&number];
        assert_eq!([test.last_seen_at, test.first_seen_at], [days[0], days[days.len() - 1]].map(start_of));
        if place % 20 == 0 {
            let history = client.call(History { test: test.id, limit: 2, only_failures: false }).unwrap();
            let expected = days.iter().take(2).map(|day| (start_of(*day), duration_of(number, *day)));
            assert_eq!(history.iter().map(|own| (own.at, own.duration_ms)).collect_vec(), expected.collect_vec());
        }
    }
    let sql = "SELECT title_normalized, duration_ms FROM execution_attempts JOIN test_identities USING (identity_id)";
    let in_view = client.warehouse().unwrap().read(|db| db.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?))));
    let sent = days_run
        .iter()
        .flat_map(|(&test, days)| days.iter().map(move |day| (format!("case {test}"), duration_of(test, *day))));
    assert_eq!(in_view.unwrap().into_iter().sorted().collect::<Vec<(String, u32)>>(), sent.sorted().collect_vec());
}

#[test]
fn joining_views_by_id_does_not_compare_every_pair_of_rows() {
    let machine = Machine::on_sqlite();
    let all = (0..TESTS).collect_vec();
    machine.client().ingest((8..12).map(|day| Ok(run_of(&all, day, 20)))).unwrap();
    let db = Connection::open(machine.path("warehouse.db")).unwrap();
    for view in ["execution_attempts", "flake_signals", "quarantine_records", "retry_budget_ledger"] {
        let count = |from: &str| {
            let mut query = db.prepare(&format!("SELECT count(*) FROM {from}")).unwrap();
            (query.query_row([], |row| row.get::<_, i32>(0)).unwrap(), query.get_status(StatementStatus::VmStep))
        };
        let ((rows, _), (joined, steps)) =
            (count(view), count(&format!("{view} JOIN test_identities USING (identity_id)")));
        assert!(rows >= 45 && joined == rows, "{view} has {rows} rows, and {joined} when joined");
        assert!(steps < 300 * (rows + TESTS as i32), "{view} took {steps} steps");
    }
}

#[test]
fn a_long_chain_is_checked_to_its_last_link_and_across_its_stretches() {
    const EVENTS: i64 = 20_001;
    let machine = Machine::on_sqlite();
    let written = machine.client().warehouse().unwrap().write(|tx| {
        tx.change(&mut mirror::settings(&**tx)?, &Actor::system(), |change| {
            (0..EVENTS).for_each(|_| _ = change.test_event(EventKind::Note, TestId::default(), "noted"));
            Ok(())
        })
    });
    assert_eq!(machine.json(&["audit", "verify"])["head"]["hash"], written.unwrap().pop().unwrap().hash);
    let db = Connection::open(machine.path("warehouse.db")).unwrap();
    db.execute_batch("DROP TRIGGER events_are_never_updated; DROP TRIGGER events_are_never_deleted").unwrap();
    // Each forgery is earlier than the last, so it is the first fault.
    for (forgery, fault) in [
        ("UPDATE events SET reason = 'other' WHERE seq = 20001", "event 20001 has been altered"),
        ("UPDATE events SET repo = '' WHERE seq = 10002", "event 10002 has been altered"),
        ("DELETE FROM events WHERE seq = 10001", "event 10001 is missing"),
        ("UPDATE events SET hash = zeroblob(32) WHERE seq = 10000", "event 10000 has been altered"),
        ("UPDATE events SET actor = CAST(x'ff' AS TEXT) WHERE seq = 7", "event 7 has been altered"),
        ("UPDATE events SET seq = 0 WHERE seq = 6", "event 1 has been altered"),
    ] {
        db.execute_batch(forgery).unwrap();
        assert!(machine.exits(1, &["audit", "verify"]).stdout.contains(fault), "{forgery}");
    }
}

#[test]
fn a_first_sync_of_several_pages_leaves_a_whole_cache() {
    let machine = Machine::default();
    let client = machine.client();
    let cache = Cache::open(&Home::within(&machine.path("other home")), &client).unwrap();
    let sql = "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name";
    let schema = || cache.read(|db| db.all(sql, &[], |row| row.get::<String>(0))).unwrap();
    let when_empty = schema();
    client.ingest([Ok(run_of(&(0..10_500).collect_vec(), 0, usize::MAX))].into_iter()).unwrap();
    cache.pull(&client).unwrap();
    assert_eq!(schema(), when_empty);
    assert_eq!(cache.repos().unwrap(), [(REPO.into(), 10_500)]);
    let last = cache.find_test("case 10499", None).unwrap();
    assert_eq!(cache.find_test(&last.to_string(), None), Ok(last));
}

#[test]
fn a_longer_window_reaches_every_signal_however_the_reading_is_shared() {
    let machine = Machine::default();
    let (client, all) = (machine.client(), (0..600).collect_vec());
    // A job run for each few tests, so that none has failures enough for an outage.
    let runs = [2, 9, 11].into_iter().cartesian_product(all.chunks(3)).map(|(day, tests)| {
        let mut run = run_of(tests, day, 1);
        run.job.job_run_id = format!("{day}-{}", tests[0]);
        Ok(run)
    });
    client.ingest(runs).unwrap();
    let failures = || {
        let signals = client.warehouse().unwrap().read(mirror::entities::all::<Signal>).unwrap();
        signals.iter().map(|signal| (signal.verdict, signal.fail_count)).dedup_with_count().collect_vec()
    };
    assert_eq!(failures(), [(600, (Verdict::Flaky, 2))]);
    machine.ok(&[
        "policy",
        "apply",
        &machine.write("long.toml", "[signals]\nwindow_days = 14"),
        "--reason",
        "rare flakes",
    ]);
    assert_eq!(failures(), [(600, (Verdict::Flaky, 3))]);
}
