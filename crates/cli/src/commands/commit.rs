//! `prodelta commit`

use prodelta::Result;

use crate::commit::{Commit, recorded};
use crate::exit::Exit;
use crate::global::Global;

#[derive(clap::Args)]
#[command(mut_arg("txn", |txn| txn.required(true)))]
pub(crate) struct CommitTxns {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    #[command(flatten)]
    commit: Commit,
}

impl CommitTxns {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let transaction = self.commit.on.table(global, &self.table)?.transaction();
        Ok(self.commit.report(
            &recorded!(self.commit, transaction).await?,
            &[],
            "no --txn is given",
        ))
    }
}
