//! `prodelta delete`

use prodelta::Result;

use crate::commit::{Commit, DryRun, recorded};
use crate::exit::Exit;
use crate::global::Global;

#[derive(clap::Args)]
pub(crate) struct Delete {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// Delete the rows for which this Spark SQL predicate is true; `true` deletes all
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: String,

    #[command(flatten)]
    trial: DryRun,

    #[command(flatten)]
    commit: Commit,
}

impl Delete {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let delete = self.commit.on.table(global, &self.table)?.delete(self.filter);
        let outcome =
            recorded!(self.commit, self.trial.apply(delete, prodelta::Delete::dry_run)).await?;
        let tallies = [("numDeletedRows", "row", "deleted")];
        self.trial.report(&self.commit, &outcome, &tallies, "no row matches")
    }
}
