//! `prodelta lake`

mod diff;
mod history;
mod merge;
mod refs;

use futures::stream;
use prodelta::terminal::Align;
use prodelta::{LakeCommitStatus, LakeOutcome, LakeSnapshot, Result, Snapshot};
use serde_json::{Value, json};

use crate::commit::{Author, Commit, recorded};
use crate::exit::Exit;
use crate::global::{Global, OnBranch, or_latest};
use crate::report::{Listed, Report, count};
use crate::terminal;

#[derive(clap::Subcommand)]
pub(crate) enum Lake {
    /// Make a folder a lake; the tables in it are not changed
    Create {
        /// A path or a URL
        lake: String,

        #[command(flatten)]
        author: Author,

        #[command(flatten)]
        report: Report,
    },
    /// List the tables of one state, with their versions
    Tables {
        /// A path or a URL
        lake: String,

        /// A branch, a tag, a lake commit (7), a time or main~1 [default: the latest state]
        #[arg(long, value_name = "REF")]
        at: Option<String>,

        #[command(flatten)]
        on: OnBranch,

        #[command(flatten)]
        report: Report,
    },
    /// List the lake's commits, newest first
    History(history::History),
    /// Create, list or delete branches of all tables
    #[command(subcommand)]
    Branch(refs::Branch),
    /// Create, list or delete tags of all tables
    #[command(subcommand)]
    Tag(refs::Tag),
    /// List the tables that were added, modified or dropped between two states
    Diff(diff::Diff),
    /// Bring a branch's changes into every table at once, or into none
    Merge(merge::Merge),
    /// Remove a table or a view from the lake or a branch; its folder keeps its history
    Drop {
        /// A path or a URL
        lake: String,

        /// The table's name in the lake
        table: String,

        #[command(flatten)]
        commit: Commit,
    },
    /// Finish a lake commit whose writer was killed, as the lake's next writer would
    Recover {
        /// A path or a URL
        lake: String,

        /// Let a table keep its part of an aborted commit, if that cannot be undone
        #[arg(long)]
        force: bool,

        #[command(flatten)]
        report: Report,
    },
}

impl Lake {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Create { lake, author, report } => {
                let outcome = global.lake_with(&lake, author.table_options())?.create().await?;
                outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
                let line =
                    format!("Created a lake of {}.", count(outcome.tables.len() as u64, "table"));
                Ok(report.announce(&outcome_json(&outcome), &[line]))
            }
            Self::Tables { lake, at, on, report } => {
                let state = on.lake(global, &lake)?.at(or_latest(at.as_deref())?).await?;
                note_unfinished(&state, global);
                report.print_list(stream::iter(state.tables().map(Ok))).await.map(|()| Exit::Done)
            }
            Self::History(command) => command.run(global).await,
            Self::Branch(command) => command.run(global).await,
            Self::Tag(command) => command.run(global).await,
            Self::Diff(command) => command.run(global).await,
            Self::Merge(command) => command.run(global).await,
            Self::Drop { lake, table, commit } => {
                let lake = commit.on.lake(global, &lake)?;
                let outcome = recorded!(commit, lake.drop_table(&table)?).await?;
                let (json, said) =
                    (crate::commit::outcome_json(&outcome), [format!("table `{table}` dropped")]);
                Ok(commit.report.outcome_as(
                    &outcome,
                    &json,
                    &said,
                    "this --txn has been committed before",
                ))
            }
            Self::Recover { lake, force, report } => {
                let recover = global.lake(&lake)?.recover();
                let finished = if force { recover.force() } else { recover }.await?;
                let line = match &finished {
                    None => "No lake commit is unfinished.".to_owned(),
                    Some(it) if it.status == LakeCommitStatus::Committed => {
                        format!("Finished lake commit {}.", it.commit)
                    }
                    Some(it) => format!(
                        "Undid lake commit {}: {}.",
                        it.commit,
                        it.reason.as_deref().unwrap_or_default()
                    ),
                };
                Ok(report
                    .announce(&json!({"recovered": finished.as_ref().map(Listed::json)}), &[line]))
            }
        }
    }
}

fn note_unfinished(state: &LakeSnapshot, global: &Global) {
    if let Some(number) = state.unfinished().filter(|_| state.branch().is_some()) {
        global.note(&format!(
            "Lake commit {number} is unfinished, and is left out. If it was abandoned, run `prodelta lake recover`."
        ));
    }
}

fn outcome_json(LakeOutcome { commit, committed, tables, warnings, .. }: &LakeOutcome) -> Value {
    json!({"commit": commit, "committed": committed, "versions": tables, "warnings": warnings})
}

impl Listed for (&str, &Snapshot) {
    const COLUMNS: &'static [(&'static str, Align)] =
        &[("table", Align::Whole), ("version", Align::Number)];

    fn cells(&self) -> Vec<String> {
        vec![self.0.to_owned(), self.1.version().to_string()]
    }

    fn json(&self) -> Value {
        json!({"table": self.0, "version": self.1.version(), "table_id": self.1.table_id()})
    }
}
