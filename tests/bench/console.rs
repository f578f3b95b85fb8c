//! The console, through a terminal: from a key to the last byte of its frame.

use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::measure::{BINARY, Bench, Cost, milliseconds, percentile, print_peak_memory, print_time, print_times};
use crate::workload::SMALL;

const SCREEN: PtySize = PtySize { rows: 50, cols: 200, pixel_width: 0, pixel_height: 0 };
/// A frame is over once the terminal has been quiet for this long.
const BETWEEN_FRAMES: Duration = Duration::from_millis(4);
/// Work in the background is over once it has been quiet for this long.
const SETTLED: Duration = Duration::from_millis(400);

struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    output: Receiver<(Instant, Vec<u8>)>,
    _pty: Box<dyn MasterPty + Send>,
}

impl Terminal {
    /// Also the time to the first frame that shows a test.
    fn open(bench: &Bench) -> (Self, Duration) {
        let pty = native_pty_system().openpty(SCREEN).unwrap();
        let mut command = CommandBuilder::new(BINARY);
        command.env("TERM", "xterm-256color");
        bench.env().into_iter().for_each(|(name, value)| command.env(name, value));
        let (mut reader, (sender, output)) = (pty.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send((Instant::now(), buffer[..count].to_vec()));
            }
        });
        let started = Instant::now();
        let child = pty.slave.spawn_command(command).unwrap();
        let mut screen = vt100::Parser::new(SCREEN.rows.try_into().unwrap(), SCREEN.cols.try_into().unwrap(), 0);
        let shown = output.iter().find(|(_, bytes)| {
            screen.process(bytes);
            screen.screen().contents().contains("com.acme")
        });
        (Self { child, keys: pty.master.take_writer().unwrap(), output, _pty: pty.master }, shown.unwrap().0 - started)
    }

    /// The time of the last byte before `quiet` passes with none.
    fn drain(&self, quiet: Duration) -> Option<Instant> {
        std::iter::from_fn(|| self.output.recv_timeout(quiet).ok()).map(|(at, _)| at).last()
    }

    fn press(&mut self, key: &str, quiet: Duration) -> Duration {
        self.press_and_watch(key, quiet).1
    }

    /// The times to the first byte and to the last.
    fn press_and_watch(&mut self, key: &str, quiet: Duration) -> (Duration, Duration) {
        let pressed = Instant::now();
        self.keys.write_all(key.as_bytes()).unwrap();
        let first = self.output.recv_timeout(SETTLED).map_or(pressed, |(at, _)| at);
        (first - pressed, self.drain(quiet).unwrap_or(first) - pressed)
    }

    fn quit(mut self) {
        self.drain(SETTLED);
        self.press("q", BETWEEN_FRAMES);
        assert!(self.child.wait().unwrap().success());
    }
}

/// In turn with those of a small warehouse.
fn first_frames(bench: &Bench) {
    let small = Bench::filled(SMALL, "beside");
    let first_frame = |bench: &Bench| {
        let (terminal, took) = Terminal::open(bench);
        terminal.quit();
        took
    };
    for bench in [bench, &small] {
        Cost::of(bench.command(&["sync"]));
    }
    let (own, beside): (Vec<_>, Vec<_>) = (0..12).map(|_| (first_frame(bench), first_frame(&small))).unzip();
    print_time("first frame, after a sync by command", own[0], "");
    let [own, beside] = [own, beside].map(|times| percentile(times[1..].to_vec(), 50));
    print_time("first frame", own, &format!("{:.2}× that with {} tests", own.div_duration_f64(beside), SMALL.tests));
}

pub fn run(bench: &Bench) {
    first_frames(bench);
    let (mut terminal, _) = Terminal::open(bench);
    terminal.drain(SETTLED);
    let mut keys = Vec::new();
    for (digit, name) in (1..)
        .zip(["Candidates", "Collisions", "Expiring", "Budgets", "Active", "Tests", "Health", "Audit", "On call"])
        .cycle()
        .skip(1)
        .take(9)
    {
        print_times(&format!("open {name}, until it is complete"), vec![terminal.press(&digit.to_string(), SETTLED)]);
        if !["Collisions", "Budgets", "Health"].contains(&name) {
            keys.extend(["j", "j", "j", "k"].iter().cycle().take(40).map(|key| terminal.press(key, BETWEEN_FRAMES)));
        }
    }
    keys.retain(|took| !took.is_zero());
    print_times("a key to its frame", keys);
    for (key, what) in [("\r", "open a test's details"), ("p", "open the promotion form"), ("R", "open the review")] {
        print_times(what, vec![terminal.press(key, SETTLED)]);
        terminal.press("\x1b", SETTLED);
    }
    terminal.press("1*", SETTLED);
    let (first, last) = terminal.press_and_watch("p", SETTLED);
    print_time(
        "open the promotion form on every candidate",
        last,
        &format!("first frame in {:.1} ms", milliseconds(first)),
    );
    for _ in 0..2 {
        terminal.press("\x1b", SETTLED);
    }
    for (screen, what) in [("1", "a filter keystroke in Candidates"), ("6", "a search keystroke in Tests")] {
        terminal.press(&format!("{screen}/"), SETTLED);
        print_times(
            what,
            "valid coupon".split_inclusive(|_| true).map(|key| terminal.press(key, SETTLED / 4)).collect(),
        );
        terminal.press("\x1b", SETTLED);
    }
    terminal.child.process_id().into_iter().for_each(|process| print_peak_memory("the console's memory", process));
    terminal.quit();
}
