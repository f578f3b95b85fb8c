//! Deciding from the command line: promotion, extension, ownership, the policy and the audit trail.

use serde_json::json;

use crate::machine::Machine;
use crate::story::{CART, Case, STEADY, TICKET};

#[test]
fn bad_decisions_name_their_cause_and_change_nothing() {
    let ana = Machine::default();
    let test = ana.candidate(CART);
    let before = ana.list(&["audit"]);
    let too_long = "x".repeat(65 * 1024);
    let promote = ["promote", &test, "--ticket", TICKET, "--owner", "payments"];
    for (code, cause, arguments) in [
        (2, "no test in acme/shop matches `nonsense`", vec!["reject", "nonsense", "--reason", "x"]),
        (2, "2 tests match `checkout`", vec!["reject", "checkout", "--reason", "x"]),
        (2, "the reason is blank", vec!["reject", &test, "--reason", " "]),
        (2, "limit of 64 KiB", vec!["reject", &test, "--reason", &too_long]),
        (2, "nobody owns this test", promote[..4].to_vec()),
        (2, "not an http(s) link", vec!["promote", &test, "--ticket", "QA-17", "--owner", "payments"]),
        (3, "allows 1 to 30 days", [&promote[..], &["--days", "31"]].concat()),
        (3, "needs a substitute", [&promote[..], &["--critical"]].concat()),
        (3, "needs a substitute", [&promote[..], &["--containment", "skip"]].concat()),
        (3, "needs its own incident", [&promote[..], &["--cause", "product-bug"]].concat()),
        (3, "only a candidate", vec!["extend", &test, "--reason", "x"]),
        (3, "no open record", vec!["ack", STEADY.title, "--note", "x"]),
    ] {
        let stderr = ana.exits(code, &arguments).stderr;
        assert!(stderr.contains(cause) && stderr.contains("hint: "), "{cause}: {stderr}");
    }
    assert_eq!(ana.list(&["audit"]), before);
}

#[test]
fn a_second_extension_takes_a_second_person() {
    let ana = Machine::default();
    let test = ana.quarantined(CART, &["--days", "2"]);
    assert_eq!(ana.list(&["queue", "expiring"]).len(), 1);
    ana.ok(&["extend", &test, "--days", "3", "--reason", "waits for the vendor"]);
    let extended = ana.record(&test)["expiresAt"].clone();
    assert!(ana.ok(&["extend", &test, "--days", "9", "--reason", "still waiting"]).contains("second person"));
    ana.exits(3, &["approve", &test]);
    assert_eq!(ana.record(&test)["expiresAt"], extended);
    ana.of("bo").ok(&["approve", &test]);
    assert_eq!(ana.list(&["queue", "expiring"]).len(), 0);
    assert_eq!(ana.events("expiry_extension")[1]["detail"]["approvers"], "ana, bo");
}

#[test]
fn a_rejected_candidate_returns_only_on_new_evidence() {
    let ana = Machine::default();
    let test = ana.candidate(CART);
    ana.ok(&["reject", &test, "--reason", "already fixed"]);
    ana.ingest(&[CART, STEADY]);
    assert_eq!(ana.record(&test)["state"], "rejected");
    ana.ingest(&[CART.went("fp"), STEADY]);
    assert_eq!(ana.record(&test)["state"], "candidate");
}

#[test]
fn owners_follow_the_rules_until_a_person_assigns_one() {
    let ana = Machine::default();
    let test = ana.candidate(CART);
    let owner = || ana.json(&["show", &test])["ownerTeam"].take();
    ana.ok(&["policy", "apply", &ana.write("policy.toml", "[routing.suites]\ncheckout = 'web'"), "--reason", "route"]);
    assert_eq!(owner(), "web");
    let imported = ana
        .exits(0, &["owners", "import", &ana.write("CODEOWNERS", "\u{feff}/tests/ @acme/pay\r\n/docs/ writers\r\n")]);
    assert!(imported.stderr.contains("line 2 is ignored"));
    assert_eq!(owner(), "@acme/pay");
    ana.ok(&["assign", &test, "--owner", "platform"]);
    ana.ok(&["owners", "import", &ana.write("CODEOWNERS", "* @acme/other")]);
    assert_eq!(owner(), "platform");
    let owners: Vec<_> = ana.events("owner_change").iter().map(|event| event["detail"]["owner"].clone()).collect();
    assert_eq!(owners, ["web", "@acme/pay", "platform"]);
}

#[test]
fn an_assignment_follows_its_teams_contacts() {
    let ana = Machine::on_sqlite();
    ana.candidate(CART);
    for (channel, quota) in [("#web", 1), ("#web", 2), ("#shop", 2)] {
        let policy =
            format!("[routing]\ndefault_team = 'web'\n[teams.web]\nslack_channel = '{channel}'\nquota = {quota}");
        ana.ok(&["policy", "apply", &ana.write("policy.toml", policy), "--reason", "contacts"]);
    }
    let sql = "SELECT escalation_slack_channel, effective_to IS NULL FROM owner_assignments ORDER BY effective_from";
    let spells = ana.client().warehouse().unwrap().read(|db| db.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?))));
    assert_eq!(spells.unwrap(), [("#web".to_owned(), false), ("#shop".to_owned(), true)]);
    assert_eq!(ana.events("owner_change").len(), 1);
}

