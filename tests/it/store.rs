//! The warehouse file and its caches: tampering, restoring, foreign files, and caches that must agree.

use flakedesk::cache::{Cache, EventFilter};
use flakedesk::client::{Client, Location};
use flakedesk::domain::search::Query;
use flakedesk::home::Home;
use flakedesk::warehouse::mirror::entities;
use rusqlite::Connection;

use crate::machine::{Machine, fresh};
use crate::story::{CART, Case, STEADY, TICKET};

fn sql(machine: &Machine, script: &str) -> rusqlite::Result<()> {
    Connection::open(machine.path("warehouse.db"))?.execute_batch(script)
}

#[test]
fn the_database_refuses_a_rewrite_and_verify_finds_a_forced_one() {
    let ana = Machine::on_sqlite();
    ana.ok(&["ack", &ana.quarantined(CART, &[]), "--note", "ours"]);
    ana.ok(&["audit", "verify"]);
    for rewrite in ["UPDATE events SET actor = 'bo'", "DELETE FROM events", "REPLACE INTO events SELECT * FROM events"]
    {
        assert!(sql(&ana, rewrite).unwrap_err().to_string().contains("append-only"));
    }
    sql(&ana, "DROP TRIGGER events_are_never_deleted; DELETE FROM events WHERE kind = 'owner_ack'").unwrap();
    assert!(ana.exits(1, &["audit", "verify"]).stdout.contains("cut short"));
    assert!(ana.exits(0, &["queue", "active"]).stderr.contains("AUDIT TRAIL HAS CHANGED"));
    sql(&ana, "DROP TRIGGER events_are_never_updated; UPDATE events SET actor = 'bo' WHERE seq = 2").unwrap();
    assert!(ana.of("bo").exits(1, &["audit", "verify"]).stdout.contains("event 2 has been altered"));
}

#[test]
fn a_restored_warehouse_is_noticed_even_once_it_has_moved_on() {
    let ana = Machine::on_sqlite();
    let test = ana.candidate(CART);
    std::fs::copy(ana.path("warehouse.db"), ana.path("backup.db")).unwrap();
    ana.ok(&["promote", &test, "--ticket", TICKET, "--owner", "payments"]);
    std::fs::copy(ana.path("backup.db"), ana.path("warehouse.db")).unwrap();
    (0..4).for_each(|_| drop(ana.of("bo").ok(&["note", &test, "--note", "after the restore"])));
    assert!(ana.exits(0, &["queue", "candidates"]).stderr.contains("cache was rebuilt"));
    assert_eq!(ana.record(&test)["state"], "candidate");
    ana.ok(&["audit", "trust"]);
    assert_eq!(ana.exits(0, &["queue", "candidates"]).stderr, "");
}

#[test]
fn a_newer_or_foreign_database_is_refused_untouched() {
    let [newer, foreign, text] = [(); 3].map(|()| Machine::on_sqlite());
    newer.ingest(&[CART]);
    sql(&newer, "UPDATE schema_version SET version = 99").unwrap();
    sql(&foreign, "CREATE TABLE recipes (name TEXT)").unwrap();
    text.write("warehouse.db", "a shopping list, and long enough to be mistaken for a header ".repeat(3));
    for (machine, cause) in
        [(newer, "newer flakedesk"), (foreign, "not a flakedesk warehouse"), (text, "not a database")]
    {
        let before = std::fs::read(machine.path("warehouse.db")).unwrap();
        let output = machine.job("ingest", &[STEADY], &[]);
        assert!(output.code >= 2 && output.stderr.contains(cause), "{}", output.stderr);
        assert_eq!(std::fs::read(machine.path("warehouse.db")).unwrap(), before);
    }
}

#[test]
fn a_cache_after_any_series_of_syncs_equals_a_fresh_one() {
    const CASES: [Case; 4] =
        [CART, STEADY, Case { title: "keeps item after login", ..CART }, Case { file: "old/cart.ts", ..CART }];
    let ana = Machine::on_sqlite();
    let client = Client::new(Location::File(ana.path("warehouse.db")), "ana");
    let open = || Cache::open(&Home::within(&ana.path(&format!("cache-{}", fresh()))), &client).unwrap();
    let contents = |cache: &Cache| {
        cache.pull(&client).unwrap();
        let mut rows = cache.read(|db| entities::changed(db, -1, i64::MAX)).unwrap();
        rows.sort_by_key(|row| (row.kind.clone(), row.key));
        let tests = cache.search(&Query::new(""), None, usize::MAX).unwrap().tests;
        (rows, tests, cache.events(&EventFilter::default()).unwrap())
    };
    let (follower, mut random) = (open(), fastrand::Rng::with_seed(7));
    for step in 0..60 {
        let cases: Vec<_> = CASES
            .iter()
            .filter_map(|case| {
                Some(case.went(random.choice(["p", "p", "fp", "ff", ""]).filter(|went| !went.is_empty())?))
            })
            .collect();
        let tests = contents(&open()).1;
        let mut test = || random.choice(&tests).map(|test| test.id.to_string()).unwrap_or_default();
        let (one, other) = (test(), test());
        match random.u8(0..8) {
            0 => ana.run(&["promote", &one, "--ticket", TICKET, "--owner", "payments"]),
            1 => ana.run(&["reject", &one, "--reason", "no"]),
            2 => ana.run(&["alias", &one, &other, "--reason", "alike"]),
            3 => {
                let pair = ana.list(&["queue", "collisions"]).pop().map(|pair| pair["id"].as_str().unwrap().to_owned());
                ana.of(["bo", "cy"][step % 2]).run(&["merge", &pair.unwrap_or_default(), "--reason", "same"])
            }
            _ => ana.job("ingest", &cases, &[]),
        };
        if random.bool() {
            assert_eq!(contents(&follower), contents(&open()), "after step {step}");
        }
    }
    assert!(contents(&follower).2.len() > 5, "the story did too little to show anything");
}
