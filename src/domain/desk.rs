//! Questions that rules and screens ask of the loaded state.

use std::borrow::Cow;
use std::sync::LazyLock;

use uuid::Uuid;

use super::actor::same_person;
use super::approval::Quorum;
pub use super::entity::Desk;
use super::entity::key_of;
use super::identity::{Test, normalize};
use super::ids::TestId;
use super::owner::{self, Assignment, IMPORTED_RULE, MANUAL_RULE, Route, same_team};
use super::pair::{Pair, PairKind};
use super::policy::{Policy, StoredPolicy};
use super::record::Record;
use super::{Error, Result, Time};

static DEFAULT_POLICY: LazyLock<StoredPolicy> = LazyLock::new(StoredPolicy::default);

impl Desk {
    pub fn stored_policy(&self) -> &StoredPolicy {
        self.policies.get(Uuid::nil()).unwrap_or(&DEFAULT_POLICY)
    }

    pub fn policy(&self) -> &Policy {
        &self.stored_policy().policy
    }

    /// One repository's part for an agenda, which is copied only if the desk holds another's too.
    pub fn within(&self, repo: Option<&str>) -> Cow<'_, Self> {
        let mut repos = self
            .tests
            .values()
            .map(|test| &test.repo)
            .chain(self.budgets.iter().map(|own| &own.repo))
            .chain(self.incidents.iter().map(|own| &own.repo))
            .chain(self.promises.iter().flat_map(|own| &own.repo));
        let mut desk = Cow::Borrowed(self);
        if let Some(repo) = repo.filter(|repo| repos.any(|own| own != repo)) {
            desk.to_mut().keep_only(repo);
        }
        desk
    }

    /// Drops what belongs to other repositories.
    pub fn keep_only(&mut self, repo: &str) {
        self.tests.retain(|_, test| test.repo == repo);
        self.drop_orphans();
        self.budgets.retain(|budget| budget.repo == repo);
        self.incidents.retain(|incident| incident.repo == repo);
        self.jobs.retain(|job| job.repo == repo);
        self.freezes.retain(|freeze| freeze.repo == repo);
        self.promises.retain(|promise| promise.repo.as_ref().is_none_or(|own| own == repo));
        self.escalations.retain(|raised| raised.repo.as_ref().is_none_or(|own| own == repo));
    }

    /// The test that `id` leads to, through any merges.
    pub fn test(&self, id: TestId) -> Result<&Test> {
        let edges = std::iter::successors(self.tests.get(&id), |test| self.tests.get(&test.merged_into?));
        let survivor = edges.take(self.tests.len()).last();
        survivor.ok_or_else(|| Error::input(format!("no test has the id {id}")).hint("find it with `flakedesk tests`"))
    }

    /// A test's own name, or its id if it is not loaded.
    pub fn name_of(&self, id: TestId) -> String {
        self.tests.get(&id).map_or_else(|| id.short(), Test::name)
    }

    pub fn open_record(&self, test: TestId) -> Option<&Record> {
        self.records.of(test).find(|record| record.state.is_open())
    }

    /// The open record, else the one that closed last.
    pub fn latest_record(&self, test: TestId) -> Option<&Record> {
        self.records
            .of(test)
            .max_by_key(|record| (record.state.is_open(), record.closed_at, record.entered_at, record.id))
    }

    pub fn pending_collision(&self, test: TestId) -> Option<&Pair> {
        self.pairs.of(test).find(|pair| pair.is_pending() && pair.kind == PairKind::Collision)
    }

    pub fn assignment(&self, test: TestId) -> Option<&Assignment> {
        self.assignments.get(test).filter(|assignment| assignment.effective_to.is_none())
    }

    /// What the rules say about a place, whatever anyone has assigned by hand.
    pub fn route(&self, repo: &str, file: &str, suite: &[String]) -> Route {
        owner::route(self.codeowners.get(key_of(&[repo])), self.policy(), repo, file, suite)
    }

    /// Whether another desk's rules give every place the same owner, with the same contacts.
    pub fn routes_as(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|desk| (&desk.codeowners, &desk.policy().routing, &desk.policy().teams));
        own == theirs
    }

    /// A person's assignment, else the rules' choice, else an imported assignment.
    pub fn owner(&self, test: &Test) -> Route {
        let assignment = self.assignment(test.id);
        if let Some(manual) = assignment.filter(|own| own.routing_rule_id == MANUAL_RULE) {
            return Route::manual(&manual.owner_team);
        }
        let route = self.route(&test.repo, test.file.as_deref().unwrap_or_default(), &test.suite);
        match assignment.filter(|own| route.owner_team.is_none() && own.routing_rule_id.starts_with(IMPORTED_RULE)) {
            Some(own) => Route { routing_rule_id: Some(own.routing_rule_id.clone()), ..Route::manual(&own.owner_team) },
            None => route,
        }
    }

    /// The team that answers for a test now.
    pub fn team_of(&self, test: &Test) -> Option<String> {
        let on_record = self.open_record(test.id).and_then(|record| record.owner_team.clone());
        on_record.or_else(|| self.owner(test).owner_team)
    }

    pub fn owner_team(&self, test: TestId) -> Option<String> {
        self.team_of(self.tests.get(&test)?)
    }

    /// A person's teams, from their token and from the policy.
    pub fn teams_of(&self, name: &str) -> Vec<&str> {
        let by_token = self.people.get(key_of(&[&normalize(name)])).into_iter().flat_map(|person| &person.teams);
        let teams = self.policy().teams.iter();
        let by_policy = teams.filter(|(_, team)| team.members.iter().any(|member| same_person(member, name)));
        by_token.chain(by_policy.map(|(team, _)| team)).map(String::as_str).collect()
    }

    /// Whether a person is the owner, or on the owning team.
    pub fn is_member(&self, name: &str, team: &str) -> bool {
        same_team(name, team) || self.teams_of(name).iter().any(|own| same_team(own, team))
    }

    /// Marked on its record, or part of a capability that the policy calls critical.
    pub fn is_critical(&self, test: &Test) -> bool {
        let policy = self.policy();
        let by_policy = || policy.capability_of(&test.suite_path()).is_some_and(|(_, capability)| capability.critical);
        self.open_record(test.id).is_some_and(|record| record.critical)
            || (!policy.capabilities.is_empty() && by_policy())
    }

    pub fn is_frozen(&self, repo: &str, now: Time) -> bool {
        self.freezes.get(key_of(&[repo])).is_some_and(|freeze| now < freeze.until)
    }

    pub fn quorum(&self, needed: usize, now: Time) -> Quorum {
        Quorum { needed, has_tokens: !self.people.is_empty(), now }
    }

    pub fn merge_quorum(&self, pair: &Pair, now: Time) -> Quorum {
        self.quorum(if pair.confidence < self.policy().identity.two_reviewers_below { 2 } else { 1 }, now)
    }
}
