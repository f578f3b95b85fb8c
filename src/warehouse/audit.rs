//! The audit chain: each event holds the SHA-256 of the hash before it and of its own row, as stored.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::panic::resume_unwind;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::db::{Db, Row, Value, damaged};
use super::mirror::events::{self, HASHED, HASHED_WIDTH};
use super::{Call, Warehouse, readers};
use crate::domain::Result;
use crate::domain::actor::{Actor, Permission};
use crate::domain::event::{Event, Head};
use crate::values;

/// A shorter stretch of the chain is not worth a thread and a connection of its own.
const FEWEST_LINKS_A_THREAD: i64 = 10_000;

/// What a link's hash is of. Each value comes after its type and length, so that no two rows give the same bytes.
#[derive(Default)]
struct Link(Vec<u8>);

impl Link {
    fn start(&mut self, previous_hash: &[u8]) {
        self.0.clear();
        self.add(&previous_hash.into());
    }

    fn add(&mut self, value: &Value) {
        let (kind, bytes): (u8, &[u8]) = match value {
            Value::Null => (b'n', &[]),
            Value::Int(number) => (b'i', &number.to_be_bytes()),
            Value::Real(number) => (b'r', &number.to_be_bytes()),
            Value::Text(text) => (b't', text.as_bytes()),
            Value::Blob(bytes) => (b'b', bytes),
        };
        self.0.push(kind);
        self.0.extend((bytes.len() as u32).to_be_bytes());
        self.0.extend(bytes);
    }

    fn hash(&self) -> [u8; 32] {
        Sha256::digest(&self.0).into()
    }
}

/// Numbers new events, and stores them as the next links, with places in the feed from `first_seq` on.
pub(super) fn append(db: &Db, new: &mut [Event], first_seq: i64) -> Result<()> {
    let (head, mut link) = (events::head(db)?, Link::default());
    new.iter_mut().zip(head.seq + 1..).for_each(|(event, seq)| event.seq = seq);
    let (mut hash, mut hashes) = (hex::decode(head.hash).map_err(damaged)?, Vec::new());
    events::append_hashed(db, new, first_seq, |_, row| {
        link.start(&hash);
        row.iter().for_each(|value| link.add(value));
        hash = link.hash().into();
        hashes.push(hex::encode(&hash));
        Ok(hash.clone())
    })?;
    new.iter_mut().zip(hashes).for_each(|(event, hash)| event.hash = hash);
    Ok(())
}

/// Check every link of the audit chain.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct VerifyChain {
    /// A link that the caller has seen, which shows a chain that was cut short or rebuilt.
    pub seen: Head,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub intact: bool,
    /// The last link that holds.
    pub head: Head,
    pub fault: Option<String>,
}

impl Call for VerifyChain {
    type Reply = Verification;
    const ROUTE: &'static str = "audit/verify";
    const PERMISSION: Permission = Permission::Read;
    const PATIENCE_SECONDS: u64 = 600;

    fn answer(self, warehouse: &Warehouse, _: &Actor) -> Result<Verification> {
        let last = warehouse.read(events::head)?.seq;
        let length = (last / readers::count() as i64).saturating_add(1).max(FEWEST_LINKS_A_THREAD);
        let stretches =
            (1..=last.max(1)).step_by(length as usize).map(|first| first..=last.min(first.saturating_add(length - 1)));
        let checked: Vec<Result<Verification>> = std::thread::scope(|scope| {
            let threads: Vec<_> = stretches.map(|seqs| scope.spawn(|| warehouse.read(|db| check(db, seqs)))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        let mut whole = Verification { intact: true, head: Head::default(), fault: None };
        for stretch in checked {
            whole = stretch?;
            if !whole.intact {
                return Ok(whole);
            }
        }
        if !warehouse.read(|db| events::has(db, &self.seen))? {
            let seq = self.seen.seq;
            whole.fault =
                Some(format!("event {seq} is not the one that this machine saw: the trail was cut short or rebuilt"));
        }
        Ok(Verification { intact: whole.fault.is_none(), ..whole })
    }
}

/// Checks a stretch of the chain, from the stored hash of the event before it.
fn check(db: &Db, seqs: RangeInclusive<i64>) -> Result<Verification> {
    let mut seq = seqs.start() - 1;
    let mut hash = if seq > 0 { events::hash_of(db, seq)? } else { Vec::new() };
    let (mut link, mut fault) = (Link::default(), None);
    // An event that was slipped in before the first counts against the first stretch.
    let after = if seq > 0 { seq } else { i64::MIN };
    let sql = format!("SELECT {HASHED}, hash FROM events WHERE seq > ?1 AND seq <= ?2 ORDER BY seq");
    db.each(&sql, &values![after, *seqs.end()], &mut |row| {
        if fault.is_none() {
            link.start(&hash);
            match row.get::<i64>(0)?.cmp(&(seq + 1)) {
                Ordering::Equal if holds(&mut link, row, &mut hash) == Ok(true) => seq += 1,
                Ordering::Greater => fault = Some(format!("event {} is missing", seq + 1)),
                _ => fault = Some(format!("event {} has been altered", seq + 1)),
            }
        }
        Ok(())
    })?;
    let fault = fault.or_else(|| (seq < *seqs.end()).then(|| format!("event {} is missing", seq + 1)));
    Ok(Verification { intact: fault.is_none(), head: Head { seq, hash: hex::encode(hash) }, fault })
}

/// Whether a row has the hash that it should. If so, that becomes `hash`.
fn holds(link: &mut Link, row: &dyn Row, hash: &mut Vec<u8>) -> Result<bool> {
    (0..HASHED_WIDTH).try_for_each(|column| row.value(column).map(|value| link.add(&value)))?;
    let stored: &[u8] = row.get(HASHED_WIDTH)?;
    let holds = stored == link.hash();
    if holds {
        stored.clone_into(hash);
    }
    Ok(holds)
}
