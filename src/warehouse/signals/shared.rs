//! Judges many tests on several connections at once, where the transaction has changed nothing about them.

use foldhash::{HashMap, HashSet};
use itertools::{Either, Itertools};

use super::companions::Companions;
use super::court::{Court, Rulings};
use super::judge::{classify_each, is_news};
use super::past::{Past, TESTS_AT_ONCE, Wanted};
use crate::domain::Result;
use crate::domain::classify::burst::OUTAGE_GAP;
use crate::domain::desk::Desk;
use crate::domain::feed::StoredEntity;
use crate::domain::identity::TestKey;
use crate::domain::ids::TestId;
use crate::domain::policy::StoredPolicy;
use crate::domain::record::Record;
use crate::domain::signal::Signal;
use crate::warehouse::Tx;
use crate::warehouse::mirror::{entities, tests};

/// A test that has not been merged into another, and how far it must be looked into.
#[derive(Clone, Copy)]
pub enum Case {
    Whole(TestKey),
    /// Only the thresholds are new, so its record is read only if its standing changes.
    Restated(TestKey, TestId),
}

/// `desk` holds only the settings.
pub fn judge(tx: &Tx, desk: &Desk, past: &mut Past, cases: &[Case], rulings: &mut Rulings) -> Result<()> {
    if cases.is_empty() {
        return Ok(());
    }
    past.load_outages(past.look_back_start() - OUTAGE_GAP)?;
    let quarantined = entities::notable_tests::<Record>(&**tx)?.into_iter().collect();
    let (copy, repo, nobody, id) = (past.copier(), past.repo, HashSet::default(), rulings.id);
    tx.share(
        cases.chunks(TESTS_AT_ONCE).collect(),
        |db, share| {
            let (mut past, mut desk, mut court) = (copy(db, repo), desk.clone(), Court::new(repo, id, &nobody));
            share.each(|batch| {
                let (mut whole, wanted): (Vec<_>, Vec<_>) = batch.iter().partition_map(|case| match *case {
                    Case::Whole(key) => Either::Left(key),
                    Case::Restated(key, id) => Either::Right((id, key, past.look_back_start())),
                });
                let policy = desk.stored_policy();
                let restated = restate(&mut past, &mut court.companions, policy, &quarantined, &wanted, &mut whole)?;
                let whole = tests::by_keys(db, whole)?.into_iter().sorted_by_key(|test| test.key).collect();
                Ok((restated, court.rule(&mut past, &mut desk, whole)?))
            })
        },
        |(restated, ruling)| tx.put_stored(&restated).and_then(|()| rulings.store(tx, ruling)),
    )
}

/// Returns the signals that change but move no record, and adds the tests whose standing changes to `whole`.
fn restate(
    past: &mut Past,
    companions: &mut Companions,
    policy: &StoredPolicy,
    quarantined: &HashSet<TestId>,
    batch: &[Wanted],
    whole: &mut Vec<TestKey>,
) -> Result<Vec<StoredEntity>> {
    let stored = entities::by_keys::<Signal>(past.db, batch.iter().map(|(id, ..)| *id))?;
    let stored: HashMap<_, _> = stored.iter().map(|signal| (signal.test_id, signal)).collect();
    let mut changed = Vec::new();
    classify_each(past, policy, batch, |past, mut finding| {
        let before = stored.get(&finding.test).copied();
        finding.explain(past, companions, before)?;
        match (before, finding.signal) {
            (None, None) => {}
            (_, Some(signal)) if !is_news(&signal, before) => {}
            // A quarantine follows its test's runs, whatever the verdict.
            (Some(before), Some(signal)) if signal.stands_as(before) || quarantined.contains(&finding.test) => {
                changed.push(entities::stored(&signal.into())?);
            }
            _ => whole.push(finding.key),
        }
        Ok(())
    })?;
    Ok(changed)
}
