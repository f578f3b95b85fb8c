//! The console's state, and driving it: by the terminal's loop, or in process by tests and benchmarks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::Event;
use ratatui::layout::Rect;
use strum::EnumCount;

use super::data::{Data, View};
use super::derived::{Counts, Derived};
use super::forms::Form;
use super::item::Item;
use super::list::List;
use super::look::Ink;
use super::outside::Request;
use super::overlay::{Overlay, Reader};
use super::screens::Screen;
use super::settings::{Abilities, Settings};
use super::syncing::Link;
use super::view::{self, Hit, Picture};
use super::work::{Lane, Work};
use super::{Options, Start, last_look, opening};
use crate::cache::Cache;
use crate::client::Client;
use crate::domain::ids::DecisionId;
use crate::domain::review::Agenda;
use crate::domain::{Error, Result, Span, Time, text};

/// How long quitting waits for the last decisions to be sent.
const LAST_CALL: Duration = Duration::from_secs(2);

/// A decision can be tried on this many rows well within a frame.
pub(super) const FEW_ROWS: usize = 100;

const HEALTH_DAYS: u32 = 7;

pub struct Console {
    pub(super) data: Data,
    pub(super) settings: Settings,
    pub(super) screen: Screen,
    pub(super) lists: [List; Screen::COUNT],
    /// The desk's, or until it has been read, those of the last opening.
    pub(super) counts: Counts,
    pub(super) overlays: Vec<Overlay>,
    pub(super) health: Reader,
    /// A review has ended, and its minutes are to be shown once the trail has it all.
    pub(super) minutes_due: bool,
    /// Shown until the next key.
    pub(super) toast: Option<(Ink, String)>,
    /// The last form that was cancelled, whose text comes back if it is opened again.
    pub(super) draft: Option<Form>,
    /// This sitting's decisions, a batch for each form, for undo.
    pub(super) made: Vec<Vec<DecisionId>>,
    pub(super) link: Link,
    pub(super) work: Work,
    /// The first acts.
    pub(super) clients: Vec<Arc<Client>>,
    /// Input that waits for this lane, as its reply changes what the keys would act on.
    pub(super) awaited: Option<Lane>,
    pub(super) held: VecDeque<Event>,
    pub(super) requests: Vec<Request>,
    /// Whether the whole desk has been read.
    pub(super) loaded: bool,
    /// Where the last picture can be clicked, and how many rows a page of it is.
    pub(super) hits: Vec<(Rect, Hit)>,
    pub(super) page: isize,
    stopped_clock: Option<Time>,
}

impl Console {
    /// Ready to draw its first frame, with the desk and a sync on their way.
    pub fn open(options: Options) -> Result<Self> {
        let mut console = Self::open_with(options, Abilities::default(), Arc::new(|| ()))?;
        console.reload();
        Ok(console)
    }

    /// It has yet to [`reload`](Self::reload), which would compete with the first frame.
    pub(super) fn open_with(options: Options, abilities: Abilities, wake: Arc<dyn Fn() + Send + Sync>) -> Result<Self> {
        let Options { home, repo, clients, start, stopped_clock } = options;
        let client = clients.first().ok_or_else(|| Error::input("the console has no warehouse"))?;
        let cache = Cache::open(&home, client)?;
        let now = stopped_clock.unwrap_or_else(crate::clock::now);
        let actor = cache.actor(client)?;
        let view = View {
            team: None,
            minutes: Agenda::DEFAULT_MINUTES,
            days: HEALTH_DAYS,
            since: last_look(&cache, actor.as_ref(), now),
        };
        let (screen, view) = match start {
            Start::Queues => (Screen::Candidates, view),
            Start::Review { minutes, team } => (Screen::Review, View { minutes, team, ..view }),
            Start::OnCall { team, since } => {
                (Screen::OnCall, View { team, since: since.unwrap_or(view.since), ..view })
            }
        };
        let mut console = Self {
            data: Data { actor, view, now, repo, ..Data::default() },
            settings: Settings::load(&home, abilities),
            screen,
            lists: List::for_every_screen(),
            counts: Default::default(),
            overlays: Vec::new(),
            health: Reader::default(),
            minutes_due: false,
            toast: None,
            draft: None,
            made: Vec::new(),
            link: Link::new(cache.synced_at()),
            work: Work::new(cache, wake),
            clients,
            awaited: Some(Lane::Load),
            held: VecDeque::new(),
            requests: Vec::new(),
            loaded: false,
            hits: Vec::new(),
            page: 10,
            stopped_clock,
        };
        opening::show(&mut console);
        if !console.settings.problems.is_empty() {
            let problems: Vec<_> = console.settings.problems.iter().map(Error::to_string).collect();
            console.say(Ink::Bad, format!("Using the defaults, because of {}", problems.join("\nand ")));
        }
        Ok(console)
    }

    /// Takes in whatever background work has finished.
    pub fn receive(&mut self) {
        while self.receive_one(Duration::ZERO) {}
    }

