//! Properties of the state machine: whatever anyone decides, in whatever order, these hold.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::domain::Span;
use crate::domain::actor::{Identified, Person};
use crate::domain::event::{Event, EventKind};
use crate::domain::history::{FailedAttempt, Observation, RunFacts};
use crate::domain::pair::PairKind;
use crate::domain::policy::BranchClass;
use crate::domain::record::{Record, State, Tier};

const TITLES: [&str; 3] = ["keeps items", "keeps item", "survives signing in"];
const PEOPLE: [&str; 3] = ["ana", "ANA ", "bo"];

fn id(test: usize) -> TestId {
    TestId::derived(&[TITLES[test].as_bytes()])
}

fn promotion(days: u32, critical: bool) -> Promote {
    let (ticket, owner) = ("https://tracker.example/1".into(), Some("payments".into()));
    let (days, tier, substitute) = (Some(days), Some(Tier::Nightly), Some("an API check".into()));
    Promote { ticket, owner, days, tier, critical, substitute, ..Promote::default() }
}

fn on<S>(test: usize, step: S) -> Action
where
    Action: From<OnTest<S>>,
{
    OnTest { test: id(test), step }.into()
}

#[derive(Default)]
struct World {
    desk: Desk,
    last_event: i64,
    now: Time,
    histories: [Vec<Observation>; 3],
}

impl World {
    fn new() -> Self {
        let mut world = Self::default();
        for (index, title) in TITLES.iter().enumerate() {
            let test = Test { id: id(index), title: title.to_string(), suite: vec!["cart".into()], ..Test::default() };
            world.desk.tests.insert(test.id, test);
        }
        world
    }

    fn next_id(&mut self) -> DecisionId {
        self.now = self.now + Span::seconds(1);
        DecisionId::derived(&[&self.now.0.to_be_bytes()])
    }

    fn decide(&mut self, actor: &Actor, action: impl Into<Action>) -> Result<Vec<Event>> {
        let decision = Decision::new(self.next_id(), action, &self.desk);
        decide(&self.desk, &decision, actor, self.now).map(|outcome| self.store(outcome))
    }

    fn by(&mut self, name: &str, action: impl Into<Action>) -> Result<Vec<Event>> {
        self.decide(&Actor::self_declared(name), action)
    }

    fn by_system(&mut self, rule: impl FnOnce(&mut Change) -> Result<()>) -> Vec<Event> {
        let (id, system) = (self.next_id(), Actor::system());
        let mut change = Change::new(&self.desk, &system, id, self.now);
        rule(&mut change).expect("the system's own rules never refuse");
        let outcome = change.finish();
        self.store(outcome)
    }

    fn store(&mut self, mut outcome: Outcome) -> Vec<Event> {
        outcome.apply_to(&mut self.desk);
        for event in &mut outcome.events {
            self.last_event += 1;
            event.seq = self.last_event;
        }
        self.desk.events.extend(outcome.events.iter().map(|event| (event.seq, event.clone())));
        outcome.events
    }

    /// A default-branch commit for each letter: p passes, ~ passes on retry, x fails.
    fn run(&mut self, test: usize, results: &str) -> Vec<Event> {
        for result in results.chars() {
            let (commit, at) = (self.next_id().to_string(), self.now);
            let run = RunFacts {
                key: at.0,
                at,
                job_run_id: commit.clone(),
                job_name: String::new(),
                variant: String::new(),
                shard: String::new(),
                host: String::new(),
                branch: "main".into(),
                branch_class: BranchClass::Default,
                commit,
                url: String::new(),
                origin: Default::default(),
            };
            let failure = FailedAttempt {
                id: Default::default(),
                at,
                duration_ms: 1,
                signatures: [Arc::default()].into(),
                incident: false,
            };
            let (passes, failures) =
                (u32::from(result != 'x'), (result != 'p').then_some(failure).into_iter().collect());
            self.histories[test].push(Observation {
                run: run.into(),
                passes,
                failures,
                ended_red: result == 'x',
                cancelled: false,
            });
        }
        let history = self.histories[test].clone();
        self.by_system(|change| reassess(change, change.desk.test(id(test))?, &history))
    }

