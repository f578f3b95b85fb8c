//! What time alone does, with the warehouse's clock moved ahead.

use flakedesk::clock;
use flakedesk::domain::actor::Actor;
use flakedesk::domain::decision::{Close, Decision, OnTest};
use flakedesk::domain::escalation::Escalation;
use flakedesk::domain::event::{Event, EventKind};
use flakedesk::domain::{Result, Span, Time};
use flakedesk::warehouse::mirror::entities;
use flakedesk::warehouse::sweep::Sweep;
use flakedesk::warehouse::{Call, Warehouse};

use crate::machine::Machine;
use crate::story::{CART, Case, STEADY, TICKET};

const COUPON: Case = Case { title: "applies a coupon", error: "Error: coupon service reset", ..CART };

fn after<C: Call>(machine: &Machine, days: i64, call: C) -> Result<C::Reply> {
    let warehouse = Warehouse::open_file(&machine.path("warehouse.db"))?;
    warehouse.set_clock(Some(warehouse.now() + Span::days(days)));
    warehouse.call(&Actor::self_declared("ana"), call)
}

fn triggers_after(machine: &Machine, days: i64) -> Vec<String> {
    let trigger = |mut event: Event| event.detail.remove("trigger");
    let mut triggers: Vec<_> = after(machine, days, Sweep {}).unwrap().into_iter().filter_map(trigger).collect();
    triggers.sort();
    triggers
}

#[test]
fn an_expiry_is_raised_once_a_day_pages_when_unanswered_and_never_moves() {
    let ana = Machine::on_sqlite();
    let test = ana.quarantined(CART, &["--days", "2"]);
    let expiry = ana.record(&test)["expiresAt"].clone();
    let raised = [1, 3, 3, 5].map(|days| triggers_after(&ana, days).join(" "));
    assert_eq!(raised, ["", "expired", "", "expired_unanswered"]);
    assert_eq!(ana.record(&test)["expiresAt"], expiry);
}

#[test]
fn unacked_candidates_stalled_fixes_and_full_quotas_are_raised() {
    let ana = Machine::on_sqlite();
    ana.ok(&["policy", "apply", &ana.write("policy.toml", "[quarantine]\nteam_quota = 0"), "--reason", "none allowed"]);
    let fixing = ana.quarantined(CART, &[]);
    ana.ok(&["assign", &fixing, "--user", "bo"]);
    ana.ok(&["start-fix", &fixing]);
    ana.candidate(COUPON);
    assert_eq!(triggers_after(&ana, 3), ["over_quota", "unacked_candidate"]);
    assert_eq!(triggers_after(&ana, 5), ["over_quota", "stalled_fix", "unacked_candidate"]);
    assert!(ana.record(&fixing)["ownerUser"].is_null());
}

#[test]
fn new_rules_of_ownership_answer_no_escalation_and_review_no_record() {
    let ana = Machine::on_sqlite();
    let test = ana.candidate(CART);
    assert_eq!(triggers_after(&ana, 3), ["unacked_candidate"]);
    ana.ok(&["policy", "apply", &ana.write("policy.toml", "[routing]\ndefault_team = 'web'"), "--reason", "route"]);
    ana.ok(&["owners", "import", &ana.write("CODEOWNERS", "* @acme/pay")]);
    let seen_to = || {
        let raised = ana.client().warehouse().unwrap().read(entities::all::<Escalation>).unwrap();
        (raised[0].answered_by.is_some(), ana.record(&test)["lastReviewedAt"].is_string())
    };
    assert_eq!((ana.events("owner_change").len(), seen_to()), (2, (false, false)));
    ana.ok(&["assign", &test, "--owner", "platform"]);
    assert_eq!(seen_to(), (true, true));
}

#[test]
fn a_candidate_is_withdrawn_when_its_evidence_lapses() {
    let ana = Machine::on_sqlite();
    ana.candidate(CART);
    let kinds: Vec<_> = after(&ana, 9, Sweep {}).unwrap().iter().map(|event| event.kind).collect();
    assert_eq!(kinds, [EventKind::Rejection]);
}

