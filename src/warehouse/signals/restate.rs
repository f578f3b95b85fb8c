//! Judges tests by new thresholds. Their past is the same, so a record is read only if its test's standing changes.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::companions::Companions;
use super::judge::{classify_each, is_news};
use super::past::{Past, TESTS_AT_ONCE};
use crate::domain::Result;
use crate::domain::desk::Desk;
use crate::domain::entity::Row;
use crate::domain::identity::TestKey;
use crate::domain::ids::TestId;
use crate::domain::signal::Signal;
use crate::warehouse::Tx;
use crate::warehouse::mirror::entities;

/// Stores the signals of which only figures change, and returns the tests that must be judged in full.
pub fn signals(tx: &Tx, desk: &Desk, past: &mut Past, tests: &BTreeMap<TestKey, TestId>) -> Result<Vec<TestKey>> {
    let wanted = tests.iter().map(|(key, id)| (*id, *key, past.look_back_start()));
    // The desk's own rows must stay current.
    let (on_desk, wanted): (Vec<_>, Vec<_>) = wanted.partition(|(id, ..)| desk.tests.contains_key(id));
    let (mut left, mut companions) = (on_desk.into_iter().map(|(_, key, _)| key).collect_vec(), Companions::default());
    for batch in wanted.chunks(TESTS_AT_ONCE) {
        let stored = entities::by_keys::<Signal>(&**tx, batch.iter().map(|(id, ..)| *id))?;
        let stored: HashMap<_, _> = stored.iter().map(|signal| (signal.test_id, signal)).collect();
        let mut changed = Vec::new();
        classify_each(past, desk.stored_policy(), batch, |past, mut finding| {
            let before = stored.get(&finding.test).copied();
            finding.explain(past, &mut companions, before)?;
            match (before, finding.signal) {
                (None, None) => {}
                (_, Some(signal)) if !is_news(&signal, before) => {}
                (Some(before), Some(signal)) if signal.stands_as(before) => changed.push(Row::from(signal)),
                // A merged test has no signal of its own, so it comes here and is judged with its survivor.
                _ => left.push(finding.key),
            }
            Ok(())
        })?;
        tx.put(&changed)?;
    }
    Ok(left)
}
