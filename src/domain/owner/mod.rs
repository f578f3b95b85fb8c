//! Who owns a test: CODEOWNERS first, then the policy's suite map, then its default team.

mod class_paths;
mod codeowners;
mod pattern;

pub use codeowners::{Codeowners, Skipped};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use super::identity::{is_in_suite, suite_path};
use super::ids::TestId;
use super::policy::Policy;

/// The rule of an assignment that a person made; routing never overrides it.
pub const MANUAL_RULE: &str = "manual";
/// Starts the rule of an assignment from another tracker, which holds where no rule here names an owner.
pub const IMPORTED_RULE: &str = "imported:";

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub owner_team: Option<String>,
    pub routing_rule_id: Option<String>,
    pub codeowners_path: Option<String>,
}

impl Route {
    pub fn manual(team: &str) -> Self {
        Self { owner_team: Some(team.into()), routing_rule_id: Some(MANUAL_RULE.into()), codeowners_path: None }
    }
}

/// One stretch of time in which a team owned a test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub id: uuid::Uuid,
    pub test_id: TestId,
    pub owner_team: String,
    pub owner_user: Option<String>,
    pub routing_rule_id: String,
    pub codeowners_path: Option<String>,
    pub escalation_slack_channel: Option<String>,
    pub oncall_rotation_id: Option<String>,
    pub sla_ack_hours: u32,
    pub effective_from: Time,
    pub effective_to: Option<Time>,
}

/// `file` is empty for a test that has only a class or package name.
pub fn route(codeowners: Option<&Codeowners>, policy: &Policy, repo: &str, file: &str, suite: &[String]) -> Route {
    let rule = codeowners.and_then(|codeowners| match (file, suite) {
        ("", [class, ..]) => codeowners.rule_for_class(class, repo),
        ("", []) => None,
        (file, _) => codeowners.rule_for(file),
    });
    let codeowners_path = rule.map(|rule| rule.pattern.to_owned());
    let by_code = rule.map(|rule| (rule.owner, format!("codeowners:{}", rule.pattern)));
    let by_suite = || {
        let path = suite_path(suite, file);
        let listed = policy.routing.suites.iter().filter(|(prefix, _)| is_in_suite(&path, prefix));
        listed
            .max_by_key(|(prefix, _)| prefix.len())
            .map(|(prefix, team)| (Some(team.as_str()), format!("suite:{prefix}")))
    };
    let by_default = || policy.routing.default_team.as_deref().map(|team| (Some(team), "default".to_owned()));
    let owned = by_code.clone().filter(|(owner, _)| owner.is_some());
    let (team, rule) = owned.or_else(by_suite).or_else(by_default).or(by_code).unzip();
    Route { owner_team: team.flatten().map(String::from), routing_rule_id: rule, codeowners_path }
}

/// `@acme/payments` and `payments` are one team; `@acme/qa` and `@other/qa` are two.
pub fn same_team(left: &str, right: &str) -> bool {
    if left == right {
        return true;
    }
    let [left, right] = [left, right].map(|team| team.trim().trim_start_matches('@').to_lowercase());
    let is_short_for = |short: &str, full: &str| full.strip_suffix(short).is_some_and(|group| group.ends_with('/'));
    left == right || is_short_for(&left, &right) || is_short_for(&right, &left)
}
