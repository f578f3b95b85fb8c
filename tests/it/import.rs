//! Taking over another tracker's database. These need a cluster: see `.ci/with-postgres`.

use flakedesk::clock;
use flakedesk::domain::Time;
use serde_json::{Value, json};

use crate::cluster::Database;
use crate::machine::Machine;

/// The tracker, and an address for it at which every write is refused.
fn tracker() -> (Database, String) {
    let database = Database::create().expect("FLAKEDESK_TEST_POSTGRES names a cluster");
    database.connect().batch_execute(include_str!("../fixtures/import/tracker.sql")).unwrap();
    let url = format!("{}?options=-cdefault_transaction_read_only%3Don", database.url());
    (database, url)
}

fn counts(summary: &Value) -> [u64; 7] {
    ["tests", "attempts", "aliases", "records", "events", "owners", "budgets"]
        .map(|what| summary[what].as_u64().unwrap())
}

fn days_ago(time: &Value) -> i64 {
    (clock::now() - time.as_str().unwrap().parse::<Time>().unwrap()).as_days().round() as i64
}

#[test]
#[ignore = "needs PostgreSQL"]
fn history_keeps_its_age_and_no_quarantine_arrives_as_a_quiet_mute() {
    let ((_tracker, url), ana) = (tracker(), Machine::default());
    let rehearsed = ana.json(&["import", "postgres", &url, "--dry-run"]);
    assert!(ana.list(&["tests"]).is_empty() && ana.list(&["audit"]).is_empty());
    let imported = ana.json(&["import", "postgres", &url]);
    assert_eq!((counts(&rehearsed), counts(&imported)), ([7, 9, 1, 5, 2, 2, 2], [7, 9, 1, 5, 2, 2, 2]));
    assert_eq!(imported["notes"].as_array().unwrap().len(), 4, "{imported}");

    let proper = ana.record("proper");
    assert_eq!((&proper["state"], &proper["ownerTeam"]), (&json!("active"), &json!("payments")));
    assert_eq!((days_ago(&proper["enteredAt"]), days_ago(&proper["expiresAt"])), (10, -5));
    assert_eq!(proper["exitCriteria"]["minGreenRuns"], 20);
    assert_eq!(ana.record("ticketless")["state"], "candidate");
    assert_eq!(days_ago(&ana.record("endless")["expiresAt"]), 170);
    assert_eq!(days_ago(&ana.record("distant")["expiresAt"]), -30);
    assert_eq!(ana.record("mended")["state"], "closed_fixed");

    assert_eq!(ana.list(&["tests"]).len(), 6);
    assert_eq!(ana.json(&["show", "steady"])["ownerTeam"], "search");
    let promotion = ana.list(&["audit", "proper"]).into_iter().find(|event| event["toState"] == "active").unwrap();
    assert_eq!((&promotion["actor"], &promotion["detail"]["importedBy"]), (&json!("bo"), &json!("ana")));
    assert_eq!(days_ago(&promotion["at"]), 10);
    assert_eq!(ana.list(&["budget", "list"]).iter().filter(|budget| budget["setBy"] == "ana").count(), 2);
    ana.ok(&["audit", "verify"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn importing_again_brings_what_is_new_and_leaves_what_was_decided_here() {
    let ((tracker, url), admin) = (tracker(), Machine::on_sqlite());
    let server = admin.serve();
    let (bo, import) = (admin.holder(&server, "bo", "admin"), ["import", "postgres", &url]);
    admin.holder(&server, "cy", "reviewer").exits(4, &import);
    bo.ok(&import);
    let (trail, expiry) = (bo.events("import"), bo.record("distant")["expiresAt"].take());
    assert_eq!(counts(&bo.json(&import)), [0; 7]);
    assert_eq!(bo.events("import"), trail);

    bo.ok(&["reject", "proper", "--reason", "not a flake"]);
    let news = "INSERT INTO execution_attempts SELECT id('late'), id('mended'), pipeline_run_id, job_run_id, NULL, branch, \
                commit_sha, 1, 'timedOut', NULL, started_at, 5 FROM execution_attempts WHERE attempt_id = id('steady601'); \
                UPDATE quarantine_records SET state = 'fix_in_progress' WHERE identity_id IN (id('proper'), id('distant'))";
    tracker.connect().batch_execute(news).unwrap();
    assert_eq!(counts(&bo.json(&import)), [0, 1, 0, 1, 0, 0, 0]);
    assert_eq!(bo.ok(&["export", "attempts"]).lines().count(), 10);
    assert_ne!(bo.record("proper")["state"], "fix_in_progress");
    let distant = bo.record("distant");
    assert_eq!((&distant["state"], &distant["expiresAt"]), (&json!("fix_in_progress"), &expiry));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_source_that_cannot_be_read_whole_stores_nothing() {
    let ((tracker, url), ana) = (tracker(), Machine::default());
    tracker.connect().batch_execute("UPDATE execution_attempts SET status = 'flaky' WHERE attempt_number = 2").unwrap();
    assert!(ana.exits(2, &["import", "postgres", &url]).stderr.contains("`flaky` is not a known status"));
    assert!(ana.exits(2, &["import", "postgres", &ana.postgres().url()]).stderr.contains("no table test_identities"));
    assert!(ana.list(&["tests"]).is_empty());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn importing_again_follows_a_change_of_owner_and_keeps_each_spell_once() {
    let ((tracker, url), ana) = (tracker(), Machine::on_sqlite());
    let end = "UPDATE owner_assignments SET effective_to = ago(1) WHERE effective_to IS NULL;";
    let next = "INSERT INTO owner_assignments VALUES (id('next'), id('steady'), 'shop', 'default', ago(1), NULL)";
    for (change, new, owner, spells) in [
        (String::new(), 2, json!("search"), "web ended, search"),
        (format!("{end} {next}"), 2, json!("shop"), "web ended, search ended, shop"),
        (end.into(), 1, Value::Null, "web ended, search ended, shop ended"),
        (String::new(), 0, Value::Null, "web ended, search ended, shop ended"),
    ] {
        tracker.connect().batch_execute(&change).unwrap();
        assert_eq!(ana.json(&["import", "postgres", &url])["owners"], new);
        let steady = ana.json(&["show", "steady"]);
        assert_eq!(steady["ownerTeam"], owner);
        assert_eq!(ana.spells(steady["id"].as_str().unwrap()), spells);
    }
}
