//! The `attempts` table. A row holds what a hundred neighbouring tests did in one run, as JSON arrays that SQL can
//! read too. Nothing is indexed by test, so a question about a test is put to the runs that may hold it.

use itertools::Itertools;

use super::db::{Db, Row, Value, damaged};
use crate::domain::identity::TestKey;
use crate::domain::report::Status;
use crate::domain::{Result, Span};
use crate::values;

/// The views repeat these three.
const BLOCK: i64 = 100;
const STATUSES: i64 = 8;
const NUMBERS: i64 = 65536;
/// A view looks up each attempt of a row in the row's other arrays, so those must stay short.
const MOST_IN_A_ROW: usize = 250;
const ROWS_AT_ONCE: usize = 1000;
/// A query costs about as much as reading this many rows in order.
const ROWS_PER_QUERY: usize = 32;

const COLUMNS: [&str; 7] = ["run_key", "block", "part", "slots", "offset_ms", "offsets", "durations"];
const TIMED: &str = "a.run_key, a.block, a.slots, a.offset_ms, a.offsets, a.durations";

/// Which of a run's attempts this is, and how it ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub test: TestKey,
    /// Counts the test's repeats in the run, from 0.
    pub execution: u32,
    /// From 1.
    pub number: u32,
    pub status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timed {
    pub step: Step,
    /// After the run's start.
    pub offset: Span,
    pub duration_ms: u32,
}

/// A run, and the first and last test that it may hold.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub run: i64,
    pub first: TestKey,
    pub last: TestKey,
}

impl Extent {
    pub const COLUMNS: &str = "run_key, first_test_key, last_test_key";

    /// From a row of `runs` that starts with [`Self::COLUMNS`].
    pub fn read(row: &dyn Row) -> Result<Self> {
        Ok(Self { run: row.get(0)?, first: row.get(1)?, last: row.get(2)? })
    }
}

fn block_of(test: TestKey) -> i64 {
    test.0 / BLOCK
}

impl Step {
    /// The order in which they are stored and read.
    fn order(&self) -> (TestKey, u32, u32) {
        (self.test, self.execution, self.number)
    }

    /// For a first attempt that passed, this is just its test's place in the block.
    fn slot(&self) -> i64 {
        let turn = i64::from(self.execution) * NUMBERS + i64::from(self.number) - 1;
        (turn * STATUSES + self.status as i64) * BLOCK + self.test.0 % BLOCK
    }

    fn in_slot(block: i64, slot: i64) -> Result<Self> {
        let (turn, status) = (slot / BLOCK / STATUSES, slot / BLOCK % STATUSES);
        Ok(Self {
            test: TestKey(block * BLOCK + slot % BLOCK),
            execution: (turn / NUMBERS) as u32,
            number: (turn % NUMBERS) as u32 + 1,
            status: Status::from_repr(status as usize).ok_or_else(|| damaged("an attempt's status"))?,
        })
    }
}

fn array<T: serde::de::DeserializeOwned>(row: &dyn Row, column: usize) -> Result<Option<Vec<T>>> {
    row.get::<Option<&str>>(column)?.map(serde_json::from_str).transpose().map_err(damaged)
}

/// Visits the attempts of a row of [`TIMED`].
fn unpack(row: &dyn Row, mut visit: impl FnMut(Timed)) -> Result<()> {
    let (block, slots) = (row.get(1)?, array(row, 2)?.unwrap_or_else(|| (0..BLOCK).collect()));
    let (start, offsets) = (row.get::<i64>(3)?, array::<i64>(row, 4)?.unwrap_or_else(|| vec![0; slots.len()]));
    let durations = array(row, 5)?.unwrap_or_default();
    if offsets.len() != slots.len() || durations.len() != slots.len() {
        return Err(damaged("a row of attempts"));
    }
    for (slot, offset, duration_ms) in itertools::izip!(slots, offsets, durations) {
        visit(Timed { step: Step::in_slot(block, slot)?, offset: Span(start + offset), duration_ms });
    }
    Ok(())
}

