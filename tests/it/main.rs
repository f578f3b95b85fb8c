//! The one test binary: a file per topic.

// Helpers
pub mod cluster;
pub mod driver;
pub mod github_stand_in;
pub mod launch;
mod machine;
mod relay;
pub mod serving;
pub mod stand_in;
pub mod story;
pub mod terminal;

// Stories
mod budgets;
mod check;
mod ci_environment;
mod console;
mod console_duties;
mod console_pictures;
mod console_terminal;
mod crowds;
mod demo;
mod everywhere;
mod faults;
mod gate;
mod github;
mod hunt;
mod identity;
mod import;
mod ingest;
mod manual;
mod notifications;
mod operations;
mod postgres;
mod readers;
mod report;
mod run;
mod server;
mod signals;
mod store;
mod sweep;
mod tickets;
mod triage;
mod views;
mod volume;
