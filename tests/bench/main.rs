//! Times every command, console screen and HTTP route of the release binary, and its peers, and prints Markdown tables.
//!
//! `cargo bench` runs the sizes `small`, `large` and `stormy`. Words after `--` pick sizes (also `tenfold`) and parts
//! (`commands`, `console`, `ingest`, `operations`, `http`).

#[path = "../it/cluster.rs"]
mod cluster;
mod commands;
mod console;
mod coverage;
mod http;
mod ingest;
mod measure;
mod operations;
mod routes;
mod services;
mod workload;

use std::path::Path;

use measure::Bench;
use workload::{LARGE, SMALL, STORMY, Size, TENFOLD, WINDOW_JUST_FULL};

type Part = (&'static str, fn(&Bench));
const PARTS: [Part; 5] = [
    ("commands", commands::run),
    ("console", console::run),
    ("ingest", ingest::run),
    ("operations", operations::run),
    ("http", http::run),
];

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let named = |name: &str| words.iter().any(|word| word == name);
    if let [first, size, warehouse] = words.as_slice()
        && first == measure::FILL
    {
        let size = [SMALL, STORMY, WINDOW_JUST_FULL, LARGE, TENFOLD].into_iter().find(|own| own.name == size).unwrap();
        return workload::fill(size, Path::new(warehouse));
    }
    let mut sizes: Vec<Size> = [SMALL, LARGE, STORMY, TENFOLD].into_iter().filter(|size| named(size.name)).collect();
    if sizes.is_empty() {
        sizes = vec![SMALL, LARGE, STORMY];
    }
    // A process for each size, since a child's peak memory starts from its parent's.
    if sizes.len() > 1 {
        let parts = || PARTS.iter().map(|(name, _)| name).filter(|name| named(name));
        for size in sizes {
            assert!(
                std::process::Command::new(std::env::current_exe().unwrap())
                    .arg(size.name)
                    .args(parts())
                    .status()
                    .unwrap()
                    .success()
            );
        }
        return;
    }
    let every_part = !PARTS.iter().any(|(name, _)| named(name));
    for size in sizes {
        println!("\n## {}: {} tests, {} runs of each in {} shards", size.name, size.tests, size.pipelines, size.shards);
        let bench = Bench::filled(size, size.name);
        for (name, part) in PARTS.iter().filter(|(name, _)| every_part || named(name)) {
            println!("\n| {name} | ms | CPU ms | MiB | |\n|---|--:|--:|--:|---|");
            part(&bench);
        }
        if every_part {
            coverage::require(coverage::commands());
        }
    }
}
