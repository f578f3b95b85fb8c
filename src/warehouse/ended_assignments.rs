//! The `ended_assignments` table: who owned a test before. Only SQL and an import read it; no cache has it.

use itertools::Itertools;

use super::db::{Db, Value, damaged};
use super::mirror::bare;
use crate::domain::Result;
use crate::domain::owner::Assignment;

/// One change may end an assignment twice.
pub fn encode(ended: Vec<Assignment>) -> Result<Vec<String>> {
    ended.into_iter().unique_by(|own| own.id).map(|own| bare::to_json(&own.into()).map_err(damaged)).collect()
}

pub fn append(db: &Db, documents: &[String]) -> Result<()> {
    db.append("ended_assignments", &["document"], &documents.iter().map(Value::from).collect_vec())
}

pub fn all(db: &Db) -> Result<Vec<Assignment>> {
    db.all("SELECT document FROM ended_assignments", &[], |row| serde_json::from_str(row.get(0)?).map_err(damaged))
}
