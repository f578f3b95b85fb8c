//! `flakedesk completions` and `flakedesk man`

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, CommandFactory};

use super::{Cli, Context, output};
use crate::domain::Result;
use crate::home::file_error;

/// Print completions for a shell
#[derive(Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, _: &Context) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "flakedesk", &mut script);
        output::stream(|out| out.write_all(&script))
    }
}

/// Print the man page
#[derive(Args)]
pub struct Man {
    /// Write a page for every command into this folder instead
    #[arg(long, value_name = "FOLDER")]
    into: Option<PathBuf>,
}

impl Man {
    pub fn run(self, _: &Context) -> Result<()> {
        let Some(folder) = self.into else {
            return output::stream(|out| clap_mangen::Man::new(Cli::command()).render(out));
        };
        let written = std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
        written.map_err(|error| file_error(&folder, &error))
    }
}
