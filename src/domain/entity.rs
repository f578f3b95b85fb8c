//! The kinds of state that decisions change and caches mirror. A new kind is one entry in the list below.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;
use uuid::Uuid;

use super::actor::Person;
use super::budget::Budget;
use super::escalation::Escalation;
use super::event::Event;
use super::health::DayTotals;
use super::identity::{Test, normalize};
use super::ids::TestId;
use super::incident::Incident;
use super::job::Job;
use super::owner::{Assignment, Codeowners, MANUAL_RULE};
use super::pair::{Freeze, Pair};
use super::policy::StoredPolicy;
use super::record::Record;
use super::review::{Deferral, Promise, Review};
use super::signal::{Signal, Verdict};
use super::waiver::Waiver;
use super::{Span, Time};

/// What a store needs to know about a row to find it again.
#[derive(Clone, Copy, Debug)]
pub struct Index {
    pub key: Uuid,
    /// The tests that it is loaded with.
    pub tests: [Option<TestId>; 2],
    /// Until when the console and the sweep load it without being asked.
    pub live_until: Option<Time>,
    /// When the sweep must look at it again.
    pub due: Option<Time>,
    /// Until when it is one of the few of its kind that are wanted without the rest.
    pub notable_until: Option<Time>,
}

impl Index {
    pub fn of(key: impl Into<Uuid>) -> Self {
        Self { key: key.into(), tests: [None; 2], live_until: Some(Time(i64::MAX)), due: None, notable_until: None }
    }

    pub fn named(parts: &[&str]) -> Self {
        Self::of(key_of(parts))
    }

    pub fn test(self, test: impl Into<Option<TestId>>) -> Self {
        Self { tests: [test.into(), self.tests[0]], ..self }
    }

    pub fn live(self, live: bool) -> Self {
        Self { live_until: self.live_until.filter(|_| live), ..self }
    }

    /// Live for some days after a time; with no time, for ever.
    pub fn fades(self, after: impl Into<Option<Time>>, days: i64) -> Self {
        Self { live_until: after.into().map(|after| after + Span::days(days)).or(self.live_until), ..self }
    }

    pub fn notable(self, notable: bool) -> Self {
        Self { notable_until: notable.then_some(Time(i64::MAX)), ..self }
    }

    /// Notable for some days after a time, if there is one, unless it is for longer already.
    pub fn remembered(self, after: Option<Time>, days: i64) -> Self {
        Self { notable_until: after.map(|after| after + Span::days(days)).max(self.notable_until), ..self }
    }

    pub fn due(self, due: Time) -> Self {
        Self { due: Some(due), ..self }
    }
}

/// The key of a row that is known by name.
pub fn key_of(parts: &[&str]) -> Uuid {
    TestId::derived(&parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>()).0
}

pub trait Entity: Clone + Serialize + DeserializeOwned + Into<Row> {
    const KIND: &'static str;
    fn index(&self) -> Index;
}

macro_rules! entities {
    ($($field:ident: $kind:ident = |$row:pat_param| $index:expr,)*) => {
        /// Any entity. Rows are shared, so that copying one, or a whole desk, costs little.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Row { $($kind(Arc<$kind>),)* }

        /// The part of a warehouse that is in memory: what a decision needs, or all that the console shows.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Desk {
            pub tests: HashMap<TestId, Test>,
            /// The events that may be undone, by number.
            pub events: BTreeMap<i64, Event>,
            $(pub $field: Table<$kind>,)*
        }

        impl Row {
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$kind(_) => $kind::KIND,)* }
            }

            pub fn index(&self) -> Index {
                match self { $(Self::$kind(row) => row.index(),)* }
            }

            pub fn to_json(&self) -> serde_json::Result<String> {
                match self { $(Self::$kind(row) => serde_json::to_string(row),)* }
            }

            pub fn from_json(kind: &str, json: &str) -> serde_json::Result<Self> {
                match kind {
                    $($kind::KIND => serde_json::from_str::<$kind>(json).map(Self::from),)*
                    _ => Err(serde::de::Error::unknown_variant(kind, KINDS)),
                }
            }
        }

        pub const KINDS: &[&str] = &[$($kind::KIND,)*];

        impl Desk {
            pub fn put(&mut self, row: impl Into<Row>) {
                match row.into() { $(Row::$kind(row) => self.$field.put(row),)* }
            }

            /// Drops the rows about tests that are not loaded.
            pub(super) fn drop_orphans(&mut self) {
                $(self.$field.retain(|row| row.index().tests[0].is_none_or(|test| self.tests.contains_key(&test)));)*
            }

            /// Drops a test and its rows, unless a pair ties it to another.
            pub fn forget(&mut self, test: TestId) {
                if self.pairs.of(test).next().is_none() {
                    self.tests.remove(&test);
                    $(self.$field.forget(test);)*
                }
            }

            pub fn remove(&mut self, kind: &str, key: Uuid) {
                $(if kind == $kind::KIND { self.$field.remove(key) })*
            }
        }

        $(
            impl Entity for $kind {
                const KIND: &'static str = stringify!($field);
                fn index(&self) -> Index {
                    let $row = self;
                    $index
                }
            }

            impl From<$kind> for Row {
                fn from(row: $kind) -> Self {
                    Self::$kind(Arc::new(row))
                }
            }
        )*
    };
}

