//! `prodelta update`

use prodelta::Result;

use crate::arguments;
use crate::commit::{Commit, DryRun, recorded};
use crate::exit::Exit;
use crate::global::Global;

#[derive(clap::Args)]
pub(crate) struct Update {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// A column or nested field, and its new value, which sees the old row; may be repeated
    #[arg(long, required = true, value_name = "A = SQL", value_parser = arguments::assignment)]
    set: Vec<(String, String)>,

    /// Update only the rows for which this Spark SQL predicate is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,

    #[command(flatten)]
    trial: DryRun,

    #[command(flatten)]
    commit: Commit,
}

impl Update {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let mut update = self.commit.on.table(global, &self.table)?.update();
        for (column, value) in self.set {
            update = update.set(column, value);
        }
        if let Some(filter) = self.filter {
            update = update.filter(filter);
        }
        let outcome =
            recorded!(self.commit, self.trial.apply(update, prodelta::Update::dry_run)).await?;
        let tallies = [("numUpdatedRows", "row", "updated")];
        self.trial.report(&self.commit, &outcome, &tallies, "no row matches")
    }
}
