//! The `tests` table, and the `suites` table of what neighbouring tests share.

use foldhash::HashMap;

use crate::domain::identity::{Test, TestKey, family, family_of, identity_hash};
use crate::domain::ids::{TestId, digest};
use crate::domain::{Result, Time};
use crate::values;
use crate::warehouse::db::{Db, Row, Value};

const SUITE_END: char = '\u{1f}';
const TESTS_AT_ONCE: usize = 1000;
const SUITE_COLUMNS: [&str; 6] = ["suite_key", "repo", "suite", "suite_path", "file_path", "runner"];
const TEST_COLUMNS: [&str; 13] = [
    "test_key",
    "id",
    "suite_key",
    "title",
    "title_normalized",
    "disambiguator",
    "source_line",
    "first_seen_at",
    "last_seen_at",
    "merged_into",
    "identity_hash",
    "family",
    "feed_seq",
];

/// What follows `FROM`, up to the first condition. SQLite reads the tables of a cross join in the order given.
pub const WITH_SUITES: &str = "tests CROSS JOIN suites WHERE suites.suite_key = tests.suite_key";
/// When a test last ran, if `sightings` knows; that may be earlier than its own `last_seen_at`.
pub const SIGHTED_AT: &str =
    "(SELECT at FROM sightings WHERE first_test_key <= test_key ORDER BY first_test_key DESC LIMIT 1)";

/// A warehouse numbers known tests for the feed from `first_seq` on; a cache gives none. No test may repeat. Returns the
/// last key of the new ones.
pub fn put(db: &Db, tests: &[Test], first_seq: Option<i64>) -> Result<Option<TestKey>> {
    if tests.is_empty() {
        return Ok(None);
    }
    let (last_known, mut seqs) = (last_key(db)?, first_seq.into_iter().flat_map(|first| first..));
    for batch in tests.chunks(TESTS_AT_ONCE) {
        let (mut suites, mut known, mut new) =
            (Vec::new(), Vec::new(), Vec::with_capacity(batch.len() * TEST_COLUMNS.len()));
        for neighbours in batch.chunk_by(share_a_suite) {
            let suite = Suite::of(&neighbours[0]);
            for test in neighbours {
                let (rows, seq) = if test.key > last_known { (&mut new, None) } else { (&mut known, seqs.next()) };
                rows.extend(row_of(test, &suite, first_seq.is_some(), seq));
            }
            suites.extend(suite.into_row(&neighbours[0]));
        }
        db.insert("suites", &SUITE_COLUMNS, &suites, "ON CONFLICT DO NOTHING")?;
        db.upsert("tests", &TEST_COLUMNS, 1, &known)?;
        db.append("tests", &TEST_COLUMNS, &new)?;
    }
    Ok(tests.iter().map(|test| test.key).max().filter(|last| *last > last_known))
}

pub fn last_key(db: &Db) -> Result<TestKey> {
    Ok(db.scalar("SELECT max(test_key) FROM tests", &[])?.unwrap_or_default())
}

fn share_a_suite(one: &Test, other: &Test) -> bool {
    (&one.suite, &one.file, &one.repo, one.runner) == (&other.suite, &other.file, &other.repo, other.runner)
}

struct Suite {
    /// A digest of the row, so that a warehouse and its caches need not look it up.
    key: i64,
    path: String,
    spelled: String,
}

impl Suite {
    fn of(test: &Test) -> Self {
        let titles = test.suite.iter().map(|title| format!("{}{SUITE_END}", title.replace(SUITE_END, " ")));
        let spelled: String = titles.collect();
        let path = test.suite_path();
        let parts = [&test.repo, &spelled, &path, test.file.as_deref().unwrap_or_default(), test.runner.into()];
        Self { key: family_of(&digest(&parts.map(str::as_bytes))), path, spelled }
    }

    fn into_row(self, test: &Test) -> [Value<'_>; SUITE_COLUMNS.len()] {
        let spelled = (test.suite != [self.path.as_str()]).then_some(self.spelled);
        values![self.key, &test.repo, spelled, self.path, test.file.as_ref(), <&str>::from(test.runner)]
    }
}

