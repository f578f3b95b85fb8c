//! The policy: a TOML document, stored in the warehouse, that sets every threshold.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::identity::is_in_suite;
use super::record::{BranchScope, ExitCriteria, Tier};
use super::{Error, Result, Span, Time};

/// A table of the policy: unknown keys are refused, and keys left out keep their defaults.
macro_rules! sections {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty = $default:expr,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$attribute])* pub $field: $kind,)* }

        #[allow(clippy::derivable_impls, reason = "only some sections have plain defaults")]
        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    )*};
}

sections! {
    Policy {
        branches: Branches = Branches::default(),
        signals: Signals = Signals::default(),
        identity: Identity = Identity::default(),
        quarantine: Quarantine = Quarantine::default(),
        exit: Exit = Exit::default(),
        budgets: Budgets = Budgets::default(),
        routing: Routing = Routing::default(),
        tiers: BTreeMap<Tier, TierRules> = BTreeMap::new(),
        teams: BTreeMap<String, Team> = BTreeMap::new(),
        capabilities: BTreeMap<String, Capability> = BTreeMap::new(),
    }
    /// Branch names; one `*` stands for anything.
    Branches {
        default: Vec<String> = ["main", "master", "trunk"].map(String::from).into(),
        release: Vec<String> = ["release/*", "release-*"].map(String::from).into(),
    }
    Signals {
        #[serde(deserialize_with = "within::<_, 1, 90>")] window_days: u32 = 7,
        #[serde(deserialize_with = "within::<_, 1, 100>")] min_flakes: u32 = 2,
        #[serde(deserialize_with = "within::<_, 2, 100>")] min_episodes: u32 = 3,
        #[serde(deserialize_with = "within::<_, 2, 100000>")] incident_min_tests: u32 = 5,
        #[serde(deserialize_with = "share")] burst_share: f64 = 0.07,
        #[serde(deserialize_with = "share")] cluster_share: f64 = 0.25,
        #[serde(deserialize_with = "within::<_, 1, 100>")] broken_commits: u32 = 2,
        #[serde(deserialize_with = "share")] broken_chance: f64 = 0.001,
        #[serde(deserialize_with = "within::<_, 1, 8760>")] silent_job_hours: u32 = 72,
    }
    Identity {
        #[serde(deserialize_with = "share")] two_reviewers_below: f64 = 0.85,
        #[serde(deserialize_with = "share")] auto_merge_from: f64 = 0.95,
        #[serde(deserialize_with = "within::<_, 1, 100>")] vanished_after_commits: u32 = 3,
        #[serde(deserialize_with = "within::<_, 2, 1000000>")] storm_size: u32 = 20,
        #[serde(deserialize_with = "within::<_, 1, 720>")] freeze_hours: u32 = 24,
        #[serde(deserialize_with = "within::<_, 1, 365>")] deleted_after_days: u32 = 14,
    }
    Quarantine {
        default_tier: Tier = Tier::Regression,
        on_expiry: OnExpiry = OnExpiry::Block,
        first_extension_needs_second_person: bool = false,
        #[serde(deserialize_with = "within::<_, 0, 365>")] observation_days: u32 = 14,
        /// Retries for a quarantined test.
        #[serde(deserialize_with = "within::<_, 0, 10>")] retries: u32 = 1,
        /// Active quarantines a team may hold, unless its own table says otherwise.
        team_quota: u32 = 10,
    }
    Exit {
        count_branch_scope: BranchScope = BranchScope::MainOnly,
        /// Empty counts every job.
        count_job_names: Vec<String> = Vec::new(),
        ignore_skipped_as_green: bool = true,
        require_distinct_commits: bool = true,
        require_owner_ack: bool = true,
        require_ticket_closed: bool = true,
    }
    /// The caps that apply, as warnings, where nobody has set a budget.
    Budgets {
        test_attempts: u32 = 2,
        suite_attempts: u32 = 10,
        job_attempts: u32 = 15,
        job_minutes: u32 = 20,
        /// A cancelled retry that ran at least this long is charged.
        min_charge_duration_ms: u32 = 1000,
    }
    Routing {
        default_team: Option<String> = None,
        #[serde(deserialize_with = "within::<_, 1, 8760>")] sla_ack_hours: u32 = 48,
        /// Suite prefix to team; the longest prefix wins.
        suites: BTreeMap<String, String> = BTreeMap::new(),
    }
    TierRules {
        #[serde(deserialize_with = "some_within::<_, 1, 1000>")] min_green_runs: Option<u32> = None,
        #[serde(deserialize_with = "some_within::<_, 0, 100>")] max_allowed_flips: Option<u32> = None,
        #[serde(deserialize_with = "some_within::<_, 1, 365>")] max_age_days: Option<u32> = None,
        /// Suite prefixes whose tests get this tier.
        suites: Vec<String> = Vec::new(),
    }
    Team {
        members: Vec<String> = Vec::new(),
        slack_channel: Option<String> = None,
        oncall_rotation: Option<String> = None,
        #[serde(deserialize_with = "some_within::<_, 1, 8760>")] sla_ack_hours: Option<u32> = None,
        quota: Option<u32> = None,
    }
    Capability {
        suites: Vec<String> = Vec::new(),
        critical: bool = false,
        /// Active quarantines this capability may hold.
        quota: Option<u32> = None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnExpiry {
    Block,
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BranchClass {
    Default,
    Release,
    MergeQueue,
    Other,
}

/// The policy in force. Version 0 is the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredPolicy {
    pub version: u32,
    pub policy: Policy,
    /// The document as it was written, comments included.
    pub text: String,
    pub applied_by: String,
    pub applied_at: Time,
}

impl Signals {
    pub fn window(&self) -> Span {
        Span::days(self.window_days.into())
    }

    pub fn finds_outages_as(&self, other: &Self) -> bool {
        let keys = |own: &Self| (own.incident_min_tests, own.burst_share, own.cluster_share);
        keys(self) == keys(other)
    }
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |message: String| {
            Error::input(message).hint("nothing was applied; `flakedesk policy show` prints a valid policy")
        };
        let policy: Self = toml::from_str(text).map_err(|error| refuse(super::text::toml_error(text, &error)))?;
        if policy.branches.default.is_empty() {
            return Err(refuse("branches.default names no branch".into()));
        }
        if policy.identity.auto_merge_from < policy.identity.two_reviewers_below {
            return Err(refuse("identity.auto_merge_from is below identity.two_reviewers_below".into()));
        }
        Ok(policy)
    }

    /// As TOML, with every default written out.
    pub fn spelled_out(&self) -> String {
        let mut policy = self.clone();
        for tier in [Tier::Smoke, Tier::Regression, Tier::Nightly] {
            let (criteria, rules) = (self.exit_criteria(tier), policy.tiers.entry(tier).or_default());
            rules.min_green_runs = Some(criteria.min_green_runs);
            rules.max_allowed_flips = Some(criteria.max_allowed_flips);
            rules.max_age_days = Some(criteria.max_age_days);
        }
        toml::to_string(&policy).unwrap_or_default()
    }

    pub fn window(&self) -> Span {
        self.signals.window()
    }

    pub fn branch_class(&self, branch: &str, pull_request: bool) -> BranchClass {
        let named = |patterns: &[String]| {
            patterns.iter().any(|pattern| match pattern.split_once('*') {
                Some((start, end)) => branch.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
                None => pattern == branch,
            })
        };
        if ["gh-readonly-queue/", "trunk-merge/", "mergify/merge-queue/"].iter().any(|queue| branch.starts_with(queue))
        {
            BranchClass::MergeQueue
        } else if !pull_request && named(&self.branches.default) {
            BranchClass::Default
        } else if !pull_request && named(&self.branches.release) {
            BranchClass::Release
        } else {
            BranchClass::Other
        }
    }

    /// The strictest tier that lists the suite.
    pub fn tier_of(&self, suite_path: &str) -> Tier {
        let listed =
            self.tiers.iter().find(|(_, rules)| rules.suites.iter().any(|suite| is_in_suite(suite_path, suite)));
        listed.map_or(self.quarantine.default_tier, |(tier, _)| *tier)
    }

    pub fn exit_criteria(&self, tier: Tier) -> ExitCriteria {
        let (greens, flips, days) = match tier {
            Tier::Smoke => (40, 0, 14),
            Tier::Regression => (20, 1, 30),
            Tier::Nightly => (10, 2, 45),
        };
        let rules = self.tiers.get(&tier).cloned().unwrap_or_default();
        let exit = self.exit.clone();
        ExitCriteria {
            min_green_runs: rules.min_green_runs.unwrap_or(greens),
            max_allowed_flips: rules.max_allowed_flips.unwrap_or(flips),
            max_age_days: rules.max_age_days.unwrap_or(days),
            require_owner_ack: exit.require_owner_ack,
            require_ticket_closed: exit.require_ticket_closed,
            count_branch_scope: exit.count_branch_scope,
            count_job_names: exit.count_job_names,
            ignore_skipped_as_green: exit.ignore_skipped_as_green,
            require_distinct_commits: exit.require_distinct_commits,
        }
    }

    /// Without `signals`, and without the sections that can change neither a signal nor a record's progress.
    pub fn for_judging(&self) -> Self {
        let (signals, identity, budgets, routing, teams, capabilities) = Default::default();
        Self { signals, identity, budgets, routing, teams, capabilities, ..self.clone() }
    }

    /// The capability with the longest prefix of the suite.
    pub fn capability_of(&self, suite_path: &str) -> Option<(&str, &Capability)> {
        let prefixes =
            self.capabilities.iter().flat_map(|entry| entry.1.suites.iter().map(move |suite| (suite, entry)));
        let longest = prefixes.filter(|(suite, _)| is_in_suite(suite_path, suite)).max_by_key(|(suite, _)| suite.len());
        longest.map(|(_, (name, capability))| (name.as_str(), capability))
    }

    pub fn team(&self, name: &str) -> Option<&Team> {
        self.teams.iter().find(|(own, _)| super::owner::same_team(own, name)).map(|(_, team)| team)
    }

    pub fn sla_ack_hours(&self, team: Option<&str>) -> u32 {
        team.and_then(|team| self.team(team)?.sla_ack_hours).unwrap_or(self.routing.sla_ack_hours)
    }

    pub fn quota(&self, team: &str) -> u32 {
        self.team(team).and_then(|team| team.quota).unwrap_or(self.quarantine.team_quota)
    }
}

fn within<'de, D: Deserializer<'de>, const LOW: u32, const HIGH: u32>(input: D) -> Result<u32, D::Error> {
    bounded::<D, LOW, HIGH>(i64::deserialize(input)?)
}

fn some_within<'de, D: Deserializer<'de>, const LOW: u32, const HIGH: u32>(input: D) -> Result<Option<u32>, D::Error> {
    Option::deserialize(input)?.map(bounded::<D, LOW, HIGH>).transpose()
}

fn bounded<'de, D: Deserializer<'de>, const LOW: u32, const HIGH: u32>(value: i64) -> Result<u32, D::Error> {
    let fitting = u32::try_from(value).ok().filter(|value| (LOW..=HIGH).contains(value));
    fitting.ok_or_else(|| D::Error::custom(format!("{value} is not between {LOW} and {HIGH}")))
}

fn share<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    match f64::deserialize(input)? {
        value if value > 0.0 && value <= 1.0 => Ok(value),
        value => Err(D::Error::custom(format!("{value} is not a share above 0 and at most 1"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_survive_being_printed() {
        assert_eq!(Policy::parse(&toml::to_string(&Policy::default()).unwrap()).unwrap(), Policy::default());
    }

    #[test]
    fn a_bad_key_or_value_is_refused_with_its_line() {
        for (text, cause) in [
            ("[signals]\nwindow_dayz = 3", "line 2: unknown field `window_dayz`"),
            ("\n[tiers.smoke]\nmax_age_days = 0", "line 3: 0 is not between 1 and 365"),
            ("[identity]\nauto_merge_from = 95", "line 2: 95 is not a share"),
        ] {
            let message = Policy::parse(text).unwrap_err().message;
            assert!(message.starts_with(cause), "{message}");
        }
    }

    #[test]
    fn a_tier_keeps_the_defaults_that_it_leaves_out() {
        let policy = Policy::parse("[tiers.smoke]\nmax_age_days = 5\nsuites = ['Auth']").unwrap();
        let criteria = policy.exit_criteria(policy.tier_of("auth.session"));
        assert_eq!((criteria.min_green_runs, criteria.max_age_days), (40, 5));
    }

    #[test]
    fn a_pull_request_is_never_the_default_branch() {
        let class = |branch, pull_request| Policy::default().branch_class(branch, pull_request);
        assert_eq!(class("main", false), BranchClass::Default);
        assert_eq!(class("main", true), BranchClass::Other);
        assert_eq!(class("release/2", false), BranchClass::Release);
        assert_eq!(class("gh-readonly-queue/main/pr-1", false), BranchClass::MergeQueue);
    }
}
