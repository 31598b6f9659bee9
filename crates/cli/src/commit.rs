//! The options and the report of every command that commits.

use prodelta::{Outcome, Result, TableOptions, Version};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::global::OnBranch;
use crate::report::{Report, count};
use crate::{arguments, rejects, terminal};

// Flatten it after a command's own options, which would else fall under its heading.
#[derive(clap::Args)]
#[command(next_help_heading = "Commit options")]
pub(crate) struct Commit {
    #[command(flatten)]
    pub(crate) on: OnBranch,

    #[command(flatten)]
    pub(crate) options: CommitOptions,

    #[command(flatten)]
    pub(crate) report: Report,
}

// What a commit records, and when it may land.
#[derive(clap::Args)]
#[command(next_help_heading = "Commit options")]
pub(crate) struct CommitOptions {
    /// Do nothing if application APP has committed N or a higher number before; may be repeated
    #[arg(long, value_name = "APP:N", value_parser = arguments::app_version)]
    pub(crate) txn: Vec<(String, i64)>,

    /// Exit with 3 unless the table is at version N
    #[arg(long, value_name = "N")]
    pub(crate) if_version: Option<Version>,

    /// Exit with 3 unless APP last committed N, or with APP:none, nothing yet; may be repeated
    #[arg(long, value_name = "APP:N", value_parser = arguments::expected_app_version)]
    pub(crate) if_txn: Vec<(String, Option<i64>)>,

    /// After a conflict with another writer, start over at most N times [default: 32]
    #[arg(long, value_name = "N")]
    pub(crate) retries: Option<u32>,

    /// Store TEXT with the commit, for `history` to show
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) message: Option<String>,

    #[command(flatten)]
    pub(crate) author: Author,

    /// Store a key of your own with the commit, for `history` to show; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = arguments::key_value)]
    pub(crate) metadata: Vec<(String, String)>,
}

#[derive(clap::Args)]
pub(crate) struct Author {
    /// Record NAME as the user who commits [default: the system's user]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) user: Option<String>,
}

impl Author {
    /// Options with which every commit to a table records the user.
    pub(crate) fn table_options(&self) -> TableOptions {
        self.user.iter().fold(TableOptions::new(), TableOptions::user)
    }
}

/// Gives any builder of the library the [`CommitOptions`] in the field `options` of `$commit`.
macro_rules! recorded {
    ($commit:expr, $builder:expr) => {{
        let (mut builder, options) = ($builder, &$commit.options);
        for (app, version) in &options.txn {
            builder = builder.txn(app, *version);
        }
        if let Some(version) = options.if_version {
            builder = builder.if_version(version);
        }
        for (app, version) in &options.if_txn {
            builder = builder.if_txn(app, *version);
        }
        if let Some(retries) = options.retries {
            builder = builder.retries(retries);
        }
        if let Some(user) = &options.author.user {
            builder = builder.user(user);
        }
        for (key, value) in &options.metadata {
            builder = builder.metadata(key, value);
        }
        if let Some(message) = &options.message {
            builder = builder.message(message);
        }
        builder
    }};
}
pub(crate) use recorded;

/// A metric to tell people, such as `("numDeletedRows", "row", "deleted")`.
pub(crate) type Tally = (&'static str, &'static str, &'static str);

// The option of a command that can count its rows without changing them.
#[derive(clap::Args)]
pub(crate) struct DryRun {
    /// Count the rows that would change, and commit nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

impl DryRun {
    /// `builder`, after `enable` if this is a dry run.
    pub(crate) fn apply<T>(&self, builder: T, enable: fn(T) -> T) -> T {
        if self.dry_run { enable(builder) } else { builder }
    }

    /// Like [`Commit::report`], but a dry run says what would be done.
    pub(crate) fn report(
        &self,
        commit: &Commit,
        outcome: &Outcome,
        tallies: &[Tally],
        idle: &str,
    ) -> Result<Exit> {
        if !self.dry_run {
            return Ok(commit.report(outcome, tallies, idle));
        }
        outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
        let said = Some(said(outcome, tallies, "would be ").join(", ")).filter(|it| !it.is_empty());
        let said = said.unwrap_or_else(|| commit.options.why_idle(outcome, idle).to_owned());
        let mut json = outcome_json(outcome);
        json["dry_run"] = true.into();
        commit.report.print(&json, &[format!("Dry run: {said}. Nothing was committed.")])?;
        Ok(Exit::Done)
    }
}

impl Commit {
    /// Prints `outcome`. `idle` says why the command may find nothing to do.
    pub(crate) fn report(&self, outcome: &Outcome, tallies: &[Tally], idle: &str) -> Exit {
        self.report.outcome(outcome, tallies, self.options.why_idle(outcome, idle))
    }
}

impl CommitOptions {
    /// Why nothing was committed: for the command's own reason `idle`, unless it was a replay.
    pub(crate) fn why_idle<'a>(&self, outcome: &Outcome, idle: &'a str) -> &'a str {
        if self.is_replay(outcome) { "this --txn has been committed before" } else { idle }
    }

    /// Whether the operation was skipped for its `--txn`. It then counts nothing, unlike a dry run.
    pub(crate) fn is_replay(&self, outcome: &Outcome) -> bool {
        !self.txn.is_empty() && !outcome.committed && outcome.metrics.is_empty()
    }
}

/// The `tallies` that are not zero, such as "2 rows deleted".
pub(crate) fn said(outcome: &Outcome, tallies: &[Tally], mood: &str) -> Vec<String> {
    let said = tallies.iter().filter_map(|(metric, noun, verb)| {
        let number = outcome.metrics.get(*metric).filter(|number| **number > 0)?;
        Some(format!("{} {mood}{verb}", count(*number, noun)))
    });
    said.collect()
}

impl Report {
    /// Prints `outcome`: as JSON with all its metrics, or as a sentence with the `tallies`.
    pub(crate) fn outcome(&self, outcome: &Outcome, tallies: &[Tally], idle: &str) -> Exit {
        self.outcome_as(outcome, &outcome_json(outcome), &said(outcome, tallies, ""), idle)
    }

    /// Prints `json`, or the [`sentence`] on `outcome`.
    pub(crate) fn outcome_as(
        &self,
        outcome: &Outcome,
        json: &Value,
        said: &[String],
        idle: &str,
    ) -> Exit {
        outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
        self.announce(json, &[sentence(outcome, said, idle)])
    }

    /// Prints the report on what has been committed.
    pub(crate) fn announce(&self, json: &Value, lines: &[String]) -> Exit {
        // A caller that sees only a failure would commit the change again.
        if let Err(error) = self.print(json, lines) {
            terminal::warn(&format!("cannot print the report: {error}. {}", lines.join(" ")));
        }
        Exit::Done
    }
}

/// A sentence on `outcome` that lists what is `said` or says why it is `idle`.
pub(crate) fn sentence(outcome: &Outcome, said: &[String], idle: &str) -> String {
    let has_rejects = outcome.metrics.get(rejects::METRIC).is_some_and(|rows| *rows > 0);
    match (outcome.version, outcome.committed, said.join(", ")) {
        (version, false, said) => {
            let why = if has_rejects { &said } else { idle };
            format!("Nothing to commit: {why}. The table stays at version {version}.")
        }
        (version, true, said) if said.is_empty() => format!("Committed version {version}."),
        (version, true, said) => format!("Committed version {version}: {said}."),
    }
}

pub(crate) fn outcome_json(outcome: &Outcome) -> Value {
    let Outcome { version, committed, metrics, warnings, .. } = outcome;
    json!({"version": version, "committed": committed, "metrics": metrics, "warnings": warnings})
}
