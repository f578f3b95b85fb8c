//! The deciding commands. Their flags are the rules' own fields, so this only finds the subject and prints the answer.

use clap::Args;
use serde::Serialize;

use super::Context;
use super::view::{PairView, TestView};
use crate::clock;
use crate::domain::decision::{self as rule, Action, Needs};
use crate::domain::ids::{PairId, TestId};
use crate::domain::pair::Pair;
use crate::domain::{Error, Result, text};
use crate::warehouse::decide::{Receipt, load_subject};

/// What the subject is now, and what the decision did.
#[derive(Serialize)]
struct Answer<'a, T> {
    #[serde(flatten)]
    subject: T,
    #[serde(flatten)]
    receipt: &'a Receipt,
}

#[derive(Args)]
pub struct OnTest<S: Args> {
    /// A test's id, the start of it, or words that match only its name
    pub test: String,
    #[command(flatten)]
    pub step: S,
}

impl<S: Args> OnTest<S>
where
    Action: From<rule::OnTest<S>>,
{
    pub fn run(self, context: &Context) -> Result<()> {
        let test = context.find_test(&self.test)?;
        print_test(context, test, &context.decide(rule::OnTest { test, step: self.step })?)
    }
}

pub fn print_test(context: &Context, test: TestId, receipt: &Receipt) -> Result<()> {
    let desk = context.cache()?.desk_of([test])?;
    let test = desk.test(test)?;
    let answer = Answer { subject: TestView::new(&desk, test, clock::now()), receipt };
    context.print(&answer, || format!("{}: {}", text::line(&test.name()), receipt.summary))
}

#[derive(Args)]
pub struct OnPair<S: Args> {
    /// The id of a collision or rename, or the start of it
    pair: String,
    #[command(flatten)]
    step: S,
}

impl<S: Args> OnPair<S>
where
    Action: From<rule::OnPair<S>>,
{
    pub fn run(self, context: &Context) -> Result<()> {
        let pair = context.fresh_cache()?.find_pair(&self.pair)?;
        print_pair(context, pair, &context.decide(rule::OnPair { pair, step: self.step })?)
    }
}

fn print_pair(context: &Context, id: PairId, receipt: &Receipt) -> Result<()> {
    let desk = context.cache()?.read(|db| load_subject(db, Needs::Pair(id), clock::now()))?;
    let unseen =
        || Error::unreachable("the decision is stored, but reading it back failed").hint("run `flakedesk sync`");
    let subject = PairView::new(&desk, desk.pairs.get(id).ok_or_else(unseen)?, clock::now());
    context.print(&Answer { subject, receipt }, || format!("pair {} {}", id.short(), receipt.summary))
}

/// Propose that one test became another; proposing is not approving
#[derive(Args)]
pub struct Alias {
    /// The old test
    from: String,
    /// The test that it became
    to: String,
    /// What shows it
    #[arg(long)]
    reason: String,
}

impl Alias {
    pub fn run(self, context: &Context) -> Result<()> {
        let (from, to) = (context.find_test(&self.from)?, context.find_test(&self.to)?);
        let desk = context.fresh_cache()?.desk_of([from, to])?;
        let pair = Pair::id_of(desk.test(from)?.id, desk.test(to)?.id);
        print_pair(context, pair, &context.decide(rule::Alias { from, to, reason: self.reason, ran_together: false })?)
    }
}

/// Excuse named tests on one commit, in an emergency
#[derive(Args)]
pub struct Waive {
    /// The tests
    #[arg(required = true, value_name = "TEST")]
    tests: Vec<String>,
    /// The commit, or at least its first 7 digits
    #[arg(long, value_name = "SHA")]
    commit: String,
    /// Why it is safe
    #[arg(long)]
    reason: String,
    /// For how long, up to 24
    #[arg(long, default_value_t = rule::Waive::DEFAULT_HOURS)]
    hours: u32,
}

impl Waive {
    pub fn run(self, context: &Context) -> Result<()> {
        let tests: Vec<_> = self.tests.iter().map(|test| context.find_test(test)).collect::<Result<_>>()?;
        let count = text::count(tests.len(), "test");
        let receipt =
            context.decide(rule::Waive { tests, commit: self.commit, hours: self.hours, reason: self.reason })?;
        context.print(&receipt, || format!("{count} waived: {}", receipt.summary))
    }
}

impl rule::Undo {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        context.fresh_cache()?;
        let (seq, receipt) = (self.event, context.decide(self)?);
        context.print(&receipt, || format!("event {seq} is undone: it {}", receipt.summary))
    }
}
