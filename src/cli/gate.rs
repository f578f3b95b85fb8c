//! `flakedesk gate`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueEnum};
use itertools::Itertools;
use serde::Serialize;

use super::context::UNNAMED_REPO;
use super::ingest::offer_owners;
use super::job::JobFlags;
use super::{Context, Exit, output};
use crate::ci::job::Job;
use crate::ci::link::Link;
use crate::ci::reports::{Reading, still_there};
use crate::ci::{github, render, spool};
use crate::domain::Result;
use crate::domain::gate::{Case, Problem, Verdict};
use crate::report;
use crate::{clock, dispatch};

/// Judge test reports against the quarantines and budgets, and record them; exit 1 if anything blocks
#[derive(Args)]
pub struct Gate {
    /// Files, folders or globs; - is standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The test runner's exit code, so that a crash cannot hide behind an excused failure
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    #[command(flatten)]
    terms: GateFlags,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(Args)]
pub struct GateFlags {
    /// What to go by if no warehouse is configured, or it is down; from `export snapshot`
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// How to print the verdict
    #[arg(long, default_value = "text")]
    format: Format,
    /// Judge, and record nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Pass when no test ran
    #[arg(long)]
    allow_empty: bool,
    /// Say what would be excused, and excuse nothing
    #[arg(long)]
    shadow: bool,
    /// Also write the run into this folder, as a file that `ingest` takes
    #[arg(long, value_name = "DIR")]
    save_run: Option<PathBuf>,
    /// On GitHub Actions, keep one comment with the verdict on the pull request; needs GITHUB_TOKEN
    #[arg(long)]
    comment: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Markdown,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    verdict: &'a Verdict,
    /// Whether the warehouse has the run.
    recorded: bool,
    notes: &'a [String],
}

impl Gate {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (mut job, link) = (self.job.find(context)?, self.terms.link(context)?);
        let (sources, missing) = report::find_each(&self.paths);
        let mut first = None;
        let mut reading = Reading::of(&sources, &job.root.clone(), |report, source| {
            let mut run = job.run(report, source.path());
            // The reports of one gate are one job to the budgets, even where each is a job run of its own.
            run.job.pipeline_run_id = first.get_or_insert(run.job.pipeline_run_id).clone();
            run
        });
        reading.problems.extend(missing.into_iter().map(Problem::from));
        reading.problems.extend(self.exit_code.and_then(|code| Problem::of_exit_code(code, &reading.runs)));
        job.assumptions().iter().for_each(output::remark);
        self.terms.conclude(context, link, job, reading)
    }
}

/// The link to the warehouse, with a snapshot file to stand in for it.
pub fn link(context: &Context, snapshot: Option<&Path>) -> Result<Link> {
    let is_configured = context.globals.warehouse.as_ref().is_some_and(|warehouse| !warehouse.trim().is_empty());
    let repo = context.repo().unwrap_or(UNNAMED_REPO);
    Ok(Link::new(context.client()?.clone(), &context.home, repo, snapshot, is_configured))
}

impl GateFlags {
    pub fn link(&self, context: &Context) -> Result<Link> {
        link(context, self.snapshot.as_deref())
    }

    /// Judges on the policy as it stood before, then records, then reports.
    pub(super) fn conclude(&self, context: &Context, mut link: Link, mut job: Job, reading: Reading) -> Result<Exit> {
        let root = &job.root;
        let (runs, now) = (Arc::new(reading.runs), clock::now());
        let case = Case {
            runs: &runs,
            problems: &reading.problems,
            allow_empty: self.allow_empty,
            shadow: self.shadow,
            still_there: &|test, execution| still_there(root, test, execution),
        };
        let mut verdict = case.judge(&link.snapshot_for(&case), now);
        let recorded = !self.dry_run && link.record(&runs);
        if let Some(run) = runs.last().filter(|_| recorded) {
            offer_owners(context, root, &run.job);
            // Even a green run is asked about again: it may have ended an excuse that this machine's snapshot holds.
            if let Some(after) = link.live_snapshot_for(&case) {
                verdict.learn_from(case.judge(&after, now));
            }
        }
        if let Some(Err(error)) = self.save_run.as_ref().map(|folder| spool::save(folder, &runs)) {
            link.notes.push(format!("the run was not saved: {error}"));
        }
        runs.iter().filter_map(|run| report::retry_advice(&run.report)).unique().for_each(output::warn);
        link.notes.iter().for_each(output::warn);
        self.show(context, &Answer { verdict: &verdict, recorded, notes: &link.notes })?;
        if self.comment {
            let (markdown, news) =
                (render::markdown(&verdict, &link.notes), !verdict.passed || !verdict.tests.is_empty());
            dispatch::comment(&job.starting(), &markdown, news)
                .unwrap_or_else(|error| output::warn(format!("the pull request got no comment: {error}")));
        }
        link.keep_snapshot();
        if recorded {
            link.send_spool();
        }
        Ok(if verdict.passed { Exit::Done } else { Exit::Found })
    }

    fn show(&self, context: &Context, answer: &Answer) -> Result<()> {
        let Answer { verdict, notes, .. } = *answer;
        if github::is_here() {
            let commands: String = github::annotations(verdict).iter().flat_map(|command| [command, "\n"]).collect();
            // The runner reads both streams, and a script may be reading one.
            if context.globals.json || self.format == Format::Markdown {
                let _ = std::io::stderr().write_all(commands.as_bytes());
            } else {
                output::stream(|out| out.write_all(commands.as_bytes()))?;
            }
            github::write_files(verdict, notes).unwrap_or_else(output::warn);
        }
        if context.globals.json {
            // A CI service finds `##[` anywhere in a line; to a JSON reader, this is the same text.
            let json = serde_json::to_string(answer).unwrap_or_default().replace("##", r"#\u0023");
            return output::stream(|out| writeln!(out, "{json}"));
        }
        output::text(&match self.format {
            Format::Text => render::text(verdict),
            Format::Markdown => render::markdown(verdict, notes),
        })
    }
}