/// `attempts` are of one block, and at least one.
fn pack(run: i64, part: i64, attempts: &[Timed]) -> Result<[Value<'static>; COLUMNS.len()]> {
    let json = |number: &dyn Fn(&Timed) -> i64| {
        serde_json::to_string(&attempts.iter().map(number).collect_vec()).map_err(damaged)
    };
    let start = attempts.iter().map(|attempt| attempt.offset.0).min().unwrap_or_default();
    let all_passed = attempts.iter().map(|attempt| attempt.step.slot()).eq(0..BLOCK);
    let started_together = attempts.iter().all(|attempt| attempt.offset.0 == start);
    let slots = (!all_passed).then(|| json(&|attempt| attempt.step.slot())).transpose()?;
    let offsets = (!started_together).then(|| json(&|attempt| attempt.offset.0 - start)).transpose()?;
    let durations = json(&|attempt| attempt.duration_ms.into())?;
    Ok(values![run, block_of(attempts[0].step.test), part, slots, start, offsets, durations])
}

/// Stores attempts, which are in order, in a run that has none in their blocks.
pub fn append(db: &Db, run: i64, attempts: impl Iterator<Item = Timed>) -> Result<()> {
    let (mut rows, mut of_block) = (Vec::new(), Vec::<Timed>::new());
    let mut attempts = attempts.peekable();
    while let Some(block) = attempts.peek().map(|first| block_of(first.step.test)) {
        of_block.clear();
        of_block.extend(attempts.peeking_take_while(|next| block_of(next.step.test) == block));
        for (attempts, part) in of_block.chunks(MOST_IN_A_ROW).zip(0..) {
            rows.extend(pack(run, part, attempts)?);
        }
        if rows.len() >= ROWS_AT_ONCE * COLUMNS.len() || attempts.peek().is_none() {
            db.append("attempts", &COLUMNS, &std::mem::take(&mut rows))?;
        }
    }
    Ok(())
}

/// Adds attempts to a run, whatever it holds already.
pub fn merge(db: &Db, run: i64, new: Vec<Timed>) -> Result<()> {
    let Some((first, last)) = new.iter().map(|attempt| attempt.step.test).minmax().into_option() else { return Ok(()) };
    let extent = Extent { run, first, last };
    let mut all = in_blocks(db, extent)?;
    all.extend(new);
    all.sort_by_key(|attempt| attempt.step.order());
    replace(db, extent, all)
}

/// Takes the attempts of the tests that `goes` picks out of a run, and returns them.
pub fn take(db: &Db, extent: Extent, goes: impl Fn(TestKey) -> bool) -> Result<Vec<Timed>> {
    let (taken, kept): (Vec<_>, Vec<_>) = in_blocks(db, extent)?.into_iter().partition(|own| goes(own.step.test));
    if !taken.is_empty() {
        replace(db, extent, kept)?;
    }
    Ok(taken)
}

fn replace(db: &Db, Extent { run, first, last }: Extent, attempts: Vec<Timed>) -> Result<()> {
    let sql = "DELETE FROM attempts WHERE run_key = ?1 AND block BETWEEN ?2 AND ?3";
    db.execute(sql, &values![run, block_of(first), block_of(last)])?;
    append(db, run, attempts.into_iter())
}

/// A run's attempts of the extent's tests, in order.
pub fn within(db: &Db, extent: Extent) -> Result<Vec<Timed>> {
    let mut attempts = in_blocks(db, extent)?;
    attempts.retain(|attempt| (extent.first..=extent.last).contains(&attempt.step.test));
    Ok(attempts)
}

fn in_blocks(db: &Db, Extent { run, first, last }: Extent) -> Result<Vec<Timed>> {
    let sql =
        format!("SELECT {TIMED} FROM attempts a WHERE run_key = ?1 AND block BETWEEN ?2 AND ?3 ORDER BY block, part");
    let mut attempts = Vec::new();
    db.each(&sql, &values![run, block_of(first), block_of(last)], &mut |row| unpack(row, |own| attempts.push(own)))?;
    Ok(attempts)
}

