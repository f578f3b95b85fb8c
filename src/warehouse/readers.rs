//! Shares a long read among several threads, each with a connection.

use std::num::NonZero;
use std::sync::mpsc::sync_channel;

use itertools::Itertools;

use super::Tx;
use super::db::{Db, damaged};
use crate::domain::Result;

pub fn count() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(4)
}

/// One reader's batches.
pub struct Share<'a, B, T> {
    batches: Vec<B>,
    deliver: &'a mut dyn FnMut(T) -> Result<()>,
}

impl<B, T> Share<'_, B, T> {
    pub fn each(self, mut work: impl FnMut(B) -> Result<T>) -> Result<()> {
        self.batches.into_iter().try_for_each(|batch| (self.deliver)(work(batch)?))
    }
}

impl Tx<'_> {
    /// Has readers work out what each batch leads to, and stores that here, in order. Other connections see the warehouse
    /// as it was before this transaction, so they help only while it has changed no test.
    pub(super) fn share<B: Send, T: Send>(
        &self,
        batches: Vec<B>,
        read: impl Fn(&Db, Share<B, T>) -> Result<()> + Sync,
        mut store: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let (threads, total) = (count().min(batches.len()), batches.len());
        if threads <= 1 || self.has_changed_tests.get() {
            return read(&**self, Share { batches, deliver: &mut store });
        }
        let mut shares = (0..threads).map(|_| Vec::new()).collect_vec();
        batches.into_iter().enumerate().for_each(|(place, batch)| shares[place % threads].push(batch));
        let (committed, read, lost) = (self.committed, &read, || damaged("the work of a reader"));
        std::thread::scope(|scope| {
            let results = shares.into_iter().map(|batches| {
                let (sender, results) = sync_channel(2);
                scope.spawn(move || {
                    // Nobody listens once the transaction has failed.
                    let deliver = &mut |result| sender.send(Ok(result)).map_err(|_| lost());
                    let done = committed.read(|db| read(db, Share { batches, deliver }));
                    done.err().map(|error| sender.send(Err(error)));
                });
                results
            });
            let results = results.collect_vec();
            results.iter().cycle().take(total).try_for_each(|next| store(next.recv().map_err(|_| lost())??))
        })
    }
}