    fn quarantine(&mut self, test: usize, days: u32) {
        self.by("ana", on(test, Propose { reason: "flaky".into() })).unwrap();
        self.by("ana", on(test, promotion(days, false))).unwrap();
    }

    fn record(&self, test: usize) -> &Record {
        self.desk.latest_record(id(test)).unwrap()
    }
}

#[derive(Clone, Debug)]
enum Move {
    Decide(usize, Action),
    UndoRecent(i64),
    Wait(i64),
    Run(usize, &'static str),
    Collide,
}

fn any_move() -> impl Strategy<Value = Move> {
    let action = (0..24, 0..3_usize, 1..3_usize, 0..50_u32).prop_map(|(kind, test, step, days)| {
        let (reason, other) = ("because".to_owned(), (test + step) % 3);
        let pair = Pair::id_of(id(test), id(other));
        match kind {
            0..=2 => on(test, Propose { reason }),
            3..=6 => on(test, promotion(days, days % 5 == 0)),
            7 => on(test, Reject { reason }),
            8..=10 => on(test, Extend { days: days / 3, reason, mitigation: None }),
            11 | 12 => on(test, Approve::default()),
            13 => on(test, Ack { note: reason, by: None }),
            14 => on(test, Ticket { closed: days > 5, ..Ticket::default() }),
            15 => on(test, StartFix::default()),
            16 => on(test, StopFix { reason }),
            17 => on(test, Restore::default()),
            18 => on(test, Close { deleted: days % 2 == 0, reason, fixed: false }),
            19 => on(test, Assign { owner: Some(format!("team{step}")), ..Assign::default() }),
            20 => Alias { from: id(test), to: id(other), reason, ran_together: false }.into(),
            21 | 22 => OnPair { pair, step: Merge { reason } }.into(),
            _ => OnPair { pair, step: Split { reason } }.into(),
        }
    });
    prop_oneof![
        20 => (0..3_usize, action).prop_map(|(person, action)| Move::Decide(person, action)),
        3 => (0..4_i64).prop_map(Move::UndoRecent),
        2 => (0..20_i64).prop_map(Move::Wait),
        3 => (0..3_usize, prop::sample::select(vec!["ppppppppppp", "p", "~", "x"])).prop_map(|(test, results)| Move::Run(test, results)),
        1 => Just(Move::Collide),
    ]
}

fn check(before: &Desk, world: &World, events: &[Event]) {
    for record in world.desk.records.iter() {
        let earlier = before.records.get(record.id);
        let own = || events.iter().filter(|event| event.record_id == Some(record.id));
        let mut state = earlier.map(|earlier| earlier.state);
        for (from, to) in own().filter_map(|event| Some((event.from_state, event.to_state?))) {
            assert_eq!(from, state);
            assert!(from.map_or(to == State::Candidate, |from| from.next_states().contains(&to)), "{from:?} to {to}");
            state = Some(to);
        }
        assert_eq!(state, Some(record.state), "a state moved with no event");

        let old_expiry = earlier.and_then(|earlier| earlier.expires_at);
        if old_expiry != record.expires_at {
            let cause = if old_expiry.is_none() { EventKind::Promotion } else { EventKind::ExpiryExtension };
            assert!(own().any(|event| event.kind == cause && !event.reason.is_empty()), "an expiry moved silently");
            assert!(record.expires_at <= Some(world.now + record.max_age()));
        }
        if record.expires_at > old_expiry && (record.extensions > 1 || (record.critical && record.extensions > 0)) {
            let approvers = own().find_map(|event| event.detail.get("approvers")).unwrap().to_lowercase();
            assert!(approvers.contains("ana") && approvers.contains("bo"), "extended by {approvers} alone");
        }
        if record.state.is_quarantine() {
            assert!(record.owner_team.is_some() && record.ticket_url.is_some() && record.expires_at.is_some());
        }
        if record.state == State::ClosedFixed && earlier.is_some_and(|earlier| earlier.state.is_open()) {
            assert_eq!(record.unmet_exit_criteria(), [""; 0]);
        }
        if own().any(|event| event.kind == EventKind::Promotion) {
            assert!(world.desk.pending_collision(record.test_id).is_none());
        }
    }
    for test in world.desk.tests.values() {
        let open = world.desk.records.of(test.id).filter(|record| record.state.is_open()).count();
        assert!(open <= usize::from(test.merged_into.is_none()), "{open} open records");
        if let Some(team) = world.desk.open_record(test.id).and_then(|record| record.owner_team.as_ref()) {
            assert_eq!(world.desk.assignment(test.id).map(|own| &own.owner_team), Some(team));
        }
        assert_eq!(world.desk.test(test.id).unwrap().merged_into, None, "the aliases form a cycle");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_sequence_reaches_an_illegal_state_or_moves_an_expiry_silently(moves in prop::collection::vec(any_move(), 1..150)) {
        let mut world = World::new();
        for step in moves {
            let before = Desk { records: world.desk.records.clone(), ..Desk::default() };
            let events = match step {
                Move::Decide(person, action) => world.by(PEOPLE[person], action).unwrap_or_default(),
                Move::UndoRecent(back) => world.by("ana", Undo { event: world.last_event - back, reason: None }).unwrap_or_default(),
                Move::Run(test, results) => world.run(test, results),
                Move::Collide => world.by_system(|change| {
                    let [left, right] = [0, 1].map(|test| &change.desk.tests[&id(test)]);
                    detect_pair(change, PairKind::Collision, [left, right], "two files", Vec::new())
                }),
                Move::Wait(days) => {
                    world.now = world.now + Span::days(days);
                    Vec::new()
                }
            };
            check(&before, &world, &events);
        }
    }
}

#[test]
fn a_decision_on_a_changed_record_names_who_changed_it() {
    let mut world = World::new();
    world.quarantine(0, 5);
    let late = Decision::new(world.next_id(), on(0, Reject { reason: "late".into() }), &world.desk);
    let try_late = |world: &World| decide(&world.desk, &late, &Actor::self_declared("ana"), world.now);
    world.by("bo", on(0, Ack { note: "ours".into(), by: None })).unwrap();
    world.run(0, "pp");
    assert!(try_late(&world).is_ok(), "acks and evidence are no change");
    world.by("bo", on(0, Extend { days: 3, reason: "soon".into(), mitigation: None })).unwrap();
    let refusal = try_late(&world).unwrap_err();
    assert_eq!((refusal.kind, refusal.message.starts_with("bo changed this record")), (ErrorKind::Stale, true));
}

#[test]
fn rejecting_and_promoting_again_is_an_extension() {
    let mut world = World::new();
    world.quarantine(0, 5);
    let entered = world.record(0).entered_at;
    for state in [State::Active, State::Candidate] {
        world.by("ana", on(0, Reject { reason: "reset the clock".into() })).unwrap();
        world.quarantine(0, 5);
        assert_eq!(world.record(0).state, state);
    }
    world.by("bo", on(0, Approve::default())).unwrap();
    let record = world.record(0);
    assert_eq!((record.state, record.entered_at, record.extensions), (State::Active, entered, 2));
}

#[test]
fn an_approval_lapses_and_needs_tokens_once_there_are_any() {
    let mut world = World::new();
    world.quarantine(0, 5);
    let extend = || on(0, Extend { days: 10, reason: "more".into(), mitigation: None });
    world.by("ana", extend()).unwrap();
    world.by("ana", extend()).unwrap();
    world.now = world.now + Span::days(8);
    assert_eq!(world.by("bo", on(0, Approve::default())).unwrap_err().message, "the request has lapsed");

    world.desk.put(Person { name: "ana".into(), teams: Vec::new() });
    let with_token = |name| Actor { identified_by: Identified::Token, ..Actor::self_declared(name) };
    world.decide(&with_token("ana"), extend()).unwrap();
    world.by("bo", on(0, Approve::default())).unwrap();
    assert_eq!(world.record(0).extensions, 1);
    world.decide(&with_token("bo"), on(0, Approve::default())).unwrap();
    assert_eq!(world.record(0).extensions, 2);
}

#[test]
fn a_hard_failure_while_exiting_keeps_blocking_and_a_flake_bounces() {
    let mut world = World::new();
    world.quarantine(0, 30);
    world.run(0, "pppp~pp~pppp");
    assert_eq!((world.record(0).state, world.record(0).progress.flips), (State::Exiting, 2));
    world.run(0, "xx");
    assert_eq!((world.record(0).state, world.record(0).progress.green_runs), (State::Exiting, 0));
    let events = world.run(0, "~pp");
    assert_eq!((events[0].kind, world.record(0).progress.green_runs), (EventKind::Bounce, 2));
}

#[test]
fn undo_takes_back_a_promotion_an_extension_and_a_merge() {
    let mut world = World::new();
    let undo_last = |world: &mut World| world.by("ana", Undo { event: world.last_event, reason: None });
    world.quarantine(0, 5);
    let original = world.record(0).clone();
    let promotion = world.last_event;

    world.by("ana", on(0, Extend { days: 3, reason: "slip".into(), mitigation: None })).unwrap();
    undo_last(&mut world).unwrap();
    assert_eq!((world.record(0).expires_at, world.record(0).extensions), (original.expires_at, 0));
    assert!(undo_last(&mut world).is_err());

    world.by("ana", Alias { from: id(0), to: id(1), reason: "typo".into(), ran_together: false }).unwrap();
    world.by("ana", OnPair { pair: Pair::id_of(id(0), id(1)), step: Merge { reason: "same".into() } }).unwrap();
    assert_eq!(world.record(1).id, original.id);
    undo_last(&mut world).unwrap();
    assert_eq!((world.record(0).id, world.desk.latest_record(id(1))), (original.id, None));

    world.by("ana", Undo { event: promotion, reason: None }).unwrap();
    assert_eq!((world.record(0).state, world.record(0).reopen_of_quarantine_id), (State::Candidate, Some(original.id)));
}

#[test]
fn undo_puts_a_ticket_back_as_it_was() {
    let mut world = World::new();
    world.quarantine(0, 5);
    let other = Ticket { url: Some("https://tracker.example/2".into()), ..Ticket::default() };
    let [open, closed] = [false, true].map(|closed| Ticket { closed, ..Ticket::default() });
    for (before, undone) in [(&open, &open), (&open, &closed), (&closed, &closed), (&closed, &other)] {
        world.by("ana", on(0, before.clone())).unwrap();
        world.by("ana", on(0, undone.clone())).unwrap();
        world.by("ana", Undo { event: world.last_event, reason: None }).unwrap();
        let record = world.record(0);
        assert_eq!(
            (record.ticket_closed, record.ticket_url.as_deref()),
            (before.closed, Some("https://tracker.example/1"))
        );
    }
}

#[test]
fn another_link_does_not_reopen_a_fixed_test() {
    let mut world = World::new();
    world.quarantine(0, 5);
    world.desk.put(Record { state: State::ClosedFixed, ticket_closed: true, ..world.record(0).clone() });
    let link = Ticket { url: Some("https://tracker.example/2".into()), ..Ticket::default() };
    assert_eq!(world.by("ana", on(0, link)).unwrap_err().kind, ErrorKind::Refused);
}

#[test]
fn undo_lifts_only_the_freeze_that_it_names() {
    let mut world = World::new();
    for hours in [0, 24, 48] {
        world.by("ana", FreezeRenames { repo: "shop".into(), hours: Some(hours), reason: "a move".into() }).unwrap();
    }
    let frozen_after_undoing = |event| {
        let is_undone = world.by("ana", Undo { event, reason: None }).is_ok();
        (is_undone, world.desk.is_frozen("shop", world.now))
    };
    assert_eq!([1, 2, 3].map(frozen_after_undoing), [(false, true), (false, true), (true, false)]);
}