entities! {
    policies: StoredPolicy = |_| Index::of(Uuid::nil()),
    codeowners: Codeowners = |file| Index::named(&[&file.repo]),
    people: Person = |person| Index::named(&[&normalize(&person.name)]),
    freezes: Freeze = |freeze| Index::named(&[&freeze.repo]),
    jobs: Job = |job| Index::named(&[&job.repo, &job.name]),
    budgets: Budget = |budget| {
        let index = Index::of(budget.budget_id).test(budget.test());
        index.fades(budget.last_charged_at.filter(|_| budget.set_by.is_none()), 7).live(budget.is_in_use())
    },
    incidents: Incident = |incident| Index::of(incident.id).fades(incident.until, 30),
    signals: Signal = |signal| {
        let of_interest = signal.verdict != Verdict::Stable || signal.red.is_some();
        Index::of(signal.test_id).test(signal.test_id).live(of_interest).due(signal.recheck_at).notable(signal.verdict == Verdict::Broken)
    },
    records: Record = |record| {
        let index = Index::of(record.id).test(record.test_id).live(record.state.is_open());
        // So long, a marker left in source can still be traced to the quarantine that ended.
        index.notable(record.state.is_quarantine()).remembered(record.closed_at.filter(|_| record.was_promoted()), 90)
    },
    assignments: Assignment = |assignment| {
        // Only a test's latest is kept here. No rule reads one that has ended, so that is not loaded with its test.
        let current = assignment.effective_to.is_none().then_some(assignment.test_id);
        Index::of(assignment.test_id).test(current).live(false).notable(current.is_some() && assignment.routing_rule_id == MANUAL_RULE)
    },
    pairs: Pair = |pair| Index::of(pair.id).test(pair.left_identity_id).test(pair.right_identity_id).live(pair.is_pending()),
    waivers: Waiver = |waiver| Index::named(&[&waiver.test_id.to_string(), &waiver.commit]).test(waiver.test_id).fades(waiver.until, 30),
    totals: DayTotals = |totals| Index::of(DayTotals::key(&totals.repo, totals.day)).live(false),
    reviews: Review = |review| Index::of(review.id).fades(review.started_at, 35),
    deferrals: Deferral = |deferral| Index::of(deferral.item).fades(deferral.until, 30),
    promises: Promise = |promise| Index::of(promise.id).fades(promise.kept_at, 7),
    escalations: Escalation = |raised| Index::of(raised.id).test(raised.test_id).fades(raised.at, if raised.test_id.is_some() { 7 } else { 30 }),
}

/// The loaded rows of one kind, by key and by test.
#[derive(Clone, Debug)]
pub struct Table<T> {
    /// Keys are numbers here, which compare faster than bytes.
    rows: BTreeMap<u128, Arc<T>>,
    by_test: HashMap<TestId, SmallVec<[Uuid; 1]>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), by_test: HashMap::default() }
    }
}

impl<T: PartialEq> PartialEq for Table<T> {
    fn eq(&self, other: &Self) -> bool {
        self.rows == other.rows
    }
}

impl<T: Entity> Table<T> {
    pub fn get(&self, key: impl Into<Uuid>) -> Option<&T> {
        self.rows.get(&key.into().as_u128()).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.rows.values().map(Arc::as_ref)
    }

    pub fn of(&self, test: TestId) -> impl Iterator<Item = &T> {
        self.by_test.get(&test).into_iter().flatten().filter_map(|key| self.get(*key))
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        let dropped: Vec<Uuid> = self.iter().filter(|row| !keep(row)).map(|row| row.index().key).collect();
        dropped.into_iter().for_each(|key| self.remove(key));
    }

    fn put(&mut self, row: Arc<T>) {
        let index = row.index();
        if let Some(replaced) = self.rows.insert(index.key.as_u128(), row) {
            self.unlist(replaced.index());
        }
        for test in index.tests.into_iter().flatten() {
            self.by_test.entry(test).or_default().push(index.key);
        }
    }

    fn remove(&mut self, key: Uuid) {
        if let Some(removed) = self.rows.remove(&key.as_u128()) {
            self.unlist(removed.index());
        }
    }

    fn forget(&mut self, test: TestId) {
        self.by_test.remove(&test).into_iter().flatten().for_each(|key| drop(self.rows.remove(&key.as_u128())));
    }

    fn unlist(&mut self, index: Index) {
        for test in index.tests.into_iter().flatten() {
            self.by_test.entry(test).or_default().retain(|own| *own != index.key);
        }
    }
}
