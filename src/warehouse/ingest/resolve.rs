//! Which test each execution of a run is: a known one, one that has moved, a new one, or a twin that collides.

use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::identities::{Identities, Slot};
use super::moves::{self, Move};
use super::roster::{self, Spelling};
use super::runs::{self, RunRow};
use crate::domain::collision::disambiguator;
use crate::domain::identity::{Test, TestKey, identity_hash, normalize, suite_path};
use crate::domain::ids::TestId;
use crate::domain::report::{Execution, Runner};
use crate::domain::{Result, Span, text};
use crate::values;
use crate::warehouse::{Tx, attempts};

/// A job's tests were mostly stored side by side, so the neighbours of one in so many are nearly all the rest.
const SAMPLED: usize = roster::BLOCK as usize;

/// What resolving a run found, besides each execution's test.
#[derive(Default)]
pub struct Findings {
    /// New tests that are no twins.
    pub arrivals: Vec<TestKey>,
    pub created: u64,
    pub moved: u64,
    pub collisions: Vec<Collision>,
    /// Earlier runs whose attempts were taken for the first test's, and are the second's.
    pub transfers: Vec<(TestKey, TestKey, Vec<i64>)>,
}

pub struct Collision {
    pub older: TestId,
    pub twin: TestId,
    pub seen: String,
}

pub struct Resolver<'a> {
    pub tx: &'a Tx<'a>,
    pub identities: &'a mut Identities,
    pub run: &'a RunRow,
    pub runner: Runner,
    /// Whether this run says where tests live. A branch may move a file without moving it for everyone.
    pub sets_files: bool,
    /// How long after an apparent move the test may turn out to be in both files.
    pub doubt: Span,
}

/// What is known of the run's commit so far.
#[derive(Default)]
struct Commit {
    /// Tests that ran from another file than their own, in any of its runs.
    strays: HashMap<TestKey, Arc<str>>,
    /// An earlier run of it that each test in doubt was in.
    ran_in: HashMap<TestKey, i64>,
    /// Tests in doubt that this run has placed.
    placed: HashMap<Slot, Arc<str>>,
    moves: Vec<Move>,
    findings: Findings,
}

