//! `flakedesk incident`

use std::cmp::Reverse;

use clap::{Args, Subcommand};
use itertools::Itertools;
use serde::Serialize;

use super::Context;
use super::output::table;
use crate::clock;
use crate::domain::decision::{Action, DeclareIncident, LiftIncident};
use crate::domain::ids::IncidentId;
use crate::domain::incident;
use crate::domain::signal::Signal;
use crate::domain::{Error, Result, Time};
use crate::warehouse::decide::Receipt;
use crate::warehouse::mirror::entities;
use crate::warehouse::signals::{Effect, PreviewIncident, Shift};

/// List, declare and lift outages, whose failures are no evidence against the tests
#[derive(Args)]
pub struct Incident {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the incidents of the last 30 days, found and declared, latest first
    List,
    /// Declare an outage on a host, or with an error, that was not found by itself
    Declare {
        /// When it began: a time in UTC, or how long ago, such as 90m
        #[arg(long, value_name = "TIME", value_parser = moment)]
        from: Time,
        /// When it ended, or will [default: now]
        #[arg(long, value_name = "TIME", value_parser = moment)]
        until: Option<Time>,
        /// Only failures on this host
        #[arg(long)]
        host: Option<String>,
        /// Only failures with this error: some words of it, or its fingerprint from `flakedesk show`
        #[arg(long, value_name = "ERROR")]
        signature: Option<String>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Lift an incident, so that its failures count against the tests again
    Lift {
        /// Its id, or the start of it
        incident: String,
        #[command(flatten)]
        terms: Terms,
    },
}

#[derive(Args)]
struct Terms {
    /// Why
    #[arg(long, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
}

impl Terms {
    fn reason(&self) -> String {
        self.reason.clone().unwrap_or_else(|| "A dry run".into())
    }
}

fn moment(text: &str) -> Result<Time> {
    Time::parse_or_ago(text, clock::now())
}

impl Incident {
    pub fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::List => list(context),
            Command::Declare { from, until, host, signature, terms } => {
                let signature = signature.map(|typed| spelled_out(context, typed)).transpose()?;
                let (repo, reason) = (context.one_repo()?, terms.reason());
                decide(context, DeclareIncident { repo, from, until, host, signature, reason }.into(), &terms)
            }
            Command::Lift { incident, terms } => decide(
                context,
                LiftIncident { incident: find(context, &incident)?, reason: terms.reason() }.into(),
                &terms,
            ),
        }
    }
}

fn list(context: &Context) -> Result<()> {
    let mut incidents = context.cache()?.read(|db| entities::live::<incident::Incident>(db, clock::now()))?;
    incidents.retain(|incident| context.repo().is_none_or(|repo| incident.repo == repo));
    incidents.sort_by_key(|incident| (Reverse(incident.from), incident.id));
    context.print(&incidents, || {
        let rows = incidents.iter().map(|incident| {
            let (state, what) = match (&incident.lifted_by, &incident.declared_by) {
                (Some(name), _) => (format!("lifted by {name}"), incident.summary()),
                (None, Some(name)) => {
                    (format!("declared by {name}"), format!("{} ({})", incident.summary(), incident.reason))
                }
                (None, None) => ("found".into(), incident.summary()),
            };
            [
                incident.id.short(),
                incident.from.date_and_minute(),
                (incident.until - incident.from).to_string(),
                state,
                what,
            ]
        });
        table(["ID", "FROM (UTC)", "FOR", "STATE", "WHAT"], rows, "No incidents in the last 30 days.")
    })
}

fn find(context: &Context, typed: &str) -> Result<IncidentId> {
    let incidents = context.fresh_cache()?.read(entities::all::<incident::Incident>)?;
    incidents.iter().map(|incident| incident.id).filter(|id| id.starts_with(typed.trim())).exactly_one().map_err(
        |found| {
            let how_many = if found.count() == 0 { "no incident's id starts" } else { "several incidents' ids start" };
            Error::input(format!("{how_many} with `{typed}`")).hint("`flakedesk incident list` shows them")
        },
    )
}

/// The signature that a fingerprint stands for; other text as it is.
fn spelled_out(context: &Context, typed: String) -> Result<String> {
    if hex::decode(&typed).ok().is_none_or(|bytes| bytes.len() != 8) {
        return Ok(typed);
    }
    let groups = context.fresh_cache()?.read(entities::all::<Signal>)?.into_iter().flat_map(|signal| signal.failures);
    let found = groups.map(|group| group.signature).unique().find(|own| own.fingerprint().eq_ignore_ascii_case(&typed));
    let unknown = || Error::input(format!("no recent failure has the fingerprint {typed}"));
    found.map(|signature| signature.0).ok_or_else(|| unknown().hint("give some words of the error instead"))
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    incident: incident::Incident,
    shifts: Vec<Shift>,
    #[serde(flatten)]
    receipt: Option<Receipt>,
}

fn decide(context: &Context, action: Action, terms: &Terms) -> Result<()> {
    let (effect, receipt) = if terms.dry_run {
        (context.client()?.call(PreviewIncident { action })?, None)
    } else {
        let mut receipt = context.send(action)?;
        let untold = || {
            Error::unreachable("the decision is stored, but its effect is untold").hint("see `flakedesk incident list`")
        };
        (receipt.effect.take().ok_or_else(untold)?, Some(receipt))
    };
    let (summary, Effect { mut incident, shifts, tests }) = (effect.summary(), effect);
    incident.tests = tests;
    let lead = match &receipt {
        Some(receipt) => format!("Incident {} {}.\nIt {summary}.", incident.id.short(), receipt.summary),
        None => format!("Nothing was stored. As previewed, it {summary}."),
    };
    let answer = Answer { incident, shifts, receipt };
    context.print(&answer, || {
        let rows = answer.shifts.iter().map(|shift| {
            let record = shift.record.map(|state| state.to_string()).unwrap_or_default();
            [shift.test_id.short(), format!("{} -> {}", shift.from, shift.to), record, shift.name.clone()]
        });
        format!("{lead}\n{}", table(["ID", "VERDICT", "RECORD", "TEST"], rows, ""))
    })
}
