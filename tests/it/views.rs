//! Signals, records and assignments, as SQL and the feed show them: by name, however they are stored.

use rusqlite::types::Value as Sql;
use serde_json::{Value, json};

use crate::machine::Machine;
use crate::server::{ask, bearer};
use crate::story::{CART, Case};

impl Machine {
    /// Who has owned a test, as `owner_assignments` tells it.
    pub fn spells(&self, test: &str) -> String {
        let sql = "SELECT owner_team || iif(effective_to IS NULL, '', ' ended') FROM owner_assignments \
                   WHERE identity_id = ?1 ORDER BY effective_from";
        let warehouse = self.client().warehouse().unwrap();
        warehouse.read(|db| db.all(sql, &[test.into()], |row| row.get::<String>(0))).unwrap().join(", ")
    }
}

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
    let page = ask(&machine.serve(), &["POST /v1/changes", &bearer(machine, "viewer")], b"{}");
    let page: Value = serde_json::from_str(&page.body).unwrap();
    let documents = page["entities"].as_array().unwrap().iter().filter(|entity| entity["kind"] == kind);
    let mut documents =
        documents.map(|entity| serde_json::from_str::<Value>(entity["document"].as_str().unwrap()).unwrap());
    documents.find(|document| document["effectiveTo"].is_null()).unwrap()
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
        for column in statement.column_names().map(String::from).collect::<Vec<_>>() {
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

#[test]
fn an_owner_follows_a_merge_and_its_undoing_and_each_spell_is_kept() {
    let (ana, renamed) = (Machine::on_sqlite(), Case { title: "holds on to items", ..CART });
    let old = ana.quarantined(CART, &[]);
    ana.ingest(&[renamed]);
    let new = ana.json(&["show", renamed.title])["id"].as_str().unwrap().to_owned();
    ana.ok(&["alias", &old, &new, "--reason", "renamed"]);
    for person in ["bo", "cy"] {
        if let [pair] = ana.list(&["queue", "collisions"]).as_slice() {
            ana.of(person).ok(&["merge", pair["id"].as_str().unwrap(), "--reason", "the same"]);
        }
    }
    assert_eq!([ana.spells(&old), ana.spells(&new)], ["payments ended", "payments"]);
    ana.ok(&["undo", &ana.events("alias_merge")[0]["seq"].to_string(), "--reason", "not so"]);
    assert_eq!([ana.spells(&old), ana.spells(&new)], ["payments ended, payments", "payments ended"]);
}
