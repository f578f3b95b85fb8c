//! Takes over what another tracker holds, beside its attempts, which come in as any others do.

mod source;
mod tables;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use source::Source;

use super::mirror::{self, entities, tests};
use super::tx::Encoded;
use super::{Call, Tx, Warehouse, ended_assignments};
use crate::clock::new_decision_id;
use crate::domain::actor::{Actor, Permission};
use crate::domain::budget::Budget;
use crate::domain::decision::{Change, ForeignAlias, ForeignRecord, Outcome, Rule, SetBudget, detect_pair};
use crate::domain::desk::Desk;
use crate::domain::entity::Entity;
use crate::domain::event::EventKind;
use crate::domain::identity::{Test, TestKey};
use crate::domain::ids::{DecisionId, TestId};
use crate::domain::owner::Assignment;
use crate::domain::pair::PairKind;
use crate::domain::{Error, ErrorKind, Result};
use crate::values;

/// Take over another tracker's tests, aliases, records, owners and budgets. What is here already stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Import {
    /// Where it comes from, for the trail.
    pub source: String,
    /// Answer as if, and store nothing.
    pub dry_run: bool,
    /// A test's id is the first 16 bytes of its identity hash.
    pub tests: Vec<Test>,
    pub assignments: Vec<Assignment>,
    pub aliases: Vec<ForeignAlias>,
    /// Those that are pending.
    pub collisions: Vec<[TestId; 2]>,
    pub records: Vec<ForeignRecord>,
    pub budgets: Vec<SetBudget>,
}

/// What an import added or brought up to date.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub tests: usize,
    pub owners: usize,
    pub aliases: usize,
    pub records: usize,
    pub events: usize,
    pub budgets: usize,
    /// What was left out, or differs from the source.
    pub notes: Vec<String>,
}

impl Call for Import {
    type Reply = Imported;
    const ROUTE: &'static str = "import";
    const PERMISSION: Permission = Permission::Administer;
    const PATIENCE_SECONDS: u64 = 600;

    fn answer(self, warehouse: &Warehouse, actor: &Actor) -> Result<Imported> {
        let (dry_run, mut rehearsed) = (self.dry_run, None);
        let stored = warehouse.write(|tx| {
            let mut desk = mirror::settings(&**tx)?;
            entities::load_live(&**tx, &mut desk, &[Budget::KIND], tx.now)?;
            let sql = "SELECT decision_id FROM events WHERE kind IN (?1, ?2)";
            let kinds = values![<&str>::from(EventKind::Import), <&str>::from(EventKind::AliasMerge)];
            let done = tx.all(sql, &kinds, |row| row.get(0))?.into_iter().collect();
            let imported = Importer { tx, actor, desk, done, imported: Imported::default() }.run(self)?;
            if dry_run {
                rehearsed = Some(imported);
                return Err(Error::refused("a dry run is rolled back"));
            }
            Ok(imported)
        });
        rehearsed.map_or(stored, Ok)
    }
}

struct Importer<'a> {
    tx: &'a Tx<'a>,
    actor: &'a Actor,
    desk: Desk,
    /// The aliases, events and versions of records that earlier imports brought.
    done: HashSet<DecisionId>,
    imported: Imported,
}

