//! Writes attempts out as ingress events, in an order that does not depend on the warehouse that holds them.

use std::io::Write;
use std::num::{NonZeroU16, NonZeroU32};

use foldhash::HashMap;
use itertools::Itertools;
use serde_json::value::{RawValue, to_raw_value};

use super::Warehouse;
use super::db::{Db, damaged};
use super::ingest::runs::{self, RunRow};
use super::ingest::stored::attempts;
use super::mirror::tests;
use crate::domain::actor::{Actor, Permission};
use crate::domain::identity::{Test, TestKey};
use crate::domain::ids::TestId;
use crate::domain::ingress::{Event, Framework, Identity, Text};
use crate::domain::report::{Failure, Origin};
use crate::domain::{Error, Result};
use crate::values;

/// What each of a test's events repeats.
struct Named {
    id: TestId,
    /// Its normalised names, which sort as they would one by one.
    order: Box<str>,
    identity: Box<RawValue>,
}

impl Warehouse {
    /// One repository's attempts, or all, as JSON Lines: run by run, oldest first.
    pub fn export_attempts(&self, actor: &Actor, repo: Option<&str>, out: &mut dyn Write) -> Result<()> {
        actor.require(Permission::Read)?;
        self.read(|db| {
            let mut names = HashMap::default();
            let condition = "(?1 = '' OR repo = ?1) ORDER BY started_at, run_key";
            let runs = runs::select(db, condition, &values![repo.unwrap_or_default()])?;
            runs.iter().try_for_each(|run| write_run(db, run, &mut names, out))
        })
    }
}

fn write_run(db: &Db, run: &RunRow, names: &mut HashMap<TestKey, Named>, out: &mut dyn Write) -> Result<()> {
    let rows = attempts(db, run, run.first_test, run.last_test)?;
    let by_test: Vec<_> = rows.chunk_by(|one, next| one.0 == next.0).collect();
    for test in tests::by_keys(db, by_test.iter().map(|rows| rows[0].0).filter(|key| !names.contains_key(key)))? {
        names.insert(test.key, Named::of(&test)?);
    }
    let mut by_test: Vec<_> = by_test.into_iter().filter_map(|rows| Some((names.get(&rows[0].0)?, rows))).collect();
    by_test.sort_by_key(|&(named, _)| &named.order);
    let (mut failures, job, mut line) = (failures(db, run)?, &run.job, Vec::new());
    for (named, rows) in by_test {
        for &(key, index, attempt) in rows {
            let Failure { errors, seed, worker, artifacts, fingerprint } =
                failures.remove(&(key, index, attempt.number)).unwrap_or_default();
            let mut errors = errors.into_iter();
            let event = Event {
                attempt_id: Text(run.id.attempt(named.id, index, attempt.number).to_string().into()),
                identity: &named.identity,
                pipeline_run_id: Text::of(&job.pipeline_run_id),
                job_run_id: Text::of(&job.job_run_id),
                attempt_number: NonZeroU16::new(attempt.number as u16).ok_or_else(|| damaged("an attempt's number"))?,
                status: attempt.status,
                duration_ms: attempt.duration_ms,
                started_at: attempt.at,
                branch: Text::of(&job.branch),
                commit_sha: Text::of(&job.commit),
                shard_id: Text::some(&job.shard),
                job_name: Text::some(&job.job_name),
                variant: Text::some(&job.variant),
                host: Text::some(&job.host),
                url: Text::some(&job.url),
                pull_request: job.pull_request,
                origin: Some(job.origin).filter(|origin| *origin != Origin::Live),
                report_id: Some(run.report),
                cut_short: run.cut_short,
                repeat: Some(index).filter(|index| *index > 0),
                error_fingerprint: fingerprint,
                error_message: errors.next(),
                more_errors: errors.collect(),
                seed,
                worker,
                artifacts,
            };
            line.clear();
            serde_json::to_writer(&mut line, &event).map_err(damaged)?;
            line.push(b'\n');
            out.write_all(&line).map_err(|error| Error::input(format!("cannot write the export: {error}")))?;
        }
    }
    Ok(())
}

/// By test, execution and attempt.
fn failures(db: &Db, run: &RunRow) -> Result<HashMap<(TestKey, u32, u32), Failure>> {
    let sql = "SELECT f.test_key, f.execution, f.attempt, f.seed, f.worker, f.artifacts, e.message, \
               coalesce(e.fingerprint, CASE WHEN s.signature <> '' THEN s.fingerprint END) \
               FROM failures f JOIN errors e ON e.error_key = f.error_key JOIN signatures s ON s.signature_key = f.signature_key \
               WHERE f.run_key = ?1 ORDER BY f.error_index";
    let mut failures = HashMap::default();
    db.each(sql, &values![run.key], &mut |row| {
        let artifacts = serde_json::from_str(row.get::<Option<&str>>(5)?.unwrap_or("[]")).map_err(damaged)?;
        let first =
            Failure { errors: Vec::new(), seed: row.get(3)?, worker: row.get(4)?, artifacts, fingerprint: row.get(7)? };
        let failure = failures.entry((row.get(0)?, row.get(1)?, row.get(2)?)).or_insert(first);
        failure.errors.extend(Some(row.get::<String>(6)?).filter(|message| !message.is_empty()));
        Ok(())
    })?;
    Ok(failures)
}

impl Named {
    fn of(test: &Test) -> Result<Self> {
        let (suite_path, title, framework) = (test.suite_path(), test.title_normalized(), Framework::from(test.runner));
        let identity = Identity {
            suite_path: Text::of(&suite_path),
            title_normalized: Text::of(&title),
            repo: Text::of(&test.repo),
            framework,
            file_path: test.file.as_deref().map(Text::of),
            source_line: test.line.and_then(NonZeroU32::new),
            disambiguator: test.disambiguator.as_deref().map(Text::of),
            suite: (test.suite != [suite_path.as_str()])
                .then(|| test.suite.iter().map(|title| Text::of(title)).collect()),
            title: (test.title != title).then(|| Text::of(&test.title)),
            runner: Some(test.runner).filter(|runner| *runner != framework.into()),
        };
        let order = [&*suite_path, &title].into_iter().chain(test.disambiguator.as_deref()).join("\0");
        Ok(Self { id: test.id, order: order.as_str().into(), identity: to_raw_value(&identity).map_err(damaged)? })
    }
}
