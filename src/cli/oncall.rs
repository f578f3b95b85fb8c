//! `flakedesk oncall`

use clap::Args;

use super::context::kept;
use super::output::table;
use super::{Context, console};
use crate::clock;
use crate::domain::oncall::{OnCall, on_call};
use crate::domain::{Result, Time, describe};
use crate::tui::{self, Start};

/// See what blocks the default branch and why, what awaits an answer, and what is new
#[derive(Args)]
pub struct Oncall {
    /// Only this team's tests and escalations
    #[arg(long)]
    team: Option<String>,
    /// What is new since a time in UTC, or since so long ago, such as 12h [default: your last look in the console]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
}

impl Oncall {
    pub fn run(self, context: &Context) -> Result<()> {
        let now = clock::now();
        let since = self.since.map(|text| Time::parse_or_ago(&text, now)).transpose()?;
        if console::is_wanted(context) {
            return console::open(context, Start::OnCall { team: self.team, since });
        }
        let (cache, repo) = (context.cache()?, context.repo());
        let since = since.unwrap_or(tui::last_look(cache, cache.actor(context.client()?)?.as_ref(), now));
        let (desk, news) = kept(cache.desk_and_news(repo, since, now)?);
        let duty = kept(on_call(desk, news, self.team.as_deref(), since, now));
        context.print(duty, || in_words(duty, since, now))
    }
}

fn in_words(duty: &OnCall, since: Time, now: Time) -> String {
    let red = duty.red.iter().map(|test| {
        let effect = test.excuse.map_or("blocks".into(), |excuse| excuse.to_string());
        [
            test.test_id.short(),
            test.red.kind.to_string(),
            effect,
            test.team.clone().unwrap_or_default(),
            test.name.clone(),
        ]
    });
    let outages = duty.outages.iter().map(|own| [own.id.short(), own.from.relative_to(now), own.summary()]);
    let escalations = duty.escalations.iter().map(|raised| {
        let test = raised.test_id.map(|test| test.short()).unwrap_or_default();
        [raised.trigger.to_string(), raised.team.clone().unwrap_or_default(), test, raised.message.clone()]
    });
    let news = duty.news.iter().map(|own| {
        let name = own.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        [own.event.at.relative_to(now), name + &describe::event(&own.event)]
    });
    let sections = [
        table(["RED", "KIND", "EFFECT", "OWNER", "TEST"], red, "No test is red on the default branch.\n"),
        table(["OUTAGE", "BEGAN", "WHAT"], outages, "No outage in the last day.\n"),
        table(["ESCALATION", "TEAM", "TEST", "WHAT"], escalations, "No escalation awaits an answer.\n"),
        table(["NEW", "WHAT"], news, &format!("Nothing is new since {} UTC.\n", since.date_and_minute())),
    ];
    sections.join("\n")
}