impl Resolver<'_> {
    pub fn resolve(mut self, executions: &[Execution]) -> Result<(Vec<Slot>, Findings)> {
        let sample = executions.iter().step_by(SAMPLED).chain(executions.last());
        let sample = sample.map(|execution| self.own_id(execution)).collect_vec();
        self.identities.load_neighbours(self.tx, &sample)?;
        let ids = self.ids(executions);
        self.identities.load(self.tx, &ids)?;
        let mut commit = Commit { strays: moves::on_commit(&**self.tx, self.run)?, ..Commit::default() };
        let (mut slots, mut in_doubt) = (vec![Slot::MAX; executions.len()], Vec::new());
        for (index, execution) in executions.iter().enumerate() {
            match self.at_home(execution, ids[index]) {
                Some(slot) => slots[index] = self.settle(&mut commit, execution, slot)?,
                None => in_doubt.push(index),
            }
        }
        // A file's first namesake comes first, so that the others have a test to collide with.
        in_doubt.sort_by_key(|index| executions[*index].namesake);
        let families = in_doubt.iter().map(|index| (ids[*index], executions[*index].namesake));
        let families = families.filter(|(id, namesake)| self.identities.members(*id, *namesake).next().is_some());
        let suspects = families.unique().flat_map(|(id, namesake)| self.identities.members(id, namesake)).collect_vec();
        self.look_up(&mut commit, &suspects, &slots)?;
        for index in in_doubt {
            let execution = &executions[index];
            slots[index] = match self.at_home(execution, ids[index]) {
                Some(slot) => self.settle(&mut commit, execution, slot)?,
                None => self.place(&mut commit, execution, ids[index])?,
            };
        }
        moves::put(&**self.tx, &commit.moves)?;
        self.identities.flush(self.tx)?;
        self.identities.load_survivors(self.tx, &slots)?;
        Ok((slots, commit.findings))
    }

    /// Known tests mostly come in the order in which they were stored, and then their spelling spares the hash.
    fn ids(&self, executions: &[Execution]) -> Vec<TestId> {
        let mut ids = Vec::with_capacity(executions.len());
        for neighbours in executions.chunk_by(Execution::is_beside) {
            let Execution { suite, file, .. } = &neighbours[0];
            let (place, path) =
                (Spelling::of_place(&self.run.job.repo, file, suite), LazyCell::new(|| suite_path(suite, file)));
            ids.extend(neighbours.iter().map(|Execution { title, disambiguator, .. }| {
                let hashed = || self.id_in(&path, title, disambiguator.as_deref());
                self.identities.id_of(disambiguator.is_none().then(|| place.with(title)), hashed)
            }));
        }
        ids
    }

    fn own_id(&self, execution: &Execution) -> TestId {
        self.id(execution, execution.disambiguator.as_deref())
    }

    fn id(&self, execution: &Execution, disambiguator: Option<&str>) -> TestId {
        self.id_in(&suite_path(&execution.suite, &execution.file), &execution.title, disambiguator)
    }

    fn id_in(&self, suite_path: &str, title: &str, disambiguator: Option<&str>) -> TestId {
        TestId::from_digest(&identity_hash(suite_path, &normalize(title), &self.run.job.repo, disambiguator))
    }

    /// The known test that is in the execution's file, or where either has none.
    fn at_home(&self, execution: &Execution, id: TestId) -> Option<Slot> {
        if execution.disambiguator.is_some() {
            return self.identities.get(id);
        }
        let mut members = self.identities.members(id, execution.namesake);
        let file = |slot: &Slot| &self.identities[*slot].file;
        (members.clone().find(|slot| *file(slot) == execution.file))
            .or_else(|| members.find(|slot| !execution.names_its_file() || file(slot).is_empty()))
    }

    fn settle(&mut self, commit: &mut Commit, execution: &Execution, slot: Slot) -> Result<Slot> {
        let (known, file) = (&self.identities[slot], &execution.file);
        if file.is_empty() {
            return Ok(slot);
        }
        let key = known.key;
        // Lines shift with every edit, and matter only to someone who is looking into a failure.
        let failed = || execution.attempts.iter().any(|attempt| attempt.status.is_failure());
        let is_news = known.file != *file || (execution.line.is_some_and(|line| known.line != Some(line)) && failed());
        if known.file.is_empty() || (is_news && self.is_current(slot)) {
            self.identities.relocate(slot, &execution.suite, file.clone(), execution.line);
            commit.placed.insert(slot, file.clone());
        }
        if let Some(other) = commit
            .strays
            .get(&key)
            .filter(|other| *other != file && execution.disambiguator.is_none() && execution.names_its_file())
        {
            self.separate(commit, execution, slot, other.clone())?;
        }
        Ok(slot)
    }

    fn is_current(&self, slot: Slot) -> bool {
        self.sets_files && self.run.at >= self.identities[slot].last_seen_at
    }

    /// Finds where the tests that an execution in doubt might be have run on this commit.
    fn look_up(&self, commit: &mut Commit, suspects: &[Slot], settled: &[Slot]) -> Result<()> {
        if suspects.is_empty() {
            return Ok(());
        }
        let settled = settled.iter().sorted_unstable().collect_vec();
        let at_home = suspects.iter().filter(|slot| settled.binary_search(slot).is_ok());
        commit.placed.extend(at_home.map(|slot| (*slot, self.identities[*slot].file.clone())));
        let keys = suspects.iter().map(|slot| self.identities[*slot].key).sorted_unstable().dedup().collect_vec();
        let earlier = runs::select(&**self.tx, "commit_sha = ?1", &values![&self.run.job.commit])?;
        attempts::steps(&**self.tx, &earlier.iter().map(RunRow::extent).collect_vec(), &keys, |run, _, step| {
            commit.ran_in.insert(step.test, run);
        })
    }

    /// The file that a test has run from on this commit, if it has.
    fn whereabouts(&self, commit: &Commit, slot: Slot) -> Result<Option<Arc<str>>> {
        let known = &self.identities[slot];
        if let Some(file) = commit.placed.get(&slot).or_else(|| commit.strays.get(&known.key)) {
            return Ok(Some(file.clone()));
        }
        let Some(run) = commit.ran_in.get(&known.key) else { return Ok(None) };
        Ok(Some(moves::file_in_run(&moves::of_test(&**self.tx, known.key)?, *run).unwrap_or(&known.file).clone()))
    }

    /// An execution whose file has no such test: one has moved there, or it is new.
    fn place(&mut self, commit: &mut Commit, execution: &Execution, id: TestId) -> Result<Slot> {
        if let Some(named) = execution.disambiguator.as_deref() {
            return self.create(commit, execution, id, Some(named.into()));
        }
        let (file, members) = (&execution.file, self.identities.members(id, execution.namesake).collect_vec());
        let (mut unseen, mut elsewhere) = (Vec::new(), Vec::new());
        for &slot in &members {
            match self.whereabouts(commit, slot)? {
                Some(there) if there == *file => {
                    let strayed = commit.strays.contains_key(&self.identities[slot].key);
                    return Ok(self.follow(commit, execution, slot, strayed));
                }
                Some(there) if commit.ran_in.contains_key(&self.identities[slot].key) => elsewhere.push((slot, there)),
                Some(_) => {}
                None => unseen.push(slot),
            }
        }
        for (slot, there) in elsewhere {
            if !commit.placed.contains_key(&slot) && self.lately_left(slot, file)? {
                self.identities.relocate(slot, &execution.suite, file.clone(), execution.line);
                commit.placed.insert(slot, file.clone());
                self.separate(commit, execution, slot, there)?;
                return Ok(slot);
            }
        }
        let name = |file: &str| file.rsplit('/').next().map(String::from);
        match unseen.into_iter().min_by_key(|slot| name(&self.identities[*slot].file) != name(file)) {
            Some(slot) => Ok(self.follow(commit, execution, slot, true)),
            None => self.add(commit, execution, id),
        }
    }

    fn follow(&mut self, commit: &mut Commit, execution: &Execution, slot: Slot, may_keep: bool) -> Slot {
        let (known, to) = (&self.identities[slot], execution.file.clone());
        let (test, from, kept) = (known.key, known.file.clone(), may_keep && self.is_current(slot));
        if commit.placed.insert(slot, to.clone()).is_none() {
            commit.moves.push(Move { test, run: self.run.key, from, to: to.clone(), kept });
            if kept {
                self.identities.relocate(slot, &execution.suite, to, execution.line);
                commit.findings.moved += 1;
            }
        }
        slot
    }

    /// Whether a test's last move was from this file, and so recent that it may have been no move.
    fn lately_left(&self, slot: Slot, file: &str) -> Result<bool> {
        let last = moves::of_test(&**self.tx, self.identities[slot].key)?.into_iter().rfind(|own| own.kept);
        let Some(last) = last.filter(|last| *last.from == *file) else { return Ok(false) };
        let run = runs::select(&**self.tx, "run_key = ?1", &values![last.run])?.pop();
        Ok(run.is_some_and(|run| run.job.commit == self.run.job.commit || self.run.at - run.at < self.doubt))
    }

    /// What looked like a move to `other` was a second test, which gets the attempts that ran there.
    fn separate(&mut self, commit: &mut Commit, execution: &Execution, slot: Slot, other: Arc<str>) -> Result<()> {
        let (db, key) = (&**self.tx, self.identities[slot].key);
        let moves = moves::of_test(db, key)?;
        let since = moves.iter().find(|own| own.to == other).map(|first| first.run);
        let later = db.all("SELECT run_key FROM runs WHERE run_key >= ?1", &values![since], |row| row.get(0))?;
        let there = later.into_iter().filter(|run| moves::file_in_run(&moves, *run) == Some(&other)).collect();
        let twin = Execution { file: other.clone(), line: None, ..execution.clone() };
        let twin = self.add(commit, &twin, self.id(execution, None))?;
        db.execute("DELETE FROM moves WHERE test_key = ?1 AND to_file = ?2", &values![key, &*other])?;
        commit.strays.remove(&key);
        commit.findings.transfers.push((key, self.identities[twin].key, there));
        Ok(())
    }

    /// A new test, which collides with any that has its suite and title.
    fn add(&mut self, commit: &mut Commit, execution: &Execution, first: TestId) -> Result<Slot> {
        let (file, namesake) = (&execution.file, execution.namesake);
        let in_file = self.identities.members(first, 0).find(|slot| self.identities[*slot].file == *file);
        let older = in_file.or_else(|| self.identities.members(first, 0).next());
        if older.is_none() && namesake == 0 {
            return self.create(commit, execution, first, None);
        }
        let in_first_file =
            self.identities.members(first, namesake).next().is_none() && in_file == self.identities.get(first);
        let words = disambiguator(namesake, Some(&**file).filter(|file| !in_first_file && !file.is_empty()));
        // A twin that has left a file keeps that file's name.
        let words = (1..).map(|count| if count == 1 { words.clone() } else { format!("{words} ({count})") });
        let free = words.into_iter().find(|words| self.identities.get(self.id(execution, Some(words))).is_none());
        let slot = self.create(commit, execution, self.id(execution, free.as_deref()), free)?;
        if let Some(older) = older.map(|older| &self.identities[older]) {
            let commit_name = text::short_commit(&self.run.job.commit);
            let seen = match in_file {
                Some(_) if file.is_empty() => format!("Two tests with one name are in one report on {commit_name}"),
                Some(_) => format!("Two tests with one name are in {file} on {commit_name}"),
                None => format!("One name ran from both {} and {file} on {commit_name}", older.file),
            };
            commit.findings.collisions.push(Collision { older: older.id, twin: self.identities[slot].id, seen });
        }
        Ok(slot)
    }

    fn create(
        &mut self,
        commit: &mut Commit,
        execution: &Execution,
        id: TestId,
        disambiguator: Option<String>,
    ) -> Result<Slot> {
        let is_twin = disambiguator.is_some() && execution.disambiguator.is_none();
        let test = Test {
            id,
            key: TestKey::default(),
            repo: self.run.job.repo.clone(),
            suite: execution.suite.to_vec(),
            title: execution.title.clone(),
            disambiguator,
            file: Some(execution.file.to_string()).filter(|file| !file.is_empty()),
            line: execution.line,
            runner: self.runner,
            first_seen_at: self.run.at,
            last_seen_at: self.run.at,
            merged_into: None,
        };
        let slot = self.identities.create(self.tx, test)?;
        commit.placed.insert(slot, execution.file.clone());
        commit.findings.created += 1;
        commit.findings.arrivals.extend((!is_twin).then_some(self.identities[slot].key));
        Ok(slot)
    }
}
