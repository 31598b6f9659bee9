//! The `prodelta-conformance` command line.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use prodelta::{Error, Result};
use prodelta_conformance::case::Case;
use prodelta_conformance::generate::generate;
use prodelta_conformance::model::Feature;
use prodelta_conformance::reader::{External, Prodelta, Reader};
use prodelta_conformance::report::{Checked, Report, Verdict};
use tokio::runtime::Runtime;

/// Writes and runs test cases for any reader of Delta Lake tables.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
enum Command {
    /// Write tables, with the rows that each version and some feeds must have
    Generate {
        /// The folder to put the cases in
        dir: PathBuf,
        /// The same seed gives the same rows and operations
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
        /// Write a case for each of these [default: all]
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        features: Vec<Feature>,
        /// Write this many more cases, each with several of the features
        #[arg(long, value_name = "N", default_value_t = 4)]
        mixtures: usize,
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
}

fn main() -> ExitCode {
    execute(Command::parse()).unwrap_or_else(|error| {
        say(&format!("Error: {error}"));
        ExitCode::from(2)
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Generate { dir, seed, mut features, mixtures } => {
            features.sort_unstable();
            features.dedup();
            let features = if features.is_empty() { Feature::all() } else { &features };
            let count = Runtime::new()?.block_on(generate(&dir, seed, features, mixtures))?;
            say(&format!("Cases written to {}: {count}.", dir.display()));
            Ok(ExitCode::SUCCESS)
        }
        Command::Run { dir, json, timeout, reader } => match reader.split_first() {
            None => run(&dir, &mut Prodelta(Runtime::new()?), json),
            Some((program, arguments)) => {
                let patience = Duration::from_secs(timeout.into());
                run(&dir, &mut External::new(program, arguments, patience), json)
            }
        },
    }
}

fn run(folder: &Path, reader: &mut dyn Reader, as_json: bool) -> Result<ExitCode> {
    let report = Report::of(reader, &Case::find_all(folder)?)?;
    if report.results.is_empty() {
        return Err(Error::not_found(format!("there is no case in {}", folder.display())));
    }
    let mut failures = Vec::from_iter(report.failures());
    failures.dedup_by_key(|failure| &failure.case);
    for Checked { case, expectation, verdict, detail, .. } in &failures {
        let detail = detail.iter().flat_map(|detail| detail.lines()).next().unwrap_or_default();
        say(&format!("{case}/{expectation}: {verdict}: {detail}"));
    }
    match as_json {
        true => writeln!(io::stdout(), "{:#}", serde_json::json!(report))?,
        false => write!(io::stdout(), "{report}")?,
    }
    let is_any_right = report.results.iter().any(|result| result.verdict == Verdict::Right);
    Ok(if failures.is_empty() && is_any_right { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Writes to standard error, without the control characters that a reader's text may have.
fn say(line: &str) {
    let _nowhere_to_complain =
        writeln!(io::stderr(), "{}", line.replace(char::is_control, "\u{fffd}"));
}
