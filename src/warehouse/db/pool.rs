//! The connections that lie idle between transactions.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Access;

/// Writers use one end and readers the other, so that a writer mostly gets the last writer's connection: SQLite empties
/// a connection's page cache whenever another has written.
pub struct Pool<T> {
    idle: Mutex<VecDeque<T>>,
    most_idle: usize,
}

impl<T> Pool<T> {
    pub fn new(most_idle: usize) -> Self {
        Self { idle: Mutex::default(), most_idle }
    }

    pub fn take(&self, access: Access) -> Option<T> {
        if access == Access::Read { self.idle().pop_front() } else { self.idle().pop_back() }
    }

    pub fn put_back(&self, access: Access, connection: T) {
        let mut idle = self.idle();
        if idle.len() < self.most_idle {
            if access == Access::Read { idle.push_front(connection) } else { idle.push_back(connection) }
        }
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
