//! The `rosters` table: what ingest needs to know of each test, packed a block of keys to a row. Reading the same from
//! `tests` takes ten times as long, which would be most of what a report of known tests costs.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::domain::collision::namesake_of;
use crate::domain::identity::{Test, TestKey, family};
use crate::domain::ids::TestId;
use crate::domain::{Result, Span, Time};
use crate::values;
use crate::warehouse::db::{Db, Row, damaged};

pub const BLOCK: i64 = 64;

/// A quick hash of a test's names as they are spelled. It only ever confirms a guess at which test is meant.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Spelling([u8; 8]);

impl Spelling {
    pub fn of_place(repo: &str, file: &str, suite: &[String]) -> Self {
        suite.iter().fold(Self([0; 8]).with(repo).with(file), |spelling, title| spelling.with(title))
    }

    pub fn with(self, title: &str) -> Self {
        Self(XxHash64::oneshot(u64::from_le_bytes(self.0), title.as_bytes()).to_le_bytes())
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Member<'a> {
    place: u8,
    pub id: TestId,
    /// None for a test with a disambiguator, whose names alone do not give its id.
    pub spelling: Option<Spelling>,
    /// Empty if no report has given one; in a row, none stands for that of the member before.
    file: Option<&'a str>,
    pub line: Option<u32>,
    pub first_seen_at: Time,
    seen_for_ms: i64,
    pub is_merged: bool,
    /// For a test that a collision set apart: its family, and which of a file's namesakes it is.
    pub twin: Option<(i64, u16)>,
}

impl<'a> Member<'a> {
    pub fn of(test: &'a Test) -> Self {
        let namesake = test.disambiguator.as_deref().and_then(|words| namesake_of(Some(words)));
        let file = test.file.as_deref().unwrap_or_default();
        Self {
            place: (test.key.0 % BLOCK) as u8,
            id: test.id,
            spelling: test
                .disambiguator
                .is_none()
                .then(|| Spelling::of_place(&test.repo, file, &test.suite).with(&test.title)),
            file: Some(file),
            line: test.line,
            first_seen_at: test.first_seen_at,
            seen_for_ms: (test.last_seen_at - test.first_seen_at).0,
            is_merged: test.merged_into.is_some(),
            twin: namesake.map(|namesake| (family(&test.suite_path(), &test.title_normalized(), &test.repo), namesake)),
        }
    }

    pub fn file(&self) -> &'a str {
        self.file.unwrap_or_default()
    }

    /// As of when its row was written.
    pub fn last_seen_at(&self) -> Time {
        self.first_seen_at + Span(self.seen_for_ms)
    }
}

pub fn block_of(test: TestKey) -> i64 {
    test.0 / BLOCK
}

fn unpack(bytes: &[u8]) -> Result<Vec<Member<'_>>> {
    let (mut members, mut file) = (postcard::from_bytes::<Vec<Member>>(bytes).map_err(damaged)?, None);
    for member in &mut members {
        file = member.file.or(file);
        member.file = file;
    }
    Ok(members)
}

fn pack<'a>(members: impl Iterator<Item = Member<'a>>) -> Result<Vec<u8>> {
    let mut file = None;
    let members = members.map(|own| Member { file: own.file.filter(|own| file.replace(*own) != Some(own)), ..own });
    postcard::to_stdvec(&members.collect_vec()).map_err(damaged)
}

/// Visits the members of some blocks, which are sorted, in order of key.
pub fn each(db: &Db, blocks: &[i64], mut visit: impl FnMut(TestKey, Member)) -> Result<()> {
    let sql = "SELECT block, members FROM rosters WHERE block IN (?*) ORDER BY block";
    db.each_in(sql, &[], blocks.iter().copied(), &mut |row: &dyn Row| {
        let first = row.get::<i64>(0)? * BLOCK;
        unpack(row.get(1)?)?.into_iter().for_each(|member| visit(TestKey(first + i64::from(member.place)), member));
        Ok(())
    })
}

/// Follows tests that have just been stored.
pub fn put(db: &Db, tests: &[Test]) -> Result<()> {
    let blocks: BTreeMap<_, _> = tests.iter().into_group_map_by(|test| block_of(test.key)).into_iter().collect();
    let mut stored = BTreeMap::<i64, Vec<u8>>::new();
    db.each_in("SELECT block, members FROM rosters WHERE block IN (?*)", &[], blocks.keys().copied(), &mut |row| {
        stored.insert(row.get(0)?, row.get(1)?);
        Ok(())
    })?;
    let mut rows = Vec::new();
    for (block, tests) in blocks {
        let before = stored.get(&block).map(|bytes| unpack(bytes)).transpose()?.unwrap_or_default();
        let members = tests.into_iter().map(Member::of).chain(before).sorted_by_key(|member| member.place);
        rows.extend(values![block, pack(members.dedup_by(|new, old| new.place == old.place))?]);
    }
    db.upsert("rosters", &["block", "members"], 1, &rows)
}
