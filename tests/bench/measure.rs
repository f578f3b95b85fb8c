//! Runs programs against one warehouse, and prints what they cost.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait4::Wait4;

use crate::workload::{REPO, Size, commit};

pub const BINARY: &str = env!("CARGO_BIN_EXE_flakedesk");
/// The word that makes this program fill a warehouse and exit.
pub const FILL: &str = "fill";
const MIB: f64 = (1 << 20) as f64;

pub struct Bench {
    pub size: Size,
    folder: PathBuf,
    next_pipeline: Cell<usize>,
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_bytes: u64,
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

impl Cost {
    /// Exit code 1 is a verdict, not a failure.
    pub fn of(command: Command) -> Self {
        Self::ending_in(&[0, 1], command)
    }

    pub fn ending_in(codes: &[i32], mut command: Command) -> Self {
        let started = Instant::now();
        let used = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap().wait4().unwrap();
        assert!(used.status.code().is_some_and(|code| codes.contains(&code)), "{command:?} ended with {}", used.status);
        Self { wall: started.elapsed(), cpu: used.rusage.utime + used.rusage.stime, peak_bytes: used.rusage.maxrss }
    }

    /// The medians of several runs.
    pub fn median(runs: usize, mut command: impl FnMut() -> Command) -> Self {
        Self::middle(&(0..runs).map(|_| Self::of(command())).collect::<Vec<_>>())
    }

    fn middle(costs: &[Self]) -> Self {
        let peak_bytes = costs.iter().map(|cost| cost.peak_bytes).max().unwrap();
        let middle = |part: fn(&Self) -> Duration| percentile(costs.iter().map(part).collect(), 50);
        Self { wall: middle(|cost| cost.wall), cpu: middle(|cost| cost.cpu), peak_bytes }
    }

    pub fn print(self, what: &str, note: &str) -> Self {
        let (wall, cpu, mib) = (milliseconds(self.wall), milliseconds(self.cpu), self.peak_bytes as f64 / MIB);
        print_row(what, [format!("{wall:.1}"), format!("{cpu:.1}"), format!("{mib:.0}")], note);
        self
    }
}

/// A row's name, and what makes its command.
pub type Entrant<'a> = (&'a str, &'a dyn Fn() -> Command);

/// Runs commands in turn, so that a slow spell of the machine meets them all, and prints the others' CPU time against
/// the first's. A peer that is not installed is left out.
pub fn side_by_side(rounds: usize, entrants: &[Entrant]) {
    let is_installed = |command: Command| Command::new(command.get_program()).arg("--help").output().is_ok();
    let (present, absent): (Vec<&Entrant>, Vec<_>) = entrants.iter().partition(|(_, make)| is_installed(make()));
    let mut costs = vec![Vec::new(); present.len()];
    for _ in 0..rounds {
        present.iter().zip(&mut costs).for_each(|((_, make), own)| own.push(Cost::of(make())));
    }
    let ours = Cost::middle(&costs[0]).print(present[0].0, "");
    for ((what, _), own) in present.iter().zip(&costs).skip(1) {
        let theirs = Cost::middle(own);
        theirs.print(what, &format!("{:.2}× the first's CPU time", theirs.cpu.div_duration_f64(ours.cpu)));
    }
    absent.iter().for_each(|(what, _)| print_untimed(what, "not installed"));
}

pub fn percentile(mut times: Vec<Duration>, percent: usize) -> Duration {
    times.sort_unstable();
    times[(times.len() - 1) * percent / 100]
}

/// Prints the median of times that were taken in this process, and their 99th percentile if there are enough.
pub fn print_times(what: &str, times: Vec<Duration>) {
    let tail =
        (times.len() >= 100).then(|| format!("99th percentile {:.1} ms", milliseconds(percentile(times.clone(), 99))));
    print_time(what, percentile(times, 50), &tail.unwrap_or_default());
}

pub fn print_time(what: &str, time: Duration, note: &str) {
    print_row(what, [format!("{:.1}", milliseconds(time)), String::new(), String::new()], note);
}

pub fn print_size(what: &str, bytes: u64, note: &str) {
    print_row(what, [String::new(), String::new(), (bytes >> 20).to_string()], note);
}

pub fn print_untimed(what: &str, why: &str) {
    print_row(what, Default::default(), why);
}

fn print_row(what: &str, [wall, cpu, mib]: [String; 3], note: &str) {
    crate::coverage::note(what);
    println!("| {what} | {wall} | {cpu} | {mib} | {note} |");
}

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    std::hint::black_box(work());
    started.elapsed()
}

