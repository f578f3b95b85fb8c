//! Signals, records and assignments are stored without their fields' names. Those who read them still get each by name.

use rusqlite::types::Value as Sql;
use serde_json::{Value, json};

use crate::machine::Machine;
use crate::story::CART;

/// With as few empty or equal fields as may be, so that a column cannot pass by showing its neighbour.
fn well_documented() -> (Machine, String) {
    let machine = Machine::on_sqlite();
    let policy = "[teams.payments]\nslack_channel = '#pay'\noncall_rotation = 'pay-primary'";
    machine.ok(&["policy", "apply", &machine.write("policy.toml", policy), "--reason", "contacts"]);
    let test = machine.quarantined(CART, &["--days", "3"]);
    machine.ok(&["assign", &test, "--user", "bo"]);
    machine.ok(&["extend", &test, "--days", "2", "--reason", "nearly there"]);
    (machine, test)
}

/// The latest version of an entity, as `/v1/changes` gives it to any program.
fn served(machine: &Machine, kind: &str) -> Value {
    let (server, token) = (machine.serve(), machine.token(kind, "viewer"));
    let page = crate::server::ask(&server, &["POST /v1/changes", &format!("Authorization: Bearer {token}")], b"{}");
    let page: Value = serde_json::from_str(&page.body).unwrap();
    let documents = page["entities"].as_array().unwrap().iter().filter(|entity| entity["kind"] == kind);
    let documents =
        documents.map(|entity| serde_json::from_str::<Value>(entity["document"].as_str().unwrap()).unwrap());
    documents.into_iter().find(|document| document["effectiveTo"].is_null()).unwrap()
}

/// The field that a view's column shows.
fn field(document: &Value, column: &str) -> Value {
    let (document, name) = match column {
        "identity_id" | "signal_id" => (document, "test_id"),
        "quarantine_id" | "assignment_id" => (document, "id"),
        "schema_version" => return json!(1),
        _ => column.strip_prefix("exit_").map_or((document, column), |name| (&document["exitCriteria"], name)),
    };
    let mut fields = document.as_object().unwrap().iter();
    match fields.find(|(own, _)| own.to_lowercase() == name.replace('_', "")).expect(column).1 {
        Value::Bool(holds) => json!(i64::from(*holds)),
        value => value.clone(),
    }
}

#[test]
fn each_column_of_a_view_is_the_field_that_the_feed_and_the_commands_give() {
    let (machine, test) = well_documented();
    let db = rusqlite::Connection::open(machine.path("warehouse.db")).unwrap();
    for (kind, view) in [
        ("signals", "flake_signals"),
        ("records", "quarantine_records"),
        ("assignments", "owner_assignments WHERE effective_to IS NULL"),
    ] {
        let (document, mut statement) = (served(&machine, kind), db.prepare(&format!("SELECT * FROM {view}")).unwrap());
        for column in statement.column_names().into_iter().map(String::from).collect::<Vec<_>>() {
            let shown = match statement.query_one([], |row| row.get(column.as_str())).unwrap() {
                Sql::Text(text) => json!(text),
                Sql::Integer(number) => json!(number),
                Sql::Real(number) => json!(number),
                Sql::Null | Sql::Blob(_) => Value::Null,
            };
            assert_eq!(shown, field(&document, &column), "{column} of {view}");
        }
    }
    assert_eq!(served(&machine, "signals"), machine.json(&["show", &test])["signal"]);
}
