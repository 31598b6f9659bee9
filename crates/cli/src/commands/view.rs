//! `prodelta view`

use std::time::Duration;

use prodelta::{Cache, CachePart, ErrorKind, Result, TableOptions};
use serde_json::json;

use crate::commit::{CommitOptions, Tally, recorded};
use crate::exit::Exit;
use crate::global::Global;
use crate::report::{Report, count};
use crate::{arguments, terminal};

const TALLIES: &[Tally] = &[
    ("numOutputRows", "row", "written"),
    ("numTargetRowsInserted", "row", "inserted"),
    ("numTargetRowsDeleted", "row", "deleted"),
];

#[derive(clap::Subcommand)]
pub(crate) enum View {
    /// Create a table with the rows of a query
    Create(Create),
    /// Apply what has changed in the sources, as one commit
    Refresh(Refresh),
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

    #[command(flatten)]
    options: CommitOptions,

    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args)]
pub(crate) struct Refresh {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    view: String,

    /// Rebuild from the sources' latest states, which needs none of their history
    #[arg(long, conflicts_with = "follow")]
    full: bool,

    /// Keep refreshing, with the view's state loaded
    #[arg(long, conflicts_with_all = ["txn", "if_version", "if_txn"])]
    follow: bool,

    /// With --follow, look for new commits this often
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = arguments::seconds, requires = "follow")]
    interval: Duration,

    /// Find the source NAME at TABLE from now on; may be repeated
    #[arg(long, value_name = "NAME=TABLE", value_parser = arguments::key_value)]
    source: Vec<(String, String)>,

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
    report: Report,
}

impl View {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Create(command) => command.run(global).await,
            Self::Refresh(command) => command.run(global).await,
            Self::Verify(command) => command.verify(global).await,
            Self::Explain(command) => command.explain(global).await,
        }
    }
}

impl Create {
    async fn run(self, global: &Global) -> Result<Exit> {
        let mut create = global.table(&self.view)?.create_view(self.sql);
        for (name, location) in self.source {
            create = create.source(name, &global.table(&location)?);
        }
        for (key, value) in self.property {
            create = create.property(key, value);
        }
        Ok(self.report.outcome(&recorded!(self, create).await?, TALLIES))
    }
}

impl Refresh {
    async fn run(self, global: &Global) -> Result<Exit> {
        let cache = Cache::new().limit(CachePart::Batches, global.memory_limit / 2);
        let options =
            if self.follow { TableOptions::new().cache(&cache) } else { TableOptions::new() };
        let mut refresh = global.table_with(&self.view, options.clone())?.refresh_view();
        for (name, location) in self.source {
            refresh = refresh.source(name, &global.table_with(&location, options.clone())?);
        }
        let refresh = recorded!(self, refresh);
        let first = if self.full { refresh.clone().full() } else { refresh.clone() };
        let exit = self.report.outcome(&first.await?, TALLIES);
        if !self.follow {
            return Ok(exit);
        }
        loop {
            tokio::time::sleep(self.interval).await;
            match refresh.clone().await {
                Ok(outcome) if outcome.committed => drop(self.report.outcome(&outcome, TALLIES)),
                Ok(_) => {}
                Err(error)
                    if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Conflict) =>
                {
                    terminal::warn(&format!("a refresh failed, and will be tried again: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Inspect {
    async fn verify(self, global: &Global) -> Result<Exit> {
        let found = global.table(&self.view)?.verify_view().await?;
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
        let text = global.table(&self.view)?.explain_view().await?;
        self.report
            .print(&json!({"text": text}), &Vec::from_iter(text.lines().map(str::to_owned)))?;
        Ok(Exit::Done)
    }
}
