//! Judges tests by new thresholds. Their past is the same, so a record is read only if its test's standing changes.

use foldhash::HashMap;
use itertools::Itertools;

use super::companions::Companions;
use super::judge::{classify_each, is_news};
use super::past::{Past, TESTS_AT_ONCE};
use crate::domain::Result;
use crate::domain::desk::Desk;
use crate::domain::entity::Row;
use crate::domain::identity::Test;
use crate::domain::signal::Signal;
use crate::warehouse::Tx;
use crate::warehouse::mirror::entities;

/// Stores the signals of which only figures change, and returns the tests that must be judged in full.
pub fn signals(tx: &Tx, desk: &Desk, past: &mut Past, tests: Vec<Test>) -> Result<Vec<Test>> {
    // The desk's own rows must stay current, and a merged test is judged with its survivor.
    let (mut left, tests): (Vec<_>, Vec<_>) =
        tests.into_iter().partition(|test| test.merged_into.is_some() || desk.tests.contains_key(&test.id));
    let mut companions = Companions::default();
    for batch in tests.chunks(TESTS_AT_ONCE) {
        let stored = entities::by_keys::<Signal>(&**tx, batch.iter().map(|test| test.id))?;
        let stored: HashMap<_, _> = stored.iter().map(|signal| (signal.test_id, signal)).collect();
        let wanted = batch.iter().map(|test| (test.id, test.key, past.look_back_start())).collect_vec();
        let (mut changed, mut tests) = (Vec::new(), batch.iter());
        classify_each(past, desk.stored_policy(), &wanted, |past, mut finding| {
            let test = tests.next();
            let before = stored.get(&finding.test).copied();
            finding.explain(past, &mut companions, before)?;
            match (before, finding.signal) {
                (None, None) => {}
                (_, Some(signal)) if !is_news(&signal, before) => {}
                (Some(before), Some(signal)) if signal.stands_as(before) => changed.push(Row::from(signal)),
                _ => left.extend(test.cloned()),
            }
            Ok(())
        })?;
        tx.put(&changed)?;
    }
    Ok(left)
}