/// A running process's peak memory, where Linux tells it.
pub fn print_peak_memory(what: &str, process: u32) {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok());
    kib.into_iter().for_each(|kib| print_size(what, kib << 10, ""));
}

impl Bench {
    pub fn empty(size: Size, name: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench").join(name);
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        Self { size, folder, next_pipeline: Cell::new(size.pipelines) }
    }

    /// Another process fills it, since a child's peak memory starts from its parent's.
    pub fn filled(size: Size, name: &str) -> Self {
        let bench = Self::empty(size, name);
        let filled = Command::new(std::env::current_exe().unwrap())
            .args([FILL, size.name])
            .arg(bench.path("warehouse.db"))
            .status();
        assert!(filled.unwrap().success());
        Cost::of(bench.command(&["sweep"]));
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn env(&self) -> [(&'static str, String); 5] {
        let inside = |name| self.path(name).display().to_string();
        [
            ("PATH", std::env::var("PATH").unwrap()),
            ("FLAKEDESK_HOME", inside("home")),
            ("FLAKEDESK_WAREHOUSE", inside("warehouse.db")),
            ("FLAKEDESK_REPO", REPO.into()),
            ("FLAKEDESK_ACTOR", "bench".into()),
        ]
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&self.folder).env_clear().envs(self.env()).stdin(Stdio::null());
        // The folder lies inside this project's checkout, which is not the code under test.
        command.env("GIT_CEILING_DIRECTORIES", self.folder.parent().unwrap());
        command
    }

    /// The peer that merely parses `report.xml`.
    pub fn junitparser(&self) -> Command {
        let mut command = Command::new("junitparser");
        command.arg("verify").arg(self.path("report.xml"));
        command
    }

    /// Times a command line whose words hold no spaces, and prints it.
    pub fn time(&self, runs: usize, line: &str) -> Cost {
        Cost::median(runs, || self.command(&line.split(' ').collect::<Vec<_>>())).print(line, "")
    }

    pub fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_slice(&self.command(arguments).arg("--json").output().unwrap().stdout).unwrap()
    }

    /// The ids at the top of a queue.
    pub fn queue(&self, name: &str) -> Vec<String> {
        let listing = String::from_utf8(self.command(&["queue", name]).output().unwrap().stdout).unwrap();
        listing.lines().skip(1).filter_map(|line| line.split(' ').next()).map(String::from).collect()
    }

    pub fn new_pipeline(&self) -> usize {
        self.next_pipeline.replace(self.next_pipeline.get() + 1)
    }

    pub fn latest_pipeline(&self) -> usize {
        self.next_pipeline.get() - 1
    }

    /// Writes a new `report.xml` of these tests, and makes the command for its job run on main.
    pub fn job(&self, arguments: &[&str], tests: impl ExactSizeIterator<Item = usize>) -> Command {
        let pipeline = self.new_pipeline();
        self.size.write_report(&self.path("report.xml"), tests, pipeline);
        let mut command = self.command(arguments);
        command.args([
            "--branch",
            "main",
            "--job",
            "unit",
            "--commit",
            &commit(pipeline),
            "--job-run",
            &pipeline.to_string(),
        ]);
        command
    }
}