fn row_of<'a>(test: &'a Test, suite: &Suite, is_hashed: bool, seq: Option<i64>) -> [Value<'a>; TEST_COLUMNS.len()] {
    let title = test.title_normalized();
    let hash = is_hashed.then(|| identity_hash(&suite.path, &title, &test.repo, test.disambiguator.as_deref()));
    let family = hash.map(|hash| match test.disambiguator {
        Some(_) => family(&suite.path, &title, &test.repo),
        None => family_of(&hash),
    });
    values![
        test.key,
        test.id.as_bytes(),
        suite.key,
        (test.title != title).then_some(&test.title),
        title,
        test.disambiguator.as_ref(),
        test.line,
        test.first_seen_at,
        test.last_seen_at,
        test.merged_into,
        hash.map(Vec::from),
        family,
        seq,
    ]
}

/// From the columns `suite` and `suite_path`.
pub fn suite_titles(spelled: Option<&str>, path: &str) -> Vec<String> {
    spelled.map_or_else(|| vec![path.into()], |suite| suite.split_terminator(SUITE_END).map(String::from).collect())
}

fn query(sighted_at: &str, condition: &str) -> String {
    format!(
        "SELECT test_key, id, repo, suite, suite_path, coalesce(title, title_normalized), disambiguator, file_path, \
         source_line, runner, first_seen_at, last_seen_at, {sighted_at}, merged_into FROM {WITH_SUITES} AND {condition}"
    )
}

fn read(row: &dyn Row) -> Result<Test> {
    Ok(Test {
        key: row.get(0)?,
        id: row.get(1)?,
        repo: row.get(2)?,
        suite: suite_titles(row.get(3)?, row.get(4)?),
        title: row.get(5)?,
        disambiguator: row.get(6)?,
        file: row.get(7)?,
        line: row.get(8)?,
        runner: row.parse(9)?,
        first_seen_at: row.get(10)?,
        last_seen_at: row.get::<Time>(11)?.max(row.get::<Option<Time>>(12)?.unwrap_or_default()),
        merged_into: row.get(13)?,
    })
}

/// The tests that meet an SQL condition, which may end in `ORDER BY` or `LIMIT`.
pub fn select(db: &Db, condition: &str, values: &[Value]) -> Result<Vec<Test>> {
    db.all(&query(SIGHTED_AT, condition), values, read)
}

/// As [`select`], but last seen when each row was written.
pub fn as_written(db: &Db, condition: &str, values: &[Value]) -> Result<Vec<Test>> {
    db.all(&query("last_seen_at", condition), values, read)
}

/// The tests whose `column` holds one of the values, in no order.
pub fn by<'v>(db: &Db, column: &str, list: impl IntoIterator<Item = impl Into<Value<'v>>>) -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    db.each_in(&query(SIGHTED_AT, &format!("{column} IN (?*)")), &[], list, &mut |row| {
        read(row).map(|test| tests.push(test))
    })?;
    Ok(tests)
}

pub fn by_ids(db: &Db, ids: impl IntoIterator<Item = TestId>) -> Result<Vec<Test>> {
    by(db, "id", ids)
}

pub fn by_keys(db: &Db, keys: impl IntoIterator<Item = TestKey>) -> Result<Vec<Test>> {
    by(db, "test_key", keys)
}

/// When some tests were last seen by their own rows, whatever `sightings` says.
pub fn last_written(db: &Db, keys: impl IntoIterator<Item = TestKey>) -> Result<HashMap<TestKey, Time>> {
    let mut times = HashMap::default();
    db.each_in("SELECT test_key, last_seen_at FROM tests WHERE test_key IN (?*)", &[], keys, &mut |row| {
        times.insert(row.get(0)?, row.get(1)?);
        Ok(())
    })?;
    Ok(times)
}

/// Every test that was merged into one of these, directly or not.
pub fn merged_into(db: &Db, survivors: impl IntoIterator<Item = TestId>) -> Result<Vec<Test>> {
    let (mut all, mut latest) = (Vec::new(), by(db, "merged_into", survivors)?);
    while !latest.is_empty() {
        let earlier = by(db, "merged_into", latest.iter().map(|test| test.id))?;
        all.append(&mut latest);
        latest = earlier;
    }
    Ok(all)
}

pub fn by_id_prefix(db: &Db, typed: &str) -> Result<Vec<Test>> {
    let digits = typed.replace('-', "");
    match (hex::decode(format!("{digits:0<32}")), hex::decode(format!("{digits:f<32}"))) {
        (Ok(low), Ok(high)) if (1..=32).contains(&digits.len()) => {
            select(db, "id BETWEEN ?1 AND ?2 LIMIT 100", &values![low, high])
        }
        _ => Ok(Vec::new()),
    }
}