impl Importer<'_> {
    fn run(mut self, import: Import) -> Result<Imported> {
        self.add_tests(import.tests)?;
        self.add_owners(import.assignments)?;
        let concerned = (import.aliases.iter().flat_map(|alias| [alias.from, alias.to]))
            .chain(import.collisions.iter().flatten().copied())
            .chain(import.records.iter().map(|record| record.test))
            .chain(import.budgets.iter().filter_map(|budget| budget.key.parse().ok()));
        mirror::load_tests(&**self.tx, &mut self.desk, concerned)?;

        for alias in import.aliases.iter().filter(|alias| !self.done.contains(&alias.id)).collect_vec() {
            let subject = format!("the alias of {}", self.desk.name_of(alias.from));
            self.imported.aliases += self.apply(alias.id, &subject, |change| alias.adopt(change))?.iter().count();
        }
        for [left, right] in import.collisions {
            self.apply(new_decision_id(), "a collision", |change| {
                let (left, right) = (change.desk.test(left)?, change.desk.test(right)?);
                let evidence = "Pending in the imported tracker";
                if left.id == right.id {
                    Ok(())
                } else {
                    detect_pair(change, PairKind::Collision, [left, right], evidence, Vec::new())
                }
            })?;
        }
        // A record that has closed makes room first, and a quarantine goes before a candidate.
        let order =
            |record: &&ForeignRecord| (record.state.is_open(), !record.state.is_quarantine(), record.entered_at);
        import.records.iter().sorted_by_key(order).try_for_each(|record| self.add_record(record))?;
        import.budgets.iter().try_for_each(|budget| self.add_budget(budget))?;

        let Imported { tests, owners, aliases, records, events, budgets, .. } = self.imported;
        if tests + owners + aliases + records + events + budgets > 0 {
            self.apply(new_decision_id(), "", |change| {
                let event = change.event(EventKind::Import, None, &format!("from {}", import.source));
                event.with("tests", tests).with("owners", owners).with("aliases", aliases);
                event.with("records", records).with("events", events).with("budgets", budgets);
                Ok(())
            })?;
        }
        Ok(self.imported)
    }

    /// A rule's refusal leaves one thing out, with a note, and the rest goes on.
    fn apply<T>(
        &mut self,
        id: DecisionId,
        subject: &str,
        rule: impl FnOnce(&mut Change) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut change = Change::new(&self.desk, self.actor, id, self.tx.now);
        match rule(&mut change) {
            Ok(answer) => {
                let outcome = change.finish();
                self.tx.store(&mut self.desk, outcome).map(|_| Some(answer))
            }
            Err(refusal) if matches!(refusal.kind, ErrorKind::Refused | ErrorKind::Input) => {
                self.imported.notes.push(format!("{subject} is left out: {}", refusal.message));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn add_tests(&mut self, all: Vec<Test>) -> Result<()> {
        if let Some(odd) = all.iter().find(|test| test.id != TestId::from_digest(&test.identity_hash())) {
            return Err(Error::input("its id is not the start of its identity hash").about(odd.name()));
        }
        let (tx, mut key) = (self.tx, tests::last_key(&**self.tx)?.0);
        for batch in &all.into_iter().unique_by(|test| test.id).chunks(5000) {
            let batch = batch.collect_vec();
            let known = tests::by_ids(&**tx, batch.iter().map(|test| test.id))?;
            let mut known: HashMap<_, _> = known.into_iter().map(|test| (test.id, test)).collect();
            let changed = batch.into_iter().filter_map(|test| match known.remove(&test.id) {
                Some(ours) => (test.first_seen_at < ours.first_seen_at)
                    .then_some(Test { first_seen_at: test.first_seen_at, ..ours }),
                None => {
                    key += 1;
                    self.imported.tests += 1;
                    Some(Test {
                        key: TestKey(key),
                        merged_into: None,
                        last_seen_at: test.last_seen_at.min(tx.now),
                        ..test
                    })
                }
            });
            tx.put_tests(&changed.collect_vec())?;
        }
        Ok(())
    }

    /// A test has one current owner, and one that was chosen here comes first.
    fn add_owners(&mut self, theirs: Vec<Assignment>) -> Result<()> {
        let ended: HashSet<_> = ended_assignments::all(&**self.tx)?.into_iter().map(|own| own.id).collect();
        let ours = entities::all::<Assignment>(&**self.tx)?.into_iter().filter(|own| own.effective_to.is_none());
        let ours: HashMap<_, _> = ours.map(|own| (own.id, own)).collect();
        let their_ids: HashSet<_> = theirs.iter().map(|assignment| assignment.id).collect();
        let mut owned: HashSet<_> =
            ours.values().filter(|own| !their_ids.contains(&own.id)).map(|own| own.test_id).collect();
        let (mut outcome, mut current) = (Outcome::default(), Vec::new());
        let theirs = theirs.into_iter().filter(|assignment| !ended.contains(&assignment.id));
        for mut assignment in theirs.sorted_by_key(|assignment| assignment.effective_from).rev() {
            let known = ours.get(&assignment.id);
            assignment.test_id = known.map_or(assignment.test_id, |known| known.test_id);
            assignment.sla_ack_hours = self.desk.policy().sla_ack_hours(Some(&assignment.owner_team));
            assignment.effective_to.take_if(|end| *end > self.tx.now);
            if assignment.effective_to.is_none() && !owned.insert(assignment.test_id) {
                assignment.effective_to = Some(self.tx.now);
            }
            if assignment.effective_to.is_some() {
                outcome.rows.extend(known.map(|_| assignment.clone().into()));
                outcome.ended_assignments.push(assignment);
            } else if known != Some(&assignment) {
                current.push(assignment.into());
            }
        }
        self.imported.owners = outcome.ended_assignments.len() + current.len();
        // Last, since each takes the place of the one that it follows.
        outcome.rows.extend(current);
        self.tx.write(Encoded::of(&self.desk, outcome)?).map(drop)
    }

    fn add_record(&mut self, record: &ForeignRecord) -> Result<()> {
        if self.done.contains(&record.version()) {
            return Ok(());
        }
        let subject = format!("the record of {}", self.desk.name_of(record.test));
        let new = record.events.iter().filter(|event| !self.done.contains(&event.id)).collect_vec();
        let adopted = self.apply(record.version(), &subject, |change| {
            let version = change.desk.records.get(record.id).map(|ours| &ours.version);
            if let Some(version) = version.filter(|version| version.kind != EventKind::Import) {
                return Err(Error::refused(format!("{} has changed it here since it was imported", version.actor)));
            }
            new.iter().try_for_each(|event| record.retell(change, event))?;
            record.adopt(change)
        })?;
        if let Some(differs) = adopted {
            self.imported.records += 1;
            self.imported.events += new.len();
            self.imported.notes.extend(differs.map(|differs| format!("{subject}: {differs}")));
        }
        Ok(())
    }

    /// A budget that has been set, changed or removed here stays so.
    fn add_budget(&mut self, budget: &SetBudget) -> Result<()> {
        let id = DecisionId::derived(&[&serde_json::to_vec(budget).map_err(Error::input)?]);
        if self.done.contains(&id) {
            return Ok(());
        }
        let survivor = budget.key.parse().and_then(|test| self.desk.test(test)).map(|test| test.id.to_string());
        let key = survivor.unwrap_or_else(|_| budget.key.clone());
        let subject = format!("the {} budget of {} {}", budget.window, budget.scope, budget.key);
        let ours = Budget::unset(self.desk.policy(), &budget.repo, budget.scope, &key, "", budget.window).budget_id;
        let mark = format!("imported budget {ours}");
        let last_imported: Option<[Option<u32>; 3]> = self.tx.note(&mark)?;
        let added = self.apply(id, &subject, |change| {
            let set = change.desk.budgets.get(ours).filter(|own| own.set_by.is_some());
            if set.map(|own| [own.max_attempts, own.max_fail_flips, own.max_extra_minutes]) != last_imported {
                return Err(Error::refused("it has been set or changed here"));
            }
            change.event(EventKind::Import, Some(&budget.repo), &subject);
            budget.apply(change)
        })?;
        if added.is_some() {
            self.imported.budgets += 1;
            self.tx.set_note(&mark, &[budget.max_attempts, budget.max_flips, budget.max_minutes])?;
        }
        Ok(())
    }
}

/// Note how many of a source's attempts have been imported for each UTC day. The answer is all that has been noted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportProgress {
    pub source: String,
    /// By days since 1970.
    pub days: BTreeMap<i64, i64>,
}

impl Call for ImportProgress {
    type Reply = BTreeMap<i64, i64>;
    const ROUTE: &'static str = "import/progress";
    const PERMISSION: Permission = Permission::Administer;

    fn answer(self, warehouse: &Warehouse, _: &Actor) -> Result<Self::Reply> {
        let name = format!("imported from {}", self.source);
        warehouse.write(|tx| {
            let mut days: Self::Reply = tx.note(&name)?.unwrap_or_default();
            if !self.days.is_empty() {
                days.extend(self.days);
                tx.set_note(&name, &days)?;
            }
            Ok(days)
        })
    }
}
