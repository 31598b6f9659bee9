//! `--rejects`: the rows that a write sets aside.

mod file;
mod row;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prodelta::{Error, Outcome, Rejected, Result, TableOptions};
use prodelta_input::Rejects;

use self::file::RejectsFile;
use crate::commit::Commit;
use crate::report::count;

/// The metric that counts the rows which were set aside.
pub(crate) const METRIC: &str = "numRejectedRows";

#[derive(clap::Args)]
pub(crate) struct RejectsOption {
    /// Write each row that cannot be parsed or breaks a rule to FILE, as JSON Lines, and go on
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
}

/// The rejects of one run. Without the option, it changes nothing.
pub(crate) struct SetAside(Option<Arc<RejectsFile>>);

impl RejectsOption {
    pub(crate) fn open(&self, inputs: &[PathBuf]) -> Result<SetAside> {
        let Some(path) = &self.rejects else { return Ok(SetAside(None)) };
        if path == Path::new("-") {
            return Err(Error::invalid(
                "--rejects takes a file, as the report has standard output",
            ));
        }
        let real_path = |path: &Path| {
            let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
            fs::canonicalize(path).ok().filter(|path| path.is_file())
        };
        let existing = real_path(path);
        if existing.is_some() && inputs.iter().any(|input| real_path(input) == existing) {
            let message = format!("`{}` is an input, and would be overwritten", path.display());
            return Err(Error::invalid(message).with_hint("Give --rejects another file."));
        }
        Ok(SetAside(Some(Arc::new(RejectsFile::create(path)?))))
    }
}

impl SetAside {
    /// Options with which a table commits only once the file is on disk.
    pub(crate) fn table_options(&self) -> TableOptions {
        match self.0.clone() {
            Some(file) => TableOptions::new().before_commit(move || file.publish()),
            None => TableOptions::new(),
        }
    }

    /// Where the parser puts the rows that it drops.
    pub(crate) fn for_input(&self) -> Option<Rejects> {
        self.0.as_ref().map(|file| file.rows.clone())
    }

    /// The function to which the library gives the rows that it refuses.
    pub(crate) fn for_library(&self) -> Option<impl Fn(Rejected) -> Result<()> + use<>> {
        let rows = self.for_input()?;
        Some(move |rejected: Rejected| {
            rows.refuse(rejected.position, rejected.error.message(), row::to_json(&rejected.row)?)
        })
    }

    /// Keeps the file if the operation took its input, and else leaves what was there before.
    pub(crate) fn conclude(self, result: Result<Outcome>, commit: &Commit) -> Result<Outcome> {
        let Some(file) = self.0 else { return result };
        let is_replay = |outcome: &Outcome| commit.options.is_replay(outcome);
        // An operation that changes nothing has not got as far as a commit.
        let published = result.and_then(|outcome| match outcome.committed || is_replay(&outcome) {
            true => Ok(outcome),
            false => file.publish().map(|()| outcome),
        });
        match published {
            Ok(mut outcome) if !is_replay(&outcome) => {
                file.discard_earlier();
                let rows = file.rows.count();
                outcome.metrics.insert(METRIC.to_owned(), rows);
                outcome.warnings.extend((rows > 0).then(|| {
                    format!("{} set aside in `{}`.", count(rows, "row"), file.path.display())
                }));
                Ok(outcome)
            }
            Err(error) if error.is_in_doubt() => {
                file.keep_both();
                Err(error)
            }
            unchanged => {
                file.restore_earlier();
                unchanged
            }
        }
    }
}