    /// Waits until no background work is left.
    pub fn settle(&mut self) {
        while !self.work.is_idle() && self.receive_one(Duration::from_secs(60)) {}
    }

    fn receive_one(&mut self, patience: Duration) -> bool {
        let Some(reply) = self.work.reply(patience) else { return false };
        reply(self);
        self.release_input();
        true
    }

    /// What happens every few seconds. Ages move only by the minute, so that an idle screen stays as it is.
    pub fn tick(&mut self) {
        if self.now() - self.data.now >= Span::minutes(1) && self.loaded {
            self.data.now = self.now();
            self.reload();
        }
        self.sync();
    }

    pub fn draw(&mut self, frame: &mut ratatui::Frame) {
        self.picture(frame.area()).copy_to(frame);
    }

    pub(super) fn picture(&mut self, area: Rect) -> Picture {
        let canvas = view::draw(self, area);
        (self.hits, self.page) = (canvas.hits, canvas.page.max(2) as isize);
        canvas.picture
    }

    /// Finishes writing decisions and gives them a moment to be sent. Says what is still waiting.
    pub fn close(mut self) -> Option<String> {
        self.held.clear();
        while (self.work.is_busy(Lane::Rules) || self.work.is_busy(Lane::Outbox))
            && self.receive_one(Duration::from_secs(60))
        {}
        let deadline = Instant::now() + LAST_CALL;
        while self.data.waiting().next().is_some()
            && self.work.is_busy(Lane::Sync)
            && self.link.failure.is_none()
            && self.receive_one(deadline.saturating_duration_since(Instant::now()))
        {}
        self.data.outbox = self.work.cache().outbox.entries().ok()?;
        match (self.data.waiting().count(), self.data.refused().count()) {
            (0, 0) => None,
            (0, refused) => {
                Some(format!("{} refused; the console's Audit screen has why", text::count(refused, "decision")))
            }
            (waiting, _) => {
                Some(format!("{} in the outbox; `flakedesk sync` sends it", text::count(waiting, "decision")))
            }
        }
    }

    pub(super) fn now(&self) -> Time {
        self.stopped_clock.unwrap_or_else(crate::clock::now)
    }

    pub(super) fn is_demo(&self) -> bool {
        self.clients.len() > 1
    }

    pub(super) fn client(&self) -> Arc<Client> {
        self.clients[0].clone()
    }

    pub(super) fn list(&self) -> &List {
        &self.lists[self.screen as usize]
    }

    pub(super) fn list_mut(&mut self) -> &mut List {
        &mut self.lists[self.screen as usize]
    }

    /// The row whose details are open.
    pub(super) fn opened(&self) -> Option<Item> {
        self.overlays
            .iter()
            .rev()
            .find_map(|overlay| if let Overlay::Reader(reader) = overlay { reader.item } else { None })
    }

    /// The form that takes the keys.
    pub(super) fn form_mut(&mut self) -> Option<&mut Form> {
        if let Some(Overlay::Form(form)) = self.overlays.last_mut() { Some(form) } else { None }
    }

    pub(super) fn selected(&self) -> Option<Item> {
        self.opened().or_else(|| self.list().selected())
    }

    pub(super) fn targets(&self) -> Vec<Item> {
        let mut targets = self.opened().map_or_else(|| self.list().targets(), |item| self.list().members(item));
        if let Some(current) = self.selected().filter(|_| self.is_in_meeting()) {
            // The marks on other items are off screen.
            targets.retain(|row| row.agenda_id() == current.agenda_id());
            if targets.is_empty() {
                targets.push(current);
            }
        }
        targets
    }

    pub(super) fn say(&mut self, ink: Ink, message: impl Into<String>) {
        self.toast = Some((ink, message.into()));
    }

    pub(super) fn complain(&mut self, error: &Error) {
        self.say(Ink::Warn, view::explain(error));
    }

    pub(super) fn show(&mut self, screen: Screen) {
        self.overlays.clear();
        self.screen = screen;
        self.arrange();
        self.fetch(true);
    }

    /// Every screen's rows are out of date; only those on show are worked out now.
    pub(super) fn desk_changed(&mut self) {
        self.data.derived = Derived::default();
        self.counts = self.data.counts();
        self.arrange();
    }

    pub(super) fn arrange(&mut self) {
        self.lists[self.screen as usize].arrange(&self.data, self.screen);
    }

    /// Runs `job` and `then` at once if the job is about few rows. If not, the job runs in the background and keys
    /// wait for it, so that the screen does not.
    pub(super) fn work_through<T: Send + 'static>(
        &mut self,
        rows: usize,
        job: impl FnOnce(&Data) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        if rows <= FEW_ROWS {
            let result = job(&self.data);
            return then(self, result);
        }
        let data = self.data.share();
        let done = move |console: &mut Self, result| {
            console.toast.take_if(|(ink, _)| *ink == Ink::Dim);
            then(console, result);
        };
        self.work.start(Lane::Rules, move |_| job(&data), done);
        self.awaited = Some(Lane::Rules);
        self.say(Ink::Dim, format!("Going through {rows} rows"));
    }
}
