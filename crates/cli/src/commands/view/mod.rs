//! `prodelta view`

mod refresh;
mod status;

use prodelta::Result;
use serde_json::json;

use self::refresh::Refresh;
use self::status::Status;
use crate::arguments;
use crate::commit::{CommitOptions, Tally, recorded};
use crate::exit::Exit;
use crate::global::{Global, OnBranch};
use crate::report::{Report, count};

const TALLIES: &[Tally] = &[
    ("numOutputRows", "row", "written"),
    ("numRecomputedRows", "row", "recomputed"),
    ("numTargetRowsInserted", "row", "inserted"),
    ("numTargetRowsDeleted", "row", "deleted"),
];

#[derive(clap::Subcommand)]
pub(crate) enum View {
    /// Create a table with the rows of a query
    Create(Create),
    /// Bring views up to date, and first the views that they read
    Refresh(Refresh),
    /// Show which views lag behind their sources
    Status(Status),
    /// Compare the view with a recomputation, and check its state
    Verify(Inspect),
    /// Draw the view's operators, and what each keeps
    Explain(Inspect),
}

#[derive(clap::Args)]
pub(crate) struct Create {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    view: String,

    /// The query
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    sql: String,

    /// The table that the query calls NAME; may be repeated
    #[arg(long, value_name = "NAME=TABLE", value_parser = arguments::key_value)]
    source: Vec<(String, String)>,

    /// A property of the view's table; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = arguments::key_value)]
    property: Vec<(String, String)>,

    /// Give an existing view this query; it keeps the sources that are not given
    #[arg(long)]
    replace: bool,

    /// Read other views as they are, without refreshing them first
    #[arg(long)]
    alone: bool,

    #[command(flatten)]
    on: OnBranch,

    #[command(flatten)]
    options: CommitOptions,

    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args)]
pub(crate) struct Inspect {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    view: String,

    #[command(flatten)]
    on: OnBranch,

    #[command(flatten)]
    report: Report,
}

impl View {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Create(command) => command.run(global).await,
            Self::Refresh(command) => command.run(global).await,
            Self::Status(command) => command.run(global).await,
            Self::Verify(command) => command.verify(global).await,
            Self::Explain(command) => command.explain(global).await,
        }
    }
}

impl Create {
    async fn run(self, global: &Global) -> Result<Exit> {
        let mut create = self.on.table(global, &self.view)?.create_view(self.sql);
        for (name, location) in self.source {
            create = create.source(name, &global.table(&location)?);
        }
        for (key, value) in self.property {
            create = create.property(key, value);
        }
        let create = if self.replace { create.replace() } else { create };
        let create = if self.alone { create.alone() } else { create };
        Ok(self.report.outcome(
            &recorded!(self, create).await?,
            TALLIES,
            "this --txn has been committed before",
        ))
    }
}

impl Inspect {
    async fn verify(self, global: &Global) -> Result<Exit> {
        let found = self.on.table(global, &self.view)?.verify_view().await?;
        let mut lines = vec![match (found.missing_rows, found.extra_rows) {
            (0, 0) => "The view has its query's rows.".to_owned(),
            (missing, extra) => {
                format!(
                    "The view lacks {} and has {} too many.",
                    count(missing, "row"),
                    count(extra, "row")
                )
            }
        }];
        lines.extend(found.examples.iter().map(|example| format!("  {example}")));
        lines.extend(found.damage.iter().map(|damage| format!("Problem: {damage}")));
        lines.extend(
            found.newer_sources.iter().map(|name| format!("Source `{name}` has changed since.")),
        );
        lines.extend(
            (!found.is_sound()).then(|| "To rebuild it, refresh it with --full.".to_owned()),
        );
        let json = json!({
            "sound": found.is_sound(),
            "missing_rows": found.missing_rows,
            "extra_rows": found.extra_rows,
            "examples": found.examples,
            "damage": found.damage.as_ref().map(ToString::to_string),
            "newer_sources": found.newer_sources,
        });
        self.report.print(&json, &lines)?;
        Ok(if found.is_sound() { Exit::Done } else { Exit::Failed })
    }

    async fn explain(self, global: &Global) -> Result<Exit> {
        let text = self.on.table(global, &self.view)?.explain_view().await?;
        self.report
            .print(&json!({"text": text}), &Vec::from_iter(text.lines().map(str::to_owned)))?;
        Ok(Exit::Done)
    }
}
