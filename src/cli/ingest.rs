//! `flakedesk ingest`

use std::collections::BTreeSet;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;

use super::job::JobFlags;
use super::{Context, output, owners};
use crate::ci::git::Checkout;
use crate::ci::job::Job;
use crate::ci::test_files::TestFiles;
use crate::domain::report::{JobRun, Run};
use crate::domain::text::{self, count};
use crate::domain::{Result, redact};
use crate::report::events::Events;
use crate::report::{self, Content, Source};
use crate::warehouse::ingest::{Ingested, OfferOwners};

/// Where GitHub and GitLab look, in their order.
const CODEOWNERS: [&str; 4] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"];

/// Record test reports or ingress events: all of them, or none
#[derive(Args)]
pub struct Ingest {
    /// Files, folders or globs; - is standard input. Any may be gzipped
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

/// Reads sources one at a time, as the warehouse asks for them.
struct Reader {
    job: Job,
    files: TestFiles,
    events: Events,
    /// Runs that a gate saved, which bring their own jobs.
    saved: Vec<Run>,
    progress: ProgressBar,
    /// The job run of the last report.
    reported: Option<JobRun>,
    job_runs: BTreeSet<String>,
    warnings: BTreeSet<String>,
}

impl Ingest {
    pub fn run(self, context: &Context) -> Result<()> {
        let (sources, job) = (report::find(&self.paths)?, self.job.find(context)?);
        let client = context.client()?;
        client.open_ahead();
        let (files, progress) = (TestFiles::new(&job.root), progress());
        let (events, saved, reported, job_runs, warnings) = Default::default();
        let mut reader = Reader { job, files, events, saved, progress, reported, job_runs, warnings };
        let (mut sources, mut from_events) = (sources.iter(), None);
        // Events come last, since a job run's may be in several of the files.
        let ingested = client.ingest(std::iter::from_fn(|| {
            sources.find_map(|source| reader.read(source).transpose()).or_else(|| reader.saved.pop().map(Ok)).or_else(
                || {
                    reader.progress.set_message("Recording");
                    from_events.get_or_insert_with(|| std::mem::take(&mut reader.events).into_runs()).next()
                },
            )
        }))?;
        reader.progress.finish_and_clear();
        if let Some(job) = &reader.reported {
            reader.job.assumptions().iter().for_each(output::remark);
            offer_owners(context, &reader.job.root, job);
        }
        reader.warnings.iter().for_each(output::warn);
        context.print(&ingested, || summary(&ingested, reader.reported.as_ref().filter(|_| reader.job_runs.len() == 1)))
    }
}

impl Reader {
    /// None for events and saved runs, which are gathered.
    fn read(&mut self, source: &Source) -> Result<Option<Run>> {
        self.progress.set_message(format!("Reading {}", text::line(&source.to_string())));
        match report::read(source, &self.job.root)? {
            Content::Events(lines) => {
                let lines = BufReader::with_capacity(1 << 16, self.progress.wrap_read(lines));
                self.events.read(lines).map(|()| None).map_err(|error| error.about(source))
            }
            Content::Runs(runs) => {
                self.saved.splice(..0, runs.into_iter().rev());
                Ok(None)
            }
            Content::Report(mut report) => {
                self.files.fill_in(&mut report);
                self.warnings.extend(report::retry_advice(&report).map(String::from));
                if let Some(error) = report.errors.first().map(|error| redact::stored_error(error)) {
                    let error = text::shorten(error.lines().next().unwrap_or_default(), 120);
                    self.warnings.insert(format!("{source} holds an error outside tests: {error}"));
                } else if report.executions.is_empty() {
                    self.warnings.insert(format!("{source} holds no test"));
                }
                let run = self.job.run(report, source.path());
                self.job_runs.insert(run.job.job_run_id.clone());
                self.reported = Some(run.job.clone());
                Ok(Some(run))
            }
        }
    }
}

/// Drawn on stderr, if that is a terminal.
pub(super) fn progress() -> ProgressBar {
    let bytes = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = (state.pos() > 0).then(|| write!(out, "{}", indicatif::HumanBytes(state.pos())));
    };
    let style = ProgressStyle::with_template("{spinner} {wide_msg} {read} {elapsed}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner()).with_key("read", bytes);
    let progress = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    if !progress.is_hidden() {
        progress.enable_steady_tick(Duration::from_millis(100));
    }
    progress
}

/// Offers the checkout's CODEOWNERS after a job run has been recorded. Trouble with it fails nothing.
pub fn offer_owners(context: &Context, root: &Path, job: &JobRun) {
    let found = CODEOWNERS.into_iter().find(|path| root.join(path).is_file());
    let Some(path) = found.filter(|_| !job.pull_request) else { return };
    let offered = owners::read(&root.join(path), &job.repo, false).and_then(|codeowners| {
        let checked_out = Checkout::find().and_then(|checkout| checkout.branch());
        let skipped = codeowners.skipped().to_vec();
        Ok((context.client()?.call(OfferOwners { job: job.clone(), checked_out, codeowners })?, skipped))
    });
    match offered {
        Ok((Some(summary), skipped)) => {
            output::remark(format!("imported {path}: {summary}"));
            skipped
                .iter()
                .for_each(|line| output::warn(format!("{path}: line {} is ignored: {}", line.line, line.why)));
        }
        Ok((None, _)) => {}
        Err(error) => output::warn(format!("{path} was not imported: {}", error.message)),
    }
}

/// `job` is the reports' job run, if they have just one.
fn summary(ingested: &Ingested, job: Option<&JobRun>) -> String {
    let Ingested { runs, already_recorded, executions, attempts, failed, passed_on_retry, .. } = *ingested;
    if runs == 0 {
        return format!("Nothing new: {} already recorded.", count(already_recorded, "run"));
    }
    let mut lines = format!(
        "Recorded {}: {}, {}",
        count(runs, "run"),
        count(executions, "test result"),
        count(attempts, "attempt")
    );
    let outcomes = [(failed, "failed"), (passed_on_retry, "passed on retry")];
    lines.extend(outcomes.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}")));
    lines.push_str(".\n");
    if let Some(JobRun { repo, job_run_id, branch, commit, .. }) = job {
        lines.push_str(&format!("Job run {job_run_id} of {repo}, on {branch} at {}.\n", text::short_commit(commit)));
    }
    if already_recorded > 0 {
        lines.push_str(&format!("Passed over {} already recorded.\n", count(already_recorded, "run")));
    }
    let news = [
        (ingested.new_tests, "new test"),
        (ingested.moved_tests, "moved test"),
        (ingested.renames, "rename"),
        (ingested.collisions, "collision"),
        (ingested.candidates, "new candidate"),
    ];
    let news = news.iter().filter(|(number, _)| *number > 0).map(|(number, what)| count(number, what)).join(", ");
    let next = if ingested.candidates + ingested.collisions > 0 { " Run `flakedesk` to triage." } else { "" };
    if news.is_empty() { lines } else { format!("{lines}Found {news}.{next}") }
}
