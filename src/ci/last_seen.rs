//! The whole snapshot that a machine keeps for the day that the warehouse is down.

use std::path::PathBuf;
use std::sync::Arc;

use super::pending::Pending;
use super::spool::write_whole;
use crate::client::Client;
use crate::clock;
use crate::domain::Span;
use crate::domain::ids::digest;
use crate::home::Home;
use crate::warehouse::snapshot::TakeSnapshot;

/// Spend and twins change with no decision, so it is renewed this often anyway.
const RENEW_AFTER: Span = Span::minutes(10);

pub struct LastSeen {
    pub file: PathBuf,
    client: Arc<Client>,
    repo: String,
    renewal: Option<Renewal>,
}

struct Renewal {
    fetching: Pending<()>,
    edition: String,
    /// The last edition heard of, which recording the job may have moved on.
    latest: String,
}

impl LastSeen {
    pub fn new(home: &Home, client: Arc<Client>, repo: &str) -> Self {
        let name = format!("snapshot-{}.json", hex::encode(&digest(&[repo.as_bytes()])[..8]));
        let file = home.data_of(&client.location().fingerprint()).join(name);
        Self { file, client, repo: repo.into(), renewal: None }
    }

    /// Starts renewing it, beside the job's other work, if the warehouse's edition is another.
    pub fn follow(&mut self, edition: String) {
        if let Some(renewal) = &mut self.renewal {
            renewal.latest = edition;
        } else if !self.is_current(&edition) {
            let fetching = self.fetch(edition.clone());
            self.renewal = Some(Renewal { fetching, latest: edition.clone(), edition });
        }
    }

    /// Waits until it is renewed. Failing to changes no verdict.
    pub fn finish(&mut self) {
        let Some(Renewal { fetching, edition, latest }) = self.renewal.take() else { return };
        let kept = fetching.wait().and_then(|()| if latest == edition { Ok(()) } else { self.fetch(latest).wait() });
        if kept.is_err() {
            // What is known to be out of date must not excuse anything later.
            let _ = std::fs::remove_file(&self.file);
        }
    }

    fn is_current(&self, edition: &str) -> bool {
        let kept_at = self.file.metadata().and_then(|file| file.modified()).map(clock::time_of);
        let kept = std::fs::read_to_string(self.file.with_extension("edition")).unwrap_or_default();
        kept.contains(edition) && kept_at.is_ok_and(|at| clock::now() - at < RENEW_AFTER)
    }

    fn fetch(&self, edition: String) -> Pending<()> {
        let (call, file) = (TakeSnapshot { repo: self.repo.clone() }, self.file.clone());
        Pending::start(&self.client, 0, move |client| {
            write_whole(&file, &client.call(call)?)?;
            write_whole(&file.with_extension("edition"), &edition)
        })
    }
}
