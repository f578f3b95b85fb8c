//! Judges tests by new thresholds. Their past is the same, so a record is read only if its test's standing changes, and
//! other connections can share the reading.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::sync_channel;

use foldhash::HashMap;
use itertools::Itertools;

use super::companions::Companions;
use super::judge::{classify_each, is_news};
use super::past::{Past, TESTS_AT_ONCE, Wanted};
use crate::domain::Result;
use crate::domain::classify::burst::OUTAGE_GAP;
use crate::domain::desk::Desk;
use crate::domain::feed::StoredEntity;
use crate::domain::identity::TestKey;
use crate::domain::ids::TestId;
use crate::domain::policy::StoredPolicy;
use crate::domain::signal::Signal;
use crate::warehouse::mirror::entities;
use crate::warehouse::{Tx, readers};

#[derive(Default)]
struct Restated {
    /// The signals of which only figures change.
    changed: Vec<StoredEntity>,
    left: Vec<TestKey>,
}

/// Returns the tests that must be judged in full. The transaction must have changed no run, test, signal or trail of
/// these tests, as they are read from outside it.
pub fn signals(tx: &Tx, desk: &Desk, past: &mut Past, tests: &BTreeMap<TestKey, TestId>) -> Result<Vec<TestKey>> {
    let wanted = tests.iter().map(|(key, id)| (*id, *key, past.look_back_start()));
    // The desk's own rows must stay current.
    let (on_desk, wanted): (Vec<_>, Vec<_>) = wanted.partition(|(id, ..)| desk.tests.contains_key(id));
    let mut left = on_desk.into_iter().map(|(_, key, _)| key).collect_vec();
    if wanted.is_empty() {
        return Ok(left);
    }
    past.load_outages(past.look_back_start() - OUTAGE_GAP)?;
    let (Past { repo, now, bursts, incidents, .. }, committed, policy) = (&*past, tx.committed, desk.stored_policy());
    std::thread::scope(|scope| {
        let (sender, restated) = sync_channel(2);
        for share in wanted.chunks(wanted.len().div_ceil(readers()).max(TESTS_AT_ONCE)) {
            let sender = sender.clone();
            scope.spawn(move || {
                let read = committed.read(|db| {
                    let mut past = Past::new(db, &policy.policy, repo, *now, BTreeSet::new());
                    past.assume_outages(bursts.clone(), incidents.clone());
                    let mut companions = Companions::default();
                    let mut batches = share.chunks(TESTS_AT_ONCE);
                    // Nobody listens once the transaction has failed.
                    Ok(batches.all(|batch| sender.send(restate(&mut past, &mut companions, policy, batch)).is_ok()))
                });
                read.err().map(|error| sender.send(Err(error)))
            });
        }
        drop(sender);
        for batch in restated {
            let batch = batch?;
            tx.put_stored(&batch.changed)?;
            left.extend(batch.left);
        }
        Ok(left)
    })
}

fn restate(past: &mut Past, companions: &mut Companions, policy: &StoredPolicy, batch: &[Wanted]) -> Result<Restated> {
    let stored = entities::by_keys::<Signal>(past.db, batch.iter().map(|(id, ..)| *id))?;
    let stored: HashMap<_, _> = stored.iter().map(|signal| (signal.test_id, signal)).collect();
    let mut restated = Restated::default();
    classify_each(past, policy, batch, |past, mut finding| {
        let before = stored.get(&finding.test).copied();
        finding.explain(past, companions, before)?;
        match (before, finding.signal) {
            (None, None) => {}
            (_, Some(signal)) if !is_news(&signal, before) => {}
            (Some(before), Some(signal)) if signal.stands_as(before) => {
                restated.changed.push(entities::stored(&signal.into())?);
            }
            _ => restated.left.push(finding.key),
        }
        Ok(())
    })?;
    Ok(restated)
}
