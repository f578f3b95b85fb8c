//! Attempts in and out. They are streamed, so they are no `Call`.

use std::io::Write;

use super::Client;
use super::http::JSON;
use super::packer::Packer;
use crate::domain::Result;
use crate::domain::actor::Permission;
use crate::domain::report::Run;
use crate::warehouse::ingest::Ingested;
use crate::warehouse::status::{GetStatus, PACKED, RELEASE};

/// Half of what a server takes in one request.
const REQUEST_BYTES: usize = 512 << 20;

impl Client {
    /// Records all of the runs, or none. An error among them is returned as it is. More than a server takes at once
    /// goes in several requests; if one of those fails, the same call again adds the rest.
    pub fn ingest(&self, mut runs: impl Iterator<Item = Result<Run>>) -> Result<Ingested> {
        let Some(http) = &self.http else {
            // Read first, as the warehouse may still be opening.
            let first = runs.next();
            return self.warehouse()?.ingest(&self.actor, first.into_iter().chain(runs));
        };
        let status = http.call(&GetStatus {})?;
        status.actor.require(Permission::Ingest)?;
        // Packed runs cost far less than JSON, but only the same release can read them.
        let packed = status.version == RELEASE;
        let (mut requests, mut packer) = (Vec::new(), Packer::default());
        for run in runs {
            if packer.bytes() >= REQUEST_BYTES {
                requests.push(std::mem::take(&mut packer).finish()?);
            }
            if packed { packer.frame(&run?) } else { packer.line(&run?) }?;
        }
        requests.push(packer.finish()?);
        let send = |body| http.send::<Ingested>("ingest", if packed { PACKED } else { JSON }, 30, body);
        requests.iter().try_fold(Ingested::default(), |sum, body| Ok(add(sum, send(body)?)))
    }

    /// Writes one repository's attempts, or all, as ingress events.
    pub fn export_attempts(&self, repo: Option<&str>, out: &mut dyn Write) -> Result<()> {
        match &self.http {
            Some(http) => http.download("export/attempts", &serde_json::json!({"repo": repo}), out),
            None => self.warehouse()?.export_attempts(&self.actor, repo, out),
        }
    }
}

fn add(sum: Ingested, more: Ingested) -> Ingested {
    Ingested {
        runs: sum.runs + more.runs,
        already_recorded: sum.already_recorded + more.already_recorded,
        executions: sum.executions + more.executions,
        attempts: sum.attempts + more.attempts,
        failed: sum.failed + more.failed,
        passed_on_retry: sum.passed_on_retry + more.passed_on_retry,
        new_tests: sum.new_tests + more.new_tests,
        moved_tests: sum.moved_tests + more.moved_tests,
        collisions: sum.collisions + more.collisions,
        renames: sum.renames + more.renames,
        candidates: sum.candidates + more.candidates,
    }
}
