//! Decisions that reach more tests than one batch holds, so that several connections share the work.

use flakedesk::clock::new_decision_id;
use flakedesk::domain::decision::{Decision, ImportOwners};
use flakedesk::domain::owner::Codeowners;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::machine::{Machine, REPO};
use crate::story::{CART, Case, TICKET};

const TESTS: usize = 600;

/// Each test has its own error, and flakes twice, three times or four. The first, which flakes twice, is quarantined.
fn crowd() -> (Machine, String) {
    let machine = Machine::default();
    let cases = (0..TESTS).map(|number| {
        let word: String = format!("{number:03}").bytes().map(|digit| char::from(digit - b'0' + b'k')).collect();
        Case { title: format!("lists {word}").leak(), error: format!("Error: no {word}").leak(), ..CART }
    });
    let cases = cases.collect_vec();
    for run in 0..8 {
        let went = |number: usize| if run % 2 == 0 && run / 2 < 2 + number % 3 { "fp" } else { "p" };
        let cases = cases.iter().enumerate().map(|(number, case)| case.went(went(number))).collect_vec();
        assert_eq!(machine.job("ingest", &cases, &["--host", "left"]).code, 0);
    }
    let first = machine.json(&["promote", cases[0].title, "--ticket", TICKET, "--owner", "payments"]);
    assert_eq!(candidates(&machine).len(), TESTS - 1);
    (machine, first["id"].as_str().unwrap().into())
}

fn candidates(machine: &Machine) -> Vec<Value> {
    machine.list(&["queue", "candidates"])
}

fn apply(machine: &Machine, policy: &str) {
    machine.ok(&["policy", "apply", &machine.write("policy.toml", policy), "--reason", "review"]);
}

#[test]
fn a_new_policy_reaches_every_signal_and_record() {
    let (machine, quarantined) = crowd();
    let standing = || {
        let test = machine.json(&["show", &quarantined]);
        (candidates(&machine).len(), json!([test["signal"]["verdict"], test["quarantine"]["state"]]))
    };
    apply(&machine, "[signals]\nmin_flakes = 4");
    assert_eq!(standing(), (TESTS / 3, json!(["watch", "active"])));
    assert_eq!(machine.events("rejection").len(), TESTS / 3 * 2 - 1);

    // One branch that is not the default proves nothing.
    apply(&machine, "[branches]\ndefault = ['trunk']");
    assert_eq!(standing(), (0, json!(["watch", "active"])));
    apply(&machine, "[branches]\ndefault = ['trunk', 'main']");
    assert_eq!(standing(), (TESTS - 1, json!(["flaky", "active"])));

    // Judging must see the records that the same policy has just handed over.
    apply(&machine, "[signals]\nmin_flakes = 3\n[routing]\ndefault_team = 'web'");
    let owners = candidates(&machine).into_iter().map(|mut test| test["quarantine"]["ownerTeam"].take());
    assert_eq!(owners.collect_vec(), vec!["web"; TESTS / 3 * 2]);
    machine.ok(&["audit", "verify"]);
}

#[test]
fn an_incident_does_to_every_victim_what_its_preview_said() {
    let (machine, _) = crowd();
    let declare = ["incident", "declare", "--from", "1h", "--host", "left", "--reason", "a bad disk"];
    let (previewed, declared) = (machine.json(&[&declare[..], &["--dry-run"]].concat()), machine.json(&declare));
    assert_eq!((declared["shifts"].as_array().unwrap().len(), candidates(&machine).len()), (TESTS, 0));
    assert_eq!(declared["shifts"], previewed["shifts"]);
    machine.ok(&["incident", "lift", declared["id"].as_str().unwrap(), "--reason", "it was not the disk"]);
    assert_eq!(candidates(&machine).len(), TESTS - 1);
}

#[test]
fn new_owners_take_every_record_that_no_person_assigned_in_one_decision() {
    let (machine, quarantined) = crowd();
    let action = ImportOwners(Codeowners::new(REPO, "* @acme/web", false)).into();
    let decision = Decision { id: new_decision_id(), seen: None, action };
    let [receipt, again] = [(); 2].map(|()| machine.client().call(decision.clone()).unwrap());
    assert_eq!((receipt.summary.as_str(), receipt.events.len()), ("1 rule; 599 open records changed owner", TESTS));
    assert!(receipt == again && receipt.events.iter().all(|event| event.decision_id == decision.id));
    let owners = candidates(&machine).into_iter().map(|mut test| test["quarantine"]["ownerTeam"].take());
    assert_eq!(owners.collect_vec(), vec!["@acme/web"; TESTS - 1]);
    assert_eq!(machine.record(&quarantined)["ownerTeam"], "payments");
    machine.ok(&["audit", "verify"]);
}
