//! Gathers what health, the minutes and the on-call view need beyond a desk.

use std::panic::resume_unwind;

use foldhash::HashMap;
use itertools::Itertools;
use strum::VariantArray;

use super::{Cache, EventFilter, IN_REPO, recent_of};
use crate::domain::desk::Desk;
use crate::domain::event::{Event, EventKind};
use crate::domain::health::{self, Area, DayTotals, Focus, Health, Material};
use crate::domain::review::Happening;
use crate::domain::{Result, Time, oncall};
use crate::values;
use crate::warehouse::db::Db;
use crate::warehouse::mirror::{entities, events, tests};
use crate::warehouse::totals;

impl Cache {
    /// The events from a time on, oldest first. `desk` saves reading the tests that it has.
    pub fn happenings(&self, desk: &Desk, repo: Option<&str>, since: Time) -> Result<Vec<Happening>> {
        self.with_names(desk, self.events(&EventFilter { repo, since: Some(since), last: None })?)
    }

    /// Those of them that someone on call would want to hear of.
    pub fn news(&self, desk: &Desk, repo: Option<&str>, since: Time) -> Result<Vec<Happening>> {
        self.with_names(desk, self.newsworthy(repo, since)?)
    }

    /// [`Cache::desk`] and [`Cache::news`], read side by side.
    pub fn desk_and_news(&self, repo: Option<&str>, since: Time, now: Time) -> Result<(Desk, Vec<Happening>)> {
        std::thread::scope(|scope| {
            let (events, desk) = (scope.spawn(|| self.newsworthy(repo, since)), self.desk(repo, now)?);
            let news = self.with_names(&desk, events.join().unwrap_or_else(|panic| resume_unwind(panic))?)?;
            Ok((desk, news))
        })
    }

    fn newsworthy(&self, repo: Option<&str>, since: Time) -> Result<Vec<Event>> {
        let condition = format!("{} AND {IN_REPO}", recent_of(oncall::NEWS));
        let mut events = self.read(|db| events::select(db, &condition, &values![since, repo]))?;
        events.sort_by_key(|event| event.seq);
        Ok(events)
    }

    fn with_names(&self, desk: &Desk, events: Vec<Event>) -> Result<Vec<Happening>> {
        let others = self
            .desk_of(events.iter().filter_map(|event| event.test_id).filter(|test| !desk.tests.contains_key(test)))?;
        let named = events.into_iter().map(|event| {
            let is_other = event.test_id.is_some_and(|test| others.tests.contains_key(&test));
            Happening::new(event, if is_other { &others } else { desk })
        });
        Ok(named.collect())
    }

    /// `desk` is [`Cache::desk`] of the same repository. This counts every test, so keep it off a screen's thread.
    pub fn health(&self, desk: &Desk, repo: Option<&str>, focus: &Focus, now: Time) -> Result<Health> {
        let repos = self.repos()?.into_iter().map(|(name, _)| name).filter(|name| repo.is_none_or(|repo| repo == name));
        let repos = repos.collect_vec();
        let since = values![Time::start_of_day(focus.first_charted_day(now))];
        // A candidate that opens, or is rejected, changes no count of quarantines.
        let moving = "from_state IS NOT NULL AND (from_state <> 'candidate' OR to_state = 'active')";
        let condition = format!("{} AND {moving}", recent_of(EventKind::VARIANTS));
        let mut moves = self.read(|db| events::select(db, &condition, &since))?;
        moves.sort_by_key(|event| event.seq);
        moves.retain(|event| repo.is_none() || event.repo.as_deref() == repo);
        let moves = self.with_names(desk, moves)?;
        let material = self.read(|db| {
            let keys =
                repos.iter().cartesian_product(focus.days_needed(now)).map(|(repo, day)| DayTotals::key(repo, day));
            let totals = keys.filter_map(|key| entities::get(db, key).transpose()).collect::<Result<_>>()?;
            Ok(Material { totals, moves, tests: count_tests(db, desk, &repos)? })
        })?;
        Ok(health::measure(desk, &material, focus, now))
    }
}

fn count_tests(db: &Db, desk: &Desk, repos: &[String]) -> Result<Vec<(Area, u32)>> {
    let (mut areas, mut counts) = (totals::areas(db)?, HashMap::<usize, u32>::default());
    let (sql, mut routed) =
        ("SELECT suite_key, repo, coalesce(file_path, ''), suite, suite_path FROM suites", HashMap::default());
    db.each(sql, &[], &mut |row| {
        let repo: &str = row.get(1)?;
        if repos.iter().any(|wanted| wanted == repo) {
            let (file, suite) = (row.get::<&str>(2)?.into(), tests::suite_titles(row.get(3)?, row.get(4)?).into());
            routed.insert(row.get::<i64>(0)?, areas.of_place(desk, repo, &file, &suite));
        }
        Ok(())
    })?;
    db.each("SELECT suite_key, id FROM tests WHERE merged_into IS NULL", &[], &mut |row| {
        if let Some(&area) = routed.get(&row.get::<i64>(0)?) {
            *counts.entry(areas.of_test(row.get(1)?, area)).or_default() += 1;
        }
        Ok(())
    })?;
    Ok(counts.into_iter().map(|(area, tests)| (areas.get(area).clone(), tests)).collect())
}
