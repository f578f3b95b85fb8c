//! Runs saved as a file that `ingest` takes, and the folder of those that a warehouse has yet to get.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::client::Client;
use crate::clock;
use crate::domain::actor::Actor;
use crate::domain::redact::stored_error;
use crate::domain::report::{Report, Run};
use crate::domain::{Error, ErrorKind, Result};
use crate::home::{Home, create_private_folder, file_error};
use crate::report::saved::SavedRuns;
use crate::report::{self, Content, Source};
use crate::warehouse::ingest::admit;
use crate::warehouse::status::GetStatus;

/// Writes the runs, redacted as a warehouse would store them, to a new file in `folder`.
pub fn save(folder: &Path, runs: &[Run]) -> Result<PathBuf> {
    let now = clock::now();
    let fit = |run: &Run| {
        let Run { mut job, report } = admit(run.clone(), &Actor::system())?;
        job.at = job.at.or(Some(now));
        let errors = report.errors.iter().map(|error| stored_error(error)).collect();
        Ok::<_, Error>(Run { job, report: Report { errors, ..report } })
    };
    let saved = SavedRuns { flakedesk_runs: runs.iter().map(fit).try_collect()? };
    let path = folder.join(format!("run-{}-{:08x}.json", now.0, fastrand::u32(..)));
    write_whole(&path, &saved).map(|()| path)
}

/// Nobody ever sees a part of the file.
pub(super) fn write_whole(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_private_folder(folder)?;
    let written = tempfile::NamedTempFile::new_in(folder).and_then(|file| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        serde_json::to_writer(&mut out, value)?;
        out.flush()?;
        Ok(out.into_inner()?.persist(path).map(drop)?)
    });
    written.map_err(|error| file_error(path, &error))
}

pub fn read(file: &Path) -> Result<Vec<Run>> {
    match report::read(&Source::File(file.into()), Path::new("."))? {
        Content::Runs(runs) => Ok(runs),
        _ => Err(Error::input("not a saved run")
            .about(file.display())
            .hint("write one with `flakedesk gate --save-run`")),
    }
}

#[derive(Clone)]
pub struct Spool {
    pub folder: PathBuf,
}

#[derive(Default)]
pub struct Sent {
    pub files: usize,
    /// Files that cannot be read, or that the warehouse refuses; each is kept under another name.
    pub refused: Vec<Error>,
}

impl Spool {
    pub fn of(home: &Home, client: &Client) -> Self {
        Self { folder: home.data_of(&client.location().fingerprint()).join("spool") }
    }

    /// Oldest first.
    pub fn files(&self) -> Vec<PathBuf> {
        let files = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|path| path.extension().is_some_and(|ending| ending == "json")).sorted().collect()
    }

    /// A file is removed only once the warehouse has it.
    pub fn send(&self, client: &Client) -> Result<Sent> {
        let mut sent = Sent::default();
        for file in self.files() {
            match read(&file).and_then(|runs| client.ingest(runs.into_iter().map(Ok))) {
                Ok(_) => {
                    let _ = std::fs::remove_file(&file);
                    sent.files += 1;
                }
                // Left in place, it would hold up every later file for good.
                Err(error) if error.kind == ErrorKind::Input => {
                    // The fault is the file's only if the warehouse itself works.
                    client.call(GetStatus {})?;
                    // One that cannot be renamed has just been sent by another process.
                    if std::fs::rename(&file, file.with_extension("damaged")).is_ok() {
                        sent.refused.push(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(sent)
    }
}
