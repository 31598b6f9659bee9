//! The options and the report of every command that commits.

use prodelta::Outcome;
use serde_json::json;

use crate::exit::Exit;
use crate::report::{Report, count};
use crate::{arguments, terminal};

/// Flatten it after a command's own options, which would else fall under its heading.
#[derive(clap::Args)]
#[command(next_help_heading = "Commit options")]
pub(crate) struct Commit {
    /// Do nothing if application APP has committed N or a higher number before
    #[arg(long, value_name = "APP:N", value_parser = arguments::app_version)]
    pub(crate) txn: Option<(String, i64)>,

    /// Store TEXT with the commit, for `history` to show
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) message: Option<String>,

    #[command(flatten)]
    report: Report,
}

/// Gives any builder of the library the `--txn` and `--message` of a [`Commit`].
macro_rules! recorded {
    ($commit:expr, $builder:expr) => {{
        let mut builder = $builder;
        if let Some((app, version)) = &$commit.txn {
            builder = builder.txn(app, *version);
        }
        if let Some(message) = &$commit.message {
            builder = builder.message(message);
        }
        builder
    }};
}
pub(crate) use recorded;

/// A metric to tell people, such as `("numDeletedRows", "row", "deleted")`.
pub(crate) type Tally = (&'static str, &'static str, &'static str);

impl Commit {
    /// Prints `outcome`: as JSON with all its metrics, or as a sentence with the `tallies`.
    pub(crate) fn report(&self, outcome: &Outcome, tallies: &[Tally]) -> Exit {
        let Outcome { version, committed, metrics, warnings, .. } = outcome;
        warnings.iter().for_each(|warning| terminal::warn(warning));
        let json = json!({
            "version": version,
            "committed": committed,
            "metrics": metrics,
            "warnings": warnings,
        });
        let said = tallies.iter().filter_map(|(metric, noun, verb)| {
            let number = metrics.get(*metric).filter(|number| **number > 0)?;
            Some(format!("{} {verb}", count(*number, noun)))
        });
        let sentence = match (committed, said.collect::<Vec<_>>().join(", ")) {
            (false, _) => format!("Nothing to commit. The table stays at version {version}."),
            (true, said) if said.is_empty() => format!("Committed version {version}."),
            (true, said) => format!("Committed version {version}: {said}."),
        };
        // A caller that sees only a failure would commit the change again.
        if let Err(error) = self.report.print(&json, std::slice::from_ref(&sentence)) {
            terminal::warn(&format!("cannot print the report: {error}. {sentence}"));
        }
        Exit::Done
    }
}
