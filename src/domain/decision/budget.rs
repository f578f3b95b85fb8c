//! Setting a retry budget, and removing one.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Needs, Rule};
use crate::domain::actor::Permission;
use crate::domain::budget::{Budget, BudgetScope, OnExhaustion, Window};
use crate::domain::entity::Entity;
use crate::domain::event::{Event, EventKind};
use crate::domain::identity::suite_path;
use crate::domain::ids::BudgetId;
use crate::domain::zone::Zone;
use crate::domain::{Error, Result, text};

/// Set a budget, or replace its caps; a cap left out is no cap
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, Args)]
#[serde(rename_all = "camelCase")]
pub struct SetBudget {
    #[arg(skip)]
    pub repo: String,
    /// What it covers
    #[arg(long)]
    pub scope: BudgetScope,
    /// A test's id, hash or name; a suite path, which covers the suites under it; or a job name
    #[arg(long)]
    pub key: String,
    /// When its spend starts again from nothing
    #[arg(long)]
    pub window: Window,
    /// The cap on retries
    #[arg(long, value_name = "N")]
    pub max_attempts: Option<u32>,
    /// The cap on retries that change the result
    #[arg(long, value_name = "N")]
    pub max_flips: Option<u32>,
    /// The cap on minutes spent in retries
    #[arg(long, value_name = "N")]
    pub max_minutes: Option<u32>,
    /// Where days and weeks begin, such as Europe/Berlin [default: as before, else UTC]
    #[arg(long, value_name = "IANA")]
    pub timezone: Option<String>,
    /// What a spent budget does
    #[arg(long, value_enum, default_value_t = OnExhaustion::FailJobAndOpenCandidate, value_name = "POLICY")]
    pub on_exhaustion: OnExhaustion,
    /// Why these caps
    #[arg(long)]
    pub reason: String,
}

impl Rule for SetBudget {
    fn permission(&self) -> Permission {
        Permission::Administer
    }

    fn needs(&self) -> Needs {
        match (self.scope, self.key.parse()) {
            (BudgetScope::Test, Ok(test)) => Needs::Tests(vec![test]),
            _ => Needs::Nothing,
        }
    }

    fn kinds(&self) -> &[&str] {
        &[Budget::KIND]
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let (key, reason) = (text::required("key", &self.key)?, text::required("reason", &self.reason)?);
        if self.max_attempts.or(self.max_flips).or(self.max_minutes).is_none() {
            return Err(Error::input("the budget has no cap").hint("give --max-attempts, --max-flips or --max-minutes"));
        }
        let (repo, key, label) = match self.scope {
            BudgetScope::Test => {
                let test = change.desk.test(key.parse()?)?;
                (&test.repo, test.id.to_string(), test.name())
            }
            BudgetScope::Suite => {
                let path = suite_path(&key.split('›').map(String::from).collect::<Vec<_>>(), "");
                (&self.repo, path.clone(), path)
            }
            BudgetScope::CiJob => (&self.repo, key.clone(), key),
        };
        let unset = Budget::unset(change.desk.policy(), repo, self.scope, &key, &label, self.window);
        let before = change.desk.budgets.get(unset.budget_id).unwrap_or(&unset);
        let zone = Zone::named(self.timezone.as_ref().unwrap_or(&before.reset_timezone))?;
        // Another zone has other windows, in which nothing has been charged.
        let counts_on = self.window == Window::Job || (before.set_by.is_some() && before.reset_timezone == zone.name);
        let mut budget = Budget {
            label,
            max_attempts: self.max_attempts,
            max_fail_flips: self.max_flips,
            max_extra_minutes: self.max_minutes,
            policy_on_exhaustion: self.on_exhaustion,
            reset_timezone: zone.name.into(),
            set_by: Some(change.actor.name.clone()),
            // Shares of the old caps say nothing about the new.
            daily_use: Vec::new(),
            ..if counts_on { before.clone() } else { Budget { counting_since: change.now, ..unset.clone() } }
        }
        .as_of(change.now);
        budget.set_spend(budget.spend());
        let event = budget_event(change, EventKind::BudgetSet, &budget, &reason);
        event.with_some("maxAttempts", self.max_attempts).with_some("maxFailFlips", self.max_flips);
        event.with_some("maxExtraMinutes", self.max_minutes).with("timezone", zone.name);
        let caps = budget.gauges().map(|gauge| format!("{} {}", gauge.cap, gauge.unit)).collect::<Vec<_>>().join(", ");
        event.with("onExhaustion", self.on_exhaustion).with("terms", format!("{}: {caps}", budget.in_words()));
        let effect = if budget.enforces() { "a job that overspends it fails" } else { "it only warns" };
        change.say(format!("{} stands at {}; {effect}", budget.in_words(), budget.spend_in_words()));
        change.put(budget);
        Ok(())
    }
}

/// Remove a budget that someone set; its ledger stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoveBudget {
    pub budget: BudgetId,
    pub reason: String,
}

impl Rule for RemoveBudget {
    fn permission(&self) -> Permission {
        Permission::Administer
    }

    fn kinds(&self) -> &[&str] {
        &[Budget::KIND]
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let desk = change.desk;
        let Some(set) = desk.budgets.get(self.budget).filter(|budget| budget.set_by.is_some()) else {
            return Err(Error::refused("nobody has set that budget").hint("the default caps are in the policy"));
        };
        let reason = text::required("reason", &self.reason)?;
        budget_event(change, EventKind::BudgetSet, set, &reason).with("terms", format!("{}: removed", set.in_words()));
        let unset = Budget::unset(desk.policy(), &set.repo, set.scope, &set.scope_key, &set.label, set.window);
        change.put(Budget { budget_id: set.budget_id, ..unset });
        let left = if set.window == Window::Job { "; the policy's caps apply, and only warn" } else { "" };
        change.say(format!("{} is removed{left}", set.in_words()));
        Ok(())
    }
}

pub fn budget_event<'a>(change: &'a mut Change, kind: EventKind, budget: &Budget, reason: &str) -> &'a mut Event {
    let event = change.event(kind, Some(&budget.repo), reason);
    event.test_id = budget.test();
    event.with("budget", budget.budget_id).with("scope", budget.scope).with("key", &budget.label);
    event.with("window", budget.window)
}
