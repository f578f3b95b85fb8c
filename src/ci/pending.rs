//! A call to the warehouse that runs beside the job, which waits only so long for it.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::client::Client;
use crate::domain::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(4);
/// A large job gets this much longer for each test.
const PATIENCE_PER_TEST: Duration = Duration::from_micros(200);

/// Work that is given up on goes on until the process ends, which is safe: every call is all or nothing, and once.
pub struct Pending<T> {
    client: Arc<Client>,
    answer: mpsc::Receiver<Result<T>>,
    patience: Duration,
}

impl<T: Send + 'static> Pending<T> {
    pub fn start(client: &Arc<Client>, tests: usize, work: impl FnOnce(&Client) -> Result<T> + Send + 'static) -> Self {
        let (own, (sender, answer)) = (client.clone(), mpsc::channel());
        std::thread::spawn(move || sender.send(work(&own)).is_ok());
        let patience = PATIENCE + PATIENCE_PER_TEST * u32::try_from(tests).unwrap_or(u32::MAX);
        Self { client: client.clone(), answer, patience }
    }

    pub fn wait(self) -> Result<T> {
        self.answer.recv_timeout(self.patience).unwrap_or_else(|_| {
            let (location, seconds) = (self.client.location(), self.patience.as_secs());
            Err(Error::unreachable(format!("{location} did not answer within {seconds} s")))
        })
    }
}