/// Visits what some tests, whose keys are sorted, did in some runs: the run, the test's place in `tests`, and the
/// step. A test's steps in one run come one after another, in order.
pub fn steps(db: &Db, runs: &[Extent], tests: &[TestKey], mut visit: impl FnMut(i64, usize, Step)) -> Result<()> {
    let sql = "SELECT run_key, block, slots FROM attempts WHERE block BETWEEN ?1 AND ?2 AND run_key IN (?*) \
               ORDER BY run_key, block, part";
    let widest_gap = (ROWS_PER_QUERY / runs.len().max(1)).max(1) as i64;
    let mut visit_row = |row: &dyn Row| {
        let (run, block) = (row.get(0)?, row.get(1)?);
        let start = tests.partition_point(|test| block_of(*test) < block);
        let wanted = &tests[start..tests.partition_point(|test| block_of(*test) <= block)];
        let Some(&last) = wanted.last() else { return Ok(()) };
        let Some(slots) = row.get::<Option<&str>>(2)? else {
            let mut passed = wanted.iter().zip(start..);
            return passed.try_for_each(|(test, place)| {
                Step::in_slot(block, test.0 % BLOCK).map(|step| visit(run, place, step))
            });
        };
        // Mostly one test of the hundred is wanted, so the array is read only as far as that.
        for slot in slots.trim_matches(['[', ']']).split([',']) {
            let slot: i64 = slot.parse().map_err(damaged)?;
            let test = TestKey(block * BLOCK + slot % BLOCK);
            if test > last {
                break;
            }
            if let Ok(place) = wanted.binary_search(&test) {
                visit(run, start + place, Step::in_slot(block, slot)?);
            }
        }
        Ok(())
    };
    for near in tests.chunk_by(|one, next| block_of(*next) - block_of(*one) <= widest_gap) {
        let (first, last) = (near[0], near[near.len() - 1]);
        let runs = runs.iter().filter(|run| run.first <= last && first <= run.last).map(|extent| extent.run);
        db.each_in(sql, &values![block_of(first), block_of(last)], runs, &mut visit_row)?;
    }
    Ok(())
}

/// Those of `tests`, which are sorted, that have an attempt in any of the runs. Sorted too.
pub fn present(db: &Db, runs: &[Extent], tests: &[TestKey]) -> Result<Vec<TestKey>> {
    let mut found = Vec::new();
    steps(db, runs, tests, |_, _, step| found.push(step.test))?;
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

/// A test's latest attempts, latest first, each with its run.
pub fn latest(db: &Db, repo: &str, test: TestKey, limit: usize) -> Result<Vec<(i64, Timed)>> {
    let sql = format!(
        "SELECT {TIMED} FROM runs r CROSS JOIN attempts a WHERE r.repo = ?1 AND r.first_test_key <= ?2 \
         AND r.last_test_key >= ?2 AND a.run_key = r.run_key AND a.block = ?3 \
         ORDER BY r.started_at DESC, r.run_key DESC, a.part DESC LIMIT ?4 OFFSET ?5"
    );
    let (mut found, mut read) = (Vec::new(), 0);
    // A row may hold only the test's neighbours, so each round asks for more than the last.
    while found.len() < limit {
        let (skipped, asked) = (read, read + limit as i64);
        db.each(&sql, &values![repo, test, block_of(test), asked, skipped], &mut |row| {
            let (run, before) = (row.get(0)?, found.len());
            read += 1;
            unpack(row, |attempt| found.extend((attempt.step.test == test).then_some((run, attempt))))?;
            found[before..].reverse();
            Ok(())
        })?;
        if read < skipped + asked {
            break;
        }
    }
    found.truncate(limit);
    Ok(found)
}

#[cfg(test)]
mod tests;
