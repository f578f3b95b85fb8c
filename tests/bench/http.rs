//! A server, over loopback: its routes one at a time, then uploads, then a team's load.

use std::io::{BufRead, BufReader};
use std::iter::once;
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use flakedesk::client::{Client, Location};
use flakedesk::clock::{self, new_decision_id};
use flakedesk::domain::decision::{Decision, Note, OnTest};
use flakedesk::domain::feed::Cursor;
use flakedesk::domain::ids::TestId;
use flakedesk::warehouse::feed::Changes;
use itertools::Itertools;

use crate::cluster::Database;
use crate::measure::{Bench, Cost, print_peak_memory, print_time, print_times, print_untimed, timed};
use crate::{coverage, routes};

const REPORT: usize = 2000;
const UPLOADS: usize = 40;
const JOBS_AT_ONCE: usize = 4;

pub struct Server {
    process: std::process::Child,
    pub url: String,
    pub token: String,
}

impl Server {
    fn start(bench: &Bench, warehouse: &str) -> Self {
        let token = bench.json(&["token", "create", "bench", "--role", "admin", "--warehouse", warehouse]);
        let mut command = bench.command(&["serve", "--listen", "127.0.0.1:0", "--warehouse", warehouse]);
        let started = Instant::now();
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| {
            Some(serde_json::from_str::<serde_json::Value>(&line).ok()?["address"].as_str()?.to_owned())
        });
        print_time("serve, until it listens", started.elapsed(), "");
        std::thread::spawn(move || log.count());
        Self { process, url: format!("http://{}", address.unwrap()), token: token["token"].as_str().unwrap().into() }
    }

    pub fn client(&self) -> Client {
        Client::with_token(Location::parse(&self.url).unwrap(), "", Some(&self.token))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn run(bench: &Bench) {
    let test: TestId = bench.json(&["show", &bench.queue("active")[0]])["id"].as_str().unwrap().parse().unwrap();
    let server = Server::start(bench, "warehouse.db");
    let first_sync = || {
        let _ = std::fs::remove_dir_all(bench.path("remote"));
        let mut command = bench.command(&["sync", "--warehouse", &server.url]);
        command.env("FLAKEDESK_TOKEN", &server.token).env("FLAKEDESK_HOME", bench.path("remote"));
        command
    };
    Cost::median(3, first_sync).print("first sync", "the client's share");

    log_in_and_out(bench, &server);

    let client = server.client();
    let note = || Decision {
        id: new_decision_id(),
        seen: None,
        action: OnTest { test, step: Note { note: "seen".into() } }.into(),
    };
    routes::run(bench, &server, test, catch_up(&client, Cursor::default()), note);
    uploads(bench, &server, "SQLite");
    under_load(bench, &server, note);
    print_peak_memory("the server's memory", server.process.id());
    let export = timed(|| client.export_attempts(None, &mut std::io::sink()).unwrap());
    print_time("/v1/export/attempts, all of them", export, "");
    print_peak_memory("the server's memory, after that export", server.process.id());

    match Database::create() {
        Some(database) => uploads(bench, &Server::start(bench, &database.url()), "PostgreSQL"),
        None => print_untimed("/v1/ingest into PostgreSQL", "needs PostgreSQL"),
    }
    coverage::require(routes::all(&server));
}

fn log_in_and_out(bench: &Bench, server: &Server) {
    std::fs::write(bench.path("token"), &server.token).unwrap();
    let login = || {
        let mut command = bench.command(&["login", &server.url]);
        command.stdin(std::fs::File::open(bench.path("token")).unwrap());
        command
    };
    Cost::median(5, login).print("login", "");
    Cost::median(5, || bench.command(&["logout", &server.url])).print("logout", "");
}

fn catch_up(client: &Client, mut after: Cursor) -> Cursor {
    loop {
        let page = client.call(Changes { after, ..Changes::default() }).unwrap();
        after = page.cursor;
        if !page.more {
            return after;
        }
    }
}

/// Each shard is its own request: one after another, then from several jobs at once. The first pipeline only makes
/// the tests known.
fn uploads(bench: &Bench, server: &Server, engine: &str) {
    let (size, shard) = (bench.size, bench.size.tests / bench.size.shards);
    let clients: Vec<_> = (0..JOBS_AT_ONCE).map(|_| server.client()).collect();
    let upload = |count: usize, clients: &[Client]| -> Duration {
        let pipelines = (0..count / size.shards).map(|_| bench.new_pipeline());
        let shards = pipelines.cartesian_product((0..size.tests).step_by(shard));
        let runs = shards.map(|(pipeline, first)| size.run(first..first + shard, pipeline, clock::now()));
        let waiting = &Mutex::new(runs.collect::<Vec<_>>().into_iter());
        let next = || waiting.lock().unwrap().next();
        let job = |client: &Client| std::iter::from_fn(next).for_each(|run| _ = client.ingest(once(Ok(run))).unwrap());
        timed(|| std::thread::scope(|jobs| clients.iter().for_each(|client| _ = jobs.spawn(|| job(client)))))
    };
    upload(size.shards, &clients[..1]);
    for jobs in [1, JOBS_AT_ONCE] {
        let took = upload(UPLOADS, &clients[..jobs]) / UPLOADS as u32;
        let rate = format!("{:.0} attempts a second", shard as f64 / took.as_secs_f64());
        print_time(&format!("/v1/ingest of {shard} tests into {engine}, {jobs} at a time"), took, &rate);
    }
}

/// Decisions while 8 jobs each upload a report a second, and 50 consoles poll every 5 seconds.
fn under_load(bench: &Bench, server: &Server, note: impl Fn() -> Decision) {
    let (done, size, client) = (&AtomicBool::new(false), bench.size, server.client());
    let start = catch_up(&client, Cursor::default());
    let first_pipeline = bench.new_pipeline() + 1000;
    let repeat = |pause: Duration, phase: f64, work: &mut dyn FnMut()| {
        std::thread::sleep(pause.mul_f64(phase));
        while !done.load(Ordering::Relaxed) {
            std::thread::sleep(pause.saturating_sub(timed(&mut *work)));
        }
    };
    std::thread::scope(|threads| {
        for job in 0..8 {
            threads.spawn(move || {
                let (client, first, mut pipelines) =
                    (server.client(), job * REPORT % size.tests, (first_pipeline + job..).step_by(8));
                repeat(Duration::from_secs(1), job as f64 / 8.0, &mut || {
                    let run = size.run(first..first + REPORT, pipelines.next().unwrap(), clock::now());
                    client.ingest(once(Ok(run))).unwrap();
                });
            });
        }
        for console in 0..50 {
            threads.spawn(move || {
                let (client, mut after) = (server.client(), start);
                repeat(Duration::from_secs(5), f64::from(console) / 50.0, &mut || after = catch_up(&client, after));
            });
        }
        let decisions = (0..400).map(|_| {
            std::thread::sleep(Duration::from_millis(23));
            timed(|| client.call(note()).unwrap())
        });
        print_times("a decision, while 8 jobs upload and 50 consoles poll", decisions.collect());
        done.store(true, Ordering::Relaxed);
    });
}
