//! The options and the report of every command that commits.

use prodelta::Outcome;
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::global::OnBranch;
use crate::report::{Report, count};
use crate::{arguments, terminal};

/// Flatten it after a command's own options, which would else fall under its heading.
#[derive(clap::Args)]
#[command(next_help_heading = "Commit options")]
pub(crate) struct Commit {
    #[command(flatten)]
    pub(crate) on: OnBranch,

    /// Do nothing if application APP has committed N or a higher number before; may be repeated
    #[arg(long, value_name = "APP:N", value_parser = arguments::app_version)]
    pub(crate) txn: Vec<(String, i64)>,

    /// Store TEXT with the commit, for `history` to show
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) message: Option<String>,

    #[command(flatten)]
    pub(crate) report: Report,
}

/// Gives any builder of the library the `--txn` and `--message` of a [`Commit`].
macro_rules! recorded {
    ($commit:expr, $builder:expr) => {{
        let mut builder = $builder;
        for (app, version) in &$commit.txn {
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
    pub(crate) fn report(&self, outcome: &Outcome, tallies: &[Tally]) -> Exit {
        self.report.outcome(outcome, tallies)
    }
}

impl Report {
    /// Prints `outcome`: as JSON with all its metrics, or as a sentence with the `tallies`.
    pub(crate) fn outcome(&self, outcome: &Outcome, tallies: &[Tally]) -> Exit {
        let said = tallies.iter().filter_map(|(metric, noun, verb)| {
            let number = outcome.metrics.get(*metric).filter(|number| **number > 0)?;
            Some(format!("{} {verb}", count(*number, noun)))
        });
        self.outcome_as(outcome, &outcome_json(outcome), &said.collect::<Vec<_>>())
    }

    /// Prints `json`, or a sentence on `outcome` that lists what is `said`.
    pub(crate) fn outcome_as(&self, outcome: &Outcome, json: &Value, said: &[String]) -> Exit {
        let Outcome { version, committed, warnings, .. } = outcome;
        warnings.iter().for_each(|warning| terminal::warn(warning));
        let sentence = match (committed, said.join(", ")) {
            (false, _) => format!("Nothing to commit. The table stays at version {version}."),
            (true, said) if said.is_empty() => format!("Committed version {version}."),
            (true, said) => format!("Committed version {version}: {said}."),
        };
        // A caller that sees only a failure would commit the change again.
        if let Err(error) = self.print(json, std::slice::from_ref(&sentence)) {
            terminal::warn(&format!("cannot print the report: {error}. {sentence}"));
        }
        Exit::Done
    }
}

pub(crate) fn outcome_json(outcome: &Outcome) -> Value {
    let Outcome { version, committed, metrics, warnings, .. } = outcome;
    json!({"version": version, "committed": committed, "metrics": metrics, "warnings": warnings})
}
