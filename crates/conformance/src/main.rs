//! The `prodelta-conformance` command line.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use prodelta::{Error, Result};
use prodelta_conformance::case::Case;
use prodelta_conformance::generate::{Recipe, generate, recipes};
use prodelta_conformance::model::Feature;
use prodelta_conformance::process::External;
use prodelta_conformance::reader::{Prodelta, Reader};
use prodelta_conformance::report::{Checked, Report, Verdict};
use prodelta_conformance::trial::{Performed, Trial};
use prodelta_conformance::writer::Writer;
use serde::Serialize;
use tokio::runtime::Runtime;

/// Writes and runs test cases for any reader or writer of Delta Lake tables.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
enum Command {
    /// Write tables, with the rows that each version and some feeds must have
    Generate {
        /// The folder to put the cases in
        dir: PathBuf,
        #[command(flatten)]
        cases: Selection,
    },
    /// Hold a reader against cases. The status is 1 if it refused one, got one wrong or answered none
    Run {
        /// A case, or a folder with cases at any depth
        dir: PathBuf,
        /// Print every result as JSON, and not a table
        #[arg(long)]
        json: bool,
        /// How long the reader may take over one question, its start included
        #[arg(long, value_name = "SECONDS", default_value_t = 300)]
        timeout: u32,
        /// The reader's program and its arguments [default: prodelta itself]
        #[arg(last = true)]
        reader: Vec<String>,
    },
    /// Hand a writer operations, and judge its tables. The status is 1 if it refused one, got one wrong or did none
    Write {
        /// The folder in which the writer makes its tables
        dir: PathBuf,
        #[command(flatten)]
        cases: Selection,
        /// Print every result as JSON, and not a table
        #[arg(long)]
        json: bool,
        /// How long the writer may take over one operation, its start included
        #[arg(long, value_name = "SECONDS", default_value_t = 300)]
        timeout: u32,
        /// The writer's program and its arguments [default: prodelta itself]
        #[arg(last = true)]
        writer: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// The same seed gives the same rows and operations
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write a case for each of these [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    features: Vec<Feature>,
    /// Write this many more cases, each with several of the features
    #[arg(long, value_name = "N", default_value_t = 4)]
    mixtures: usize,
}

impl Selection {
    fn recipes(mut self) -> Vec<Recipe> {
        self.features.sort_unstable();
        self.features.dedup();
        let features = if self.features.is_empty() { Feature::all() } else { &self.features };
        recipes(self.seed, features, self.mixtures)
    }
}

fn main() -> ExitCode {
    execute(Command::parse()).unwrap_or_else(|error| {
        say(&format!("Error: {error}"));
        ExitCode::from(2)
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Generate { dir, cases } => {
            let count = Runtime::new()?.block_on(generate(&dir, cases.recipes()))?;
            say(&format!("Cases written to {}: {count}.", dir.display()));
            Ok(ExitCode::SUCCESS)
        }
        Command::Run { dir, json, timeout, reader } => match external(&reader, timeout) {
            None => run(&dir, &mut Prodelta(Runtime::new()?), json),
            Some(mut reader) => run(&dir, &mut reader, json),
        },
        Command::Write { dir, cases, json, timeout, writer } => match external(&writer, timeout) {
            None => write(&dir, cases, &mut Prodelta(Runtime::new()?), json),
            Some(mut writer) => write(&dir, cases, &mut writer, json),
        },
    }
}

fn external(command: &[String], timeout_seconds: u32) -> Option<External> {
    let (program, arguments) = command.split_first()?;
    Some(External::new(program, arguments, Duration::from_secs(timeout_seconds.into())))
}

fn run(folder: &Path, reader: &mut dyn Reader, as_json: bool) -> Result<ExitCode> {
    let report = Report::of(reader, &Case::find_all(folder)?)?;
    if report.results.is_empty() {
        return Err(Error::not_found(format!("there is no case in {}", folder.display())));
    }
    let mut failures = Vec::from_iter(report.failures());
    failures.dedup_by_key(|failure| &failure.case);
    for Checked { case, expectation, verdict, detail, .. } in &failures {
        say(&format!("{case}/{expectation}: {verdict}: {}", first_line(detail)));
    }
    conclude(&report, report.results.iter().map(|result| result.verdict).collect(), as_json)
}

fn write(
    folder: &Path,
    cases: Selection,
    writer: &mut dyn Writer,
    as_json: bool,
) -> Result<ExitCode> {
    let trial = Trial::of(writer, folder, cases.recipes())?;
    for Performed { case, step, operation, verdict, detail, .. } in trial.failures() {
        let request = serde_json::json!(operation);
        let kind = request["kind"].as_str().unwrap_or_default();
        say(&format!("{case}, step {step} ({kind}): {verdict}: {}", first_line(detail)));
    }
    conclude(&trial, trial.results.iter().map(|result| result.verdict).collect(), as_json)
}

fn conclude(
    report: &(impl Serialize + Display),
    verdicts: Vec<Verdict>,
    as_json: bool,
) -> Result<ExitCode> {
    match as_json {
        true => writeln!(io::stdout(), "{:#}", serde_json::json!(report))?,
        false => write!(io::stdout(), "{report}")?,
    }
    let has_passed = verdicts.contains(&Verdict::Right) && !verdicts.iter().any(|v| v.is_failure());
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn first_line(detail: &Option<String>) -> &str {
    detail.iter().flat_map(|detail| detail.lines()).next().unwrap_or_default()
}

/// Writes to standard error, without the control characters that an engine's text may have.
fn say(line: &str) {
    let _nowhere_to_complain =
        writeln!(io::stderr(), "{}", line.replace(char::is_control, "\u{fffd}"));
}
