//! The console. [`Console`] is its state; `input`, `commands` and background replies update it; `view` draws it.

mod commands;
mod console;
mod data;
mod deciding;
mod derived;
mod details;
mod evidence;
mod figures;
mod filter;
mod forecast;
mod forms;
mod input;
mod item;
mod keys;
mod last_look;
mod list;
mod loading;
mod look;
mod meeting;
mod menus;
mod opening;
mod outside;
mod overlay;
mod screens;
mod settings;
mod syncing;
mod terminal;
mod undoing;
mod view;
mod work;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use commands::key_reference;
pub use console::Console;
pub use last_look::last_look;
pub use meeting::latest_minutes;
pub use opening::prepare;

use self::outside::Request;
use self::settings::Abilities;
use self::terminal::Terminal;
use crate::client::Client;
use crate::domain::{Error, Result, Time};
use crate::home::Home;

const SYNC_EVERY: Duration = Duration::from_secs(5);

pub struct Options {
    pub home: Home,
    /// None shows every repository.
    pub repo: Option<String>,
    /// Of one warehouse. The first acts, and a key switches to the next. Only a demo has several, so with several,
    /// a `new` ticket is made up.
    pub clients: Vec<Arc<Client>>,
    pub start: Start,
    /// Holds the console's clock at a time, so that its pictures repeat.
    pub stopped_clock: Option<Time>,
}

/// The screen that opens first.
#[derive(Clone, Debug, Default)]
pub enum Start {
    #[default]
    Queues,
    Review {
        minutes: u32,
        team: Option<String>,
    },
    /// With no `since`, what is new dates from this person's last look.
    OnCall {
        team: Option<String>,
        since: Option<Time>,
    },
}

pub fn require_terminal() -> Result<()> {
    let hint = "in a script or a pipe, use `flakedesk queue candidates`, or see `flakedesk --help`";
    let is_there = io::stdin().is_terminal() && io::stdout().is_terminal();
    is_there.then_some(()).ok_or_else(|| Error::input("the console needs a terminal").hint(hint))
}

/// Runs the console until the user quits. Returns what is left to tell them.
pub fn run(options: Options) -> Result<Option<String>> {
    require_terminal()?;
    let broken =
        |error: io::Error| Error::input(format!("the terminal failed: {error}")).hint("open the console again");
    let mut terminal = Terminal::take().map_err(broken)?;
    let mut console = Console::open_with(options, Abilities::from_environment(), terminal.waker())?;
    let ended = interact(&mut console, &mut terminal);
    drop(terminal);
    let parting = console.close();
    ended.map(|()| parting).map_err(broken)
}

fn interact(console: &mut Console, terminal: &mut Terminal) -> io::Result<()> {
    let mut next_sync = Instant::now() + SYNC_EVERY;
    draw(console, terminal)?;
    console.reload();
    loop {
        let Some(events) = terminal.wait(next_sync.saturating_duration_since(Instant::now()))? else { return Ok(()) };
        console.receive();
        events.into_iter().for_each(|event| console.handle(event));
        if Instant::now() >= next_sync {
            next_sync = Instant::now() + SYNC_EVERY;
            console.tick();
        }
        for request in std::mem::take(&mut console.requests) {
            match request {
                Request::Quit => return Ok(()),
                Request::Suspend => terminal.suspend()?,
                Request::Redraw => terminal.lend(|| ())?,
                Request::Copy(text) => terminal.copy(&text)?,
                Request::Lend(borrower) => terminal.lend(|| borrower(console))?,
            }
        }
        draw(console, terminal)?;
    }
}

fn draw(console: &mut Console, terminal: &mut Terminal) -> io::Result<()> {
    terminal.capture_mouse(console.settings.mouse)?;
    terminal.show(console.picture(terminal.area()?))
}