fn close_as_deleted(machine: &Machine, days: i64, test: &str) -> Result<()> {
    let step = Close { deleted: true, reason: "the page is gone".into(), fixed: false };
    let action = OnTest { test: test.parse().unwrap(), step }.into();
    after(machine, days, Decision { id: clock::new_decision_id(), seen: None, action }).map(drop)
}

fn ingest_days_ago(machine: &Machine, days: i64, cases: &[Case], flags: &[&str]) {
    let at = (clock::now() - Span::days(days)).to_string();
    assert_eq!(machine.job("ingest", cases, &[&["--at", &at], flags].concat()).code, 0);
}

#[test]
fn a_silent_job_shows_no_deletion_but_a_lasting_skip_does() {
    let ana = Machine::on_sqlite();
    ingest_days_ago(&ana, 6, &[CART, STEADY], &[]);
    ingest_days_ago(&ana, 5, &[CART, STEADY], &[]);
    let test = ana.json(&["propose", CART.title, "--reason", "seen locally"])["id"].as_str().unwrap().to_owned();
    ana.ok(&["promote", &test, "--ticket", TICKET, "--owner", "payments", "--any-error"]);
    ana.ok(&["ack", &test, "--note", "the page is gone"]);
    assert!(close_as_deleted(&ana, 10, &test).unwrap_err().message.contains("fell silent"));
    ana.ingest(&[CART.went("s"), STEADY]);
    assert!(ana.ok(&["show", &test]).contains("0 of 20 clean runs, 1 non-evaluable"));
    close_as_deleted(&ana, 10, &test).unwrap();
}

#[test]
fn a_retracted_run_is_not_when_a_test_last_ran() {
    let ana = Machine::on_sqlite();
    ingest_days_ago(&ana, 60, &[CART, STEADY], &[]);
    let days_ago = || {
        let last_seen = |case: Case| ana.json(&["show", case.title])["lastSeenAt"].as_str().unwrap().parse::<Time>();
        [CART, STEADY].map(|case| (clock::now() - last_seen(case).unwrap()).as_days().round())
    };
    assert_eq!(days_ago(), [60.0, 60.0]);
    ingest_days_ago(&ana, 40, &[CART], &[]);
    ingest_days_ago(&ana, 0, &[CART, STEADY], &["--job-run", "mistake"]);
    // A move writes the test's own row again, with the time in it.
    ingest_days_ago(&ana, 0, &[Case { file: "moved/cart.spec.ts", ..CART }], &["--job-run", "mistake"]);
    assert_eq!(days_ago(), [0.0, 0.0]);
    ana.ok(&["retract", "mistake", "--reason", "the wrong report"]);
    assert_eq!(days_ago(), [40.0, 60.0]);
}

#[test]
fn an_outage_is_raised_once_and_a_drifting_budget_until_it_is_reconciled() {
    let ana = Machine::on_sqlite();
    let victims = (0..6).map(|number| Case { title: format!("lists page {number}").leak(), ..CART.went("fp") });
    ana.ingest(&victims.collect::<Vec<_>>());
    let tamper = "UPDATE entities SET document = json_set(document, '$.spentAttempts', 1) WHERE kind = 'budgets'";
    rusqlite::Connection::open(ana.path("warehouse.db")).unwrap().execute(tamper, []).unwrap();
    ana.run(&["budget", "reconcile"]);
    ana.ok(&["sweep"]);
    let raised = ana.events("escalation").into_iter().map(|mut event| event["detail"]["trigger"].take());
    assert_eq!(raised.collect::<Vec<_>>(), ["outage", "budget_drift"]);
    assert_eq!(triggers_after(&ana, 1), ["budget_drift"]);
    ana.ok(&["budget", "reconcile"]);
    assert!(triggers_after(&ana, 2).is_empty());
}

#[test]
fn a_test_closes_as_deleted_only_when_it_is_long_gone_and_its_owner_agrees() {
    let ana = Machine::on_sqlite();
    let test = ana.quarantined(CART, &[]);
    let close = |days| close_as_deleted(&ana, days, &test);
    assert!(close(13).unwrap_err().message.contains("only after 14 days"));
    assert!(close(15).unwrap_err().message.contains("owner's ack"));
    ana.ok(&["ack", &test, "--note", "we removed it"]);
    close(15).unwrap();
    assert_eq!(ana.record(&test)["state"], "closed_deleted");
}
