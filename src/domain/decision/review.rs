//! Holding a review: starting and ending it, putting an item off, and promises.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Change, Needs, Rule};
use crate::domain::entity::Entity;
use crate::domain::event::{Event, EventKind};
use crate::domain::review::{Deferral, Item, Promise, Review, agenda};
use crate::domain::{Error, Result, Span, Time, text};

const MAX_MINUTES: u32 = 480;
const FURTHEST_DATE: Span = Span::days(90);

/// Start a review, with the agenda as it stands. Its id is this decision's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StartReview {
    pub repo: Option<String>,
    pub team: Option<String>,
    pub minutes: u32,
}

impl Rule for StartReview {
    fn needs(&self) -> Needs {
        Needs::Live
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let (repo, team, now) = (self.repo.as_deref(), self.team.as_deref(), change.now);
        if !(1..=MAX_MINUTES).contains(&self.minutes) {
            return Err(Error::input(format!("a review lasts 1 to {MAX_MINUTES} minutes")).hint("30 suits most"));
        }
        if let Some(open) = Review::under_way(change.desk, repo, team, now) {
            let message = format!("{} started this review {}", open.chair, open.started_at.relative_to(now));
            return Err(Error::refused(message).hint("resume it, or end it first"));
        }
        let agenda = agenda(&change.desk.within(repo), repo, team, self.minutes, now);
        let summary = format!("{} in {} min", text::count(agenda.items.len(), "item"), self.minutes);
        let id = change.id.0;
        change.event(EventKind::ReviewStarted, repo, &summary).with("review", id).with_some("team", team);
        change.say(format!("the review has {summary}; {} left to the teams", agenda.left.len()));
        let Self { repo, team, minutes } = self.clone();
        let (chair, left) = (change.actor.name.clone(), agenda.left_by_team());
        change.put(Review {
            id,
            repo,
            team,
            chair,
            minutes,
            started_at: now,
            ended_at: None,
            items: agenda.items,
            left,
        });
        Ok(())
    }
}

fn open_review<'a>(change: &Change<'a>, id: Uuid) -> Result<&'a Review> {
    let review = change.desk.reviews.get(id).filter(|review| review.ended_at.is_none());
    review.ok_or_else(|| Error::refused("that review has ended").hint("start the next with `flakedesk review`"))
}

/// End a review, which closes its minutes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EndReview {
    pub review: Uuid,
}

impl Rule for EndReview {
    fn kinds(&self) -> &[&str] {
        &[Review::KIND]
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let review = open_review(change, self.review)?;
        let event = change.event(EventKind::ReviewEnded, review.repo.as_deref(), "");
        event.with("review", review.id).with_some("team", review.team.as_ref());
        change.put(Review { ended_at: Some(change.now), ..review.clone() });
        change.say("the review ends; what was not settled comes up again next time");
        Ok(())
    }
}

/// An item of a review that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OnItem {
    pub review: Uuid,
    pub item: Uuid,
}

impl OnItem {
    fn find<'a>(self, change: &Change<'a>) -> Result<(&'a Review, &'a Item)> {
        let review = open_review(change, self.review)?;
        let missing =
            || Error::input("that item is not on the review's agenda").hint("sync, and look at the agenda again");
        Ok((review, review.items.iter().find(|item| item.id == self.item).ok_or_else(missing)?))
    }
}

fn item_event<'a>(
    change: &'a mut Change,
    kind: EventKind,
    (review, item): (&Review, &Item),
    reason: &str,
) -> &'a mut Event {
    let event = match item.tests[..] {
        [only] => change.test_event(kind, only, reason),
        _ => change.event(kind, review.repo.as_deref(), reason),
    };
    event.with("review", review.id).with("item", item.id).with("about", &item.title)
}

/// The start of a UTC day from tomorrow on.
fn coming_day(date: Time, now: Time) -> Result<Time> {
    if date.day() <= now.day() || date - now > FURTHEST_DATE {
        return Err(Error::input(format!("{} is not within the next 90 days", date.date()))
            .hint("give a date from tomorrow on"));
    }
    Ok(Time::start_of_day(date.day()))
}

/// Keep an item off agendas until a date. No expiry moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Defer {
    pub on: OnItem,
    pub until: Time,
    pub reason: Option<String>,
}

impl Rule for Defer {
    fn needs(&self) -> Needs {
        Needs::Review(self.on.review)
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let (found, until) = (self.on.find(change)?, coming_day(self.until, change.now)?);
        let reason = text::optional("reason", self.reason.as_deref())?.unwrap_or_default();
        item_event(change, EventKind::Deferral, found, &reason).with("until", until);
        change.put(Deferral { item: self.on.item, until, at: change.now });
        change.say(format!("stays off agendas until {}; no expiry moves", until.short_date()));
        Ok(())
    }
}

/// Record who does what about an item, and by when. The promise's id is this decision's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub on: OnItem,
    pub who: String,
    pub what: String,
    pub due: Time,
}

impl Rule for Commit {
    fn needs(&self) -> Needs {
        Needs::Review(self.on.review)
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let (review, item) = self.on.find(change)?;
        let (who, what) = (text::required("name", &self.who)?, text::required("promise", &self.what)?);
        let (id, due) = (change.id.0, coming_day(self.due, change.now)?);
        let event = item_event(change, EventKind::Commitment, (review, item), &what);
        let repo = event.with("promise", id).with("who", &who).with("due", due.date()).repo.clone();
        change.say(format!("the first review from {} on asks {who} about it", due.short_date()));
        let (team, about) = (review.team.clone().or_else(|| item.team.clone()), item.title.clone());
        change.put(Promise { id, repo, team, about, who, what, due, made_at: change.now, kept_at: None });
        Ok(())
    }
}

/// Say that a promise was kept, or no longer needs to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeepPromise {
    pub promise: Uuid,
    pub note: Option<String>,
}

impl Rule for KeepPromise {
    fn kinds(&self) -> &[&str] {
        &[Promise::KIND]
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let open = change.desk.promises.get(self.promise).filter(|promise| promise.kept_at.is_none());
        let promise = open.ok_or_else(|| Error::refused("that promise is not open").hint("nothing needs doing"))?;
        let note = text::optional("note", self.note.as_deref())?.unwrap_or_else(|| promise.what.clone());
        let event = change.event(EventKind::CommitmentKept, promise.repo.as_deref(), &note);
        event.with("promise", promise.id).with("who", &promise.who).with_some("team", promise.team.as_ref());
        change.put(Promise { kept_at: Some(change.now), ..promise.clone() });
        change.say("the promise is kept, and leaves the agenda");
        Ok(())
    }
}

/// Undoes a deferral or a promise.
pub(super) fn take_back(change: &mut Change, event: &Event, reason: &str) {
    let (now, repo) = (change.now, event.repo.clone());
    let kind = if let Some(id) = event.parsed("promise") {
        let [about, who] = ["about", "who"].map(|name| event.detail.get(name).cloned().unwrap_or_default());
        let (what, due) = (event.reason.clone(), event.parsed("due").unwrap_or(now));
        change.put(Promise { id, repo, team: None, about, who, what, due, made_at: event.at, kept_at: Some(now) });
        change.say("withdraws the promise");
        EventKind::CommitmentKept
    } else {
        change.put(Deferral { item: event.parsed("item").unwrap_or_default(), until: now, at: event.at });
        change.say("is on agendas again");
        EventKind::Deferral
    };
    let undoing = change.event(kind, event.repo.as_deref(), reason);
    undoing.with_some("item", event.detail.get("item"));
    undoing.test_id = event.test_id;
}
