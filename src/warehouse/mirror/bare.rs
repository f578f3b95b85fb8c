//! The kinds of entity that come in thousands are stored as JSON arrays, since field names would be half of their bytes.
//!
//! Serde reads a struct from an array or an object alike, and the SQL views go by position. So a new field goes last, in
//! its struct and here, with a default.

use serde::{Serialize, Serializer};

use crate::domain::entity::Row;
use crate::domain::owner::Assignment;
use crate::domain::record::{EntryEvidence, ExitCriteria, Progress, Record, Scope, Version};
use crate::domain::signal::{FailureGroup, Signal};

pub fn to_json(row: &Row) -> serde_json::Result<String> {
    match row {
        Row::Record(record) => serde_json::to_string(&Bare(&**record)),
        Row::Signal(signal) => serde_json::to_string(&Bare(&**signal)),
        Row::Assignment(assignment) => serde_json::to_string(&Bare(&**assignment)),
        named => named.to_json(),
    }
}

/// A value without its fields' names.
struct Bare<'a, T>(&'a T);

trait Fields {
    fn in_order<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error>;
}

impl<T: Fields> Serialize for Bare<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.in_order(serializer)
    }
}

impl<T: Fields> Fields for Option<T> {
    fn in_order<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_ref().map(Bare).serialize(serializer)
    }
}

impl<T: Fields> Fields for Vec<T> {
    fn in_order<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(Bare))
    }
}

macro_rules! bare {
    ($($kind:ident { $($field:ident $(: $nested:ident)?),* })*) => {
        $(impl Fields for $kind {
            fn in_order<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeSeq;
                let (Self { $($field),* }, mut array) = (self, serializer.serialize_seq(None)?);
                $(array.serialize_element(&$($nested)?($field))?;)*
                array.end()
            }
        })*

        #[test]
        fn fields_are_written_in_the_order_that_they_are_read_in() {
            $(assert_eq!(tests::fields_as_read::<$kind>(), [$(stringify!($field)),*].join(" ").replace('_', ""));)*
        }
    };
}

bare! {
    Record {
        id, test_id, state, version: Bare, reason, created_by, classifier_version, automatic, withdrawn, entered_at,
        expires_at, closed_at, last_reviewed_at, reopen_of_quarantine_id, earlier_age_ms, owner_team, owner_user, ack,
        ticket_url, ticket_closed, tier, exit_criteria: Bare, scope: Bare, containment, cause, incident_url, capability,
        critical, substitute, risk_accepted_by, mitigation, entry_evidence: Bare, extensions, request, fix,
        progress: Bare, counting_since, exiting_since
    }
    Version { decision, actor, kind, at }
    ExitCriteria {
        min_green_runs, max_allowed_flips, max_age_days, require_owner_ack, require_ticket_closed, count_branch_scope,
        count_job_names, ignore_skipped_as_green, require_distinct_commits
    }
    Scope { any_error, signatures }
    EntryEvidence {
        why, failure_rate, variants, axis, first_failure_commit, last_failure_commit, attempts, classifier_version
    }
    Progress { green_runs, flips, non_evaluable_runs, verified, pace, failure_rate_after, last_run_at }
    Signal {
        test_id, verdict, why, classifier_version, policy_version, window_start, window_end, recheck_at, pass_count,
        fail_count, flip_count, flake_score, failure_rate, failure_rate_interval, minutes_lost, jobs_blocked, axis,
        fails_with, recent, daily, failures: Bare, variants, sample_attempts, first_failure_commit, last_failure_commit,
        last_flake_at, last_default_branch_flake_at, pace, red
    }
    FailureGroup { signature, count, flaky, incident, message, last_at, branch, commit, job_url }
    Assignment {
        id, test_id, owner_team, owner_user, routing_rule_id, codeowners_path, escalation_slack_channel,
        oncall_rotation_id, sla_ack_hours, effective_from, effective_to
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde::de::{DeserializeOwned, Deserializer, Error, Visitor, value};

    use super::*;

    /// As warehouses hold them. A line is never changed or removed, only added.
    const STORED: &str = include_str!("../../../tests/fixtures/stored-entities.txt");

    #[test]
    fn what_has_been_stored_is_read_as_it_was_meant() {
        for [kind, stored, meant] in STORED.lines().map(|line| line.split('\t').collect_array().unwrap()) {
            let row = Row::from_json(kind, stored).unwrap();
            assert_eq!(row, Row::from_json(kind, meant).unwrap());
            assert_eq!(row, Row::from_json(kind, &to_json(&row).unwrap()).unwrap());
        }
    }

    /// Refuses to read a struct, with the names of its fields as the reason.
    struct Nosy;

    impl<'de> Deserializer<'de> for Nosy {
        type Error = value::Error;

        fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: &[&str], _: V) -> Result<V::Value, Self::Error> {
            Err(Error::custom(fields.join(" ")))
        }

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(Error::custom("not a struct"))
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    pub fn fields_as_read<T: DeserializeOwned>() -> String {
        T::deserialize(Nosy).map(drop).unwrap_err().to_string().to_lowercase()
    }
}
