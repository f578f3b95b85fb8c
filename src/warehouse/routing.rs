//! Routes the open records again, once CODEOWNERS or the policy has changed.

use itertools::Itertools;

use super::mirror::{entities, tests};
use super::tx::Encoded;
use super::{Tx, signals};
use crate::domain::Result;
use crate::domain::actor::Actor;
use crate::domain::decision::{Change, is_misrouted, reroute_all};
use crate::domain::desk::Desk;
use crate::domain::event::Event;
use crate::domain::ids::DecisionId;
use crate::domain::owner::Assignment;
use crate::domain::record::Record;

const TESTS_AT_ONCE: usize = 128;

/// Returns an event for each record that changes hands.
pub fn follow(tx: &Tx, settings: &Desk, actor: &Actor, id: DecisionId, reason: &str) -> Result<Vec<Event>> {
    let (now, mut events) = (tx.now, Vec::new());
    let open = signals::keys_in_order(&**tx, entities::live_tests::<Record>(&**tx, now)?)?;
    tx.share(
        open.chunks(TESTS_AT_ONCE).collect(),
        |db, share| {
            share.each(|keys| {
                let (mut desk, mut tests) = (settings.clone(), tests::by_keys(db, keys.iter().copied())?);
                let assignments = entities::by_keys::<Assignment>(db, tests.iter().map(|test| test.id))?;
                assignments.into_iter().for_each(|assignment| desk.put(assignment));
                tests.retain(|test| is_misrouted(&desk, test));
                let ids = tests.iter().map(|test| test.id).collect_vec();
                entities::live_of_tests::<Record>(db, &ids)?.into_iter().for_each(|record| desk.put(record));
                desk.tests.extend(tests.into_iter().map(|test| (test.id, test)));
                let mut change = Change::new(&desk, actor, id, now);
                reroute_all(&mut change, reason)?;
                Encoded::of(&desk, change.finish())
            })
        },
        |encoded| tx.write(encoded).map(|written| events.extend(written)),
    )?;
    Ok(events)
}
