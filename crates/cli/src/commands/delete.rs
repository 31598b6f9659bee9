//! `prodelta delete`

use prodelta::Result;

use crate::commit::{Commit, recorded};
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
    commit: Commit,
}

impl Delete {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let outcome =
            recorded!(self.commit, self.commit.on.table(global, &self.table)?.delete(self.filter))
                .await?;
        Ok(self.commit.report(&outcome, &[("numDeletedRows", "row", "deleted")]))
    }
}
