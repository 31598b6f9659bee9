//! `prodelta completions`

use std::io::{self, Write};

use clap::CommandFactory;
use prodelta::Result;

use crate::Cli;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Result<Exit> {
        // The generator panics if a write fails, so it never sees the pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "prodelta", &mut script);
        io::stdout().write_all(&script)?;
        Ok(Exit::Done)
    }
}
