//! The options of every command, and opening a table with them.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use prodelta::{Error, Lake, Ref, Result, RowStream, Runtime, Snapshot, Table, TableOptions};
use prodelta_input::{Input, Remark, Target};

use crate::{arguments, progress, terminal};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// Threads that decode and encode [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    /// Stay within this much memory, plus 128 MiB, by spilling to disk
    #[arg(long, global = true, value_name = "SIZE", value_parser = arguments::size, default_value = "1GiB")]
    pub(crate) memory_limit: usize,

    /// Print only results, warnings and errors
    #[arg(long, short, global = true)]
    pub(crate) quiet: bool,

    /// A setting of the object store, such as aws_region=eu-west-1
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = arguments::SecretSetting)]
    storage_option: Vec<(String, String)>,

    /// Let the log point to files below PREFIX, outside the table's own bucket or file system
    #[arg(long, global = true, value_name = "PREFIX")]
    allow_path: Vec<String>,

    #[arg(skip)]
    runtime: OnceLock<Runtime>,
}

impl Global {
    /// The limits of the whole process. Every table of the command shares them.
    pub(crate) fn runtime(&self) -> &Runtime {
        self.runtime.get_or_init(|| {
            let runtime = Runtime::new().with_memory_limit(self.memory_limit);
            self.threads.map_or(runtime.clone(), |threads| runtime.with_threads(threads.into()))
        })
    }

    /// The table at `location`, which need not exist.
    pub(crate) fn table(&self, location: &str) -> Result<Table> {
        self.table_with(location, TableOptions::new())
    }

    /// Like [`Self::table`], with more settings of the store, which beat the global ones.
    pub(crate) fn table_on(&self, location: &str, settings: &[(String, String)]) -> Result<Table> {
        let storage_option = [&self.storage_option[..], settings].concat();
        Self { storage_option, runtime: self.runtime().clone().into(), ..self.clone() }
            .table(location)
    }

    pub(crate) fn table_with(&self, location: &str, options: TableOptions) -> Result<Table> {
        check_is_no_file(location)?;
        Table::with_options(location, self.added_to(options))
    }

    /// The lake at `location`, which need not exist.
    pub(crate) fn lake(&self, location: &str) -> Result<Lake> {
        self.lake_with(location, TableOptions::new())
    }

    pub(crate) fn lake_with(&self, location: &str, options: TableOptions) -> Result<Lake> {
        if Path::new(location).is_file() {
            return Err(Error::invalid(format!("`{location}` is a file, but a lake is a folder")));
        }
        Lake::with_options(location, self.added_to(options))
    }

    fn added_to(&self, options: TableOptions) -> TableOptions {
        let mut options = options.runtime(self.runtime());
        for (key, value) in &self.storage_option {
            options = options.storage_option(key, value);
        }
        self.allow_path.iter().fold(options, TableOptions::allow_path)
    }

    /// The rows of `files`, which may be folders and patterns. The user is told how they were read.
    pub(crate) async fn read(
        &self,
        input: &Input,
        files: &[PathBuf],
        target: Target,
    ) -> Result<RowStream> {
        input.read(&input.files(files)?, target, self.runtime(), self.narrator(files)).await
    }

    /// Gives `consume` the rows of `files`, perhaps more than once: see [`Input::feed`].
    pub(crate) async fn feed<T>(
        &self,
        input: &Input,
        files: &[PathBuf],
        target: Target,
        consume: impl AsyncFn(RowStream) -> Result<T>,
    ) -> Result<T> {
        input.feed(files, target, self.runtime(), self.narrator(files), consume).await
    }

    /// The function that tells the user how `files` are read.
    fn narrator(&self, files: &[PathBuf]) -> impl Fn(Remark) + Send {
        if io::stdin().is_terminal() && files.iter().any(|file| file == Path::new("-")) {
            // The line would wipe what is being typed.
            progress::end();
        }
        |remark| self.tell(remark)
    }

    /// Tells the user how an input file was read.
    pub(crate) fn tell(&self, remark: Remark) {
        match remark {
            Remark::Note(note) => self.note(&note),
            Remark::Warning(warning) => terminal::warn(&warning),
        }
    }

    /// Tells the user what happened, on standard error, unless asked to be quiet.
    pub(crate) fn note(&self, line: &str) {
        if !self.quiet {
            terminal::say(line);
        }
    }
}

// The log that a command works on.
#[derive(clap::Args)]
pub(crate) struct OnBranch {
    /// Work on this branch [default: main]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl OnBranch {
    pub(crate) fn name(&self) -> Option<&str> {
        self.branch.as_deref()
    }

    pub(crate) fn lake(&self, global: &Global, location: &str) -> Result<Lake> {
        self.branch.iter().try_fold(global.lake(location)?, |lake, name| lake.branch(name))
    }

    pub(crate) fn table(&self, global: &Global, location: &str) -> Result<Table> {
        self.table_with(global, location, TableOptions::new())
    }

    pub(crate) fn table_with(
        &self,
        global: &Global,
        location: &str,
        options: TableOptions,
    ) -> Result<Table> {
        let table = global.table_with(location, options)?;
        self.branch.iter().try_fold(table, |table, name| table.branch(name))
    }
}

// One state of a table.
#[derive(clap::Args)]
pub(crate) struct State {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    #[command(flatten)]
    on: OnBranch,

    /// A version (7), a time (2026-03-01), a branch or tag, BRANCH@7 or main~1 [default: the latest version]
    #[arg(long, value_name = "REF")]
    at: Option<String>,
}

impl State {
    pub(crate) fn table_and_state(&self, global: &Global) -> Result<(Table, Ref)> {
        Ok((self.on.table(global, &self.table)?, or_latest(self.at.as_deref())?))
    }

    pub(crate) async fn snapshot(&self, global: &Global) -> Result<Snapshot> {
        let (table, state) = self.table_and_state(global)?;
        table.at(state).await
    }
}

/// The state that an optional REF names.
pub(crate) fn or_latest(reference: Option<&str>) -> Result<Ref> {
    reference.map_or(Ok(Ref::latest()), str::parse)
}

/// Catches a table and an input file that are given the wrong way round.
pub(crate) fn check_is_no_file(table: &str) -> Result<()> {
    if Path::new(table).is_file() {
        return Err(Error::invalid(format!("`{table}` is a file, but a table is a folder"))
            .with_hint("The table comes first: `prodelta COMMAND TABLE ...`."));
    }
    Ok(())
}
