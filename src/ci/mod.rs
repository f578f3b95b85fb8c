//! What happens inside a CI job, or on a developer's machine in its place.

pub mod environment;
pub mod git;
pub mod github;
pub mod hunt;
pub mod job;
mod last_seen;
pub mod launch;
pub mod link;
mod pending;
mod process;
pub mod render;
pub mod reports;
pub mod retry;
pub mod session;
pub mod spool;
pub mod test_files;
pub mod watch;