#[test]
fn an_ack_says_whether_an_owner_gave_it() {
    let ana = Machine::default();
    let test = ana.quarantined(CART, &[]);
    ana.ok(&[
        "policy",
        "apply",
        &ana.write("policy.toml", "[teams.'@acme/payments']\nmembers = ['bo']"),
        "--reason",
        "teams",
    ]);
    ana.ok(&["ack", &test, "--by", "bo", "--note", "said so in the review"]);
    ana.of("bo").ok(&["ack", &test, "--note", "mine"]);
    let acks: Vec<_> =
        ana.events("owner_ack").iter().map(|event| json!([event["actor"], event["detail"]["byOwner"]])).collect();
    assert_eq!(acks, [json!(["ana", "false"]), json!(["bo", "true"])]);
}

#[test]
fn a_policy_is_applied_whole_or_not_at_all() {
    let ana = Machine::default();
    let shown = ana.ok(&["policy", "show"]);
    let bad = ana.write("bad.toml", "[quarantine]\nteam_quota = 3\non_expiry = 'shrug'");
    assert!(ana.exits(2, &["policy", "apply", &bad, "--reason", "x"]).stderr.contains("bad.toml: line 3"));
    assert_eq!(ana.ok(&["policy", "show"]), shown);
    ana.ok(&["policy", "apply", &ana.write("good.toml", shown), "--reason", "the defaults, written out"]);
    assert_eq!(ana.json(&["policy", "show"])["version"], 1);
}

#[test]
fn an_empty_file_or_an_invisible_name_wipes_nothing() {
    let ana = Machine::default();
    let (test, empty) = (ana.quarantined(CART, &[]), ana.write("empty", "\n"));
    assert!(ana.exits(2, &["policy", "apply", &empty, "--reason", "x"]).stderr.contains("the file is empty"));
    assert!(ana.exits(2, &["owners", "import", &empty]).stderr.contains("the file is empty"));
    ana.exits(2, &["assign", &test, "--owner", "\u{200b}"]);
    ana.exits(2, &["reject", &test, "--reason", "\u{feff} \u{2060}"]);
    assert_eq!(ana.record(&test)["ownerTeam"], "payments");
    ana.ok(&["policy", "apply", &ana.write("defaults", "# The defaults"), "--reason", "x"]);
}

#[test]
fn an_invisible_character_makes_no_second_person() {
    let ana = Machine::default();
    let test = ana.quarantined(CART, &["--days", "1", "--critical", "--substitute", "an API check"]);
    ana.ok(&["extend", &test, "--reason", "x"]);
    assert!(ana.exits(3, &["--as", "ana\u{200b}", "approve", &test]).stderr.contains("has already approved"));
}

#[test]
fn a_fix_is_proven_closed_and_doubted_again() {
    let ana = Machine::default();
    let test = ana.quarantined(CART, &["--tier", "nightly", "--substitute", "an API check"]);
    let greens = |count| (0..count).for_each(|_| ana.ingest(&[CART, STEADY]));
    greens(2);
    ana.ok(&["start-fix", &test, "--commit", "abcdef1", "--cause", "a race with the badge"]);
    greens(10);
    assert_eq!([&ana.record(&test)["state"], &ana.record(&test)["greenRuns"]], [&json!("exiting"), &json!(10)]);
    assert!(ana.exits(3, &["close", &test, "--fixed", "--reason", "trust me"]).stderr.contains("the owner's ack"));
    greens(1);
    ana.ok(&["ack", &test, "--note", "fixed"]);
    ana.ok(&["ticket", &test, "--closed"]);
    assert!(ana.ok(&["close", &test, "--fixed", "--reason", "proven"]).contains("still in place: an API check"));
    let closed = ana.record(&test)["id"].clone();

    ana.job("ingest", &[CART.went("fp"), STEADY], &["--branch", "lacks-the-fix"]);
    assert_eq!(ana.record(&test)["state"], "closed_fixed");
    ana.ingest(&[CART.went("fp"), STEADY]);
    assert_eq!(ana.record(&test)["reopenOfQuarantineId"], closed);
}

#[test]
fn names_and_reasons_cannot_drive_the_terminal() {
    let ana = Machine::default();
    let test =
        ana.quarantined(Case { title: "turns \u{202e}round", ..CART }, &["--reason", "\x1b]0;title\x07red \x1b[31m"]);
    for command in [&["show", &test][..], &["audit"], &["queue", "active"], &["tests"]] {
        let text = ana.ok(command);
        assert!(text.contains("turns round") && !text.contains(['\x1b', '\x07']), "{text}");
    }
}
