//! `prodelta restore`

use prodelta::{Ref, Result};

use crate::commit::{Commit, recorded};
use crate::exit::Exit;
use crate::global::Global;

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// A version (7), a time (2026-03-01), a branch or tag, or BRANCH@7
    #[arg(long, value_name = "REF")]
    to: String,

    #[command(flatten)]
    commit: Commit,
}

impl Restore {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let restore = self.commit.on.table(global, &self.table)?.restore(self.to.parse::<Ref>()?);
        let tallies = [
            ("numRestoredFiles", "file", "restored"),
            ("numAddedFiles", "file", "copied"),
            ("numRemovedFiles", "file", "removed"),
        ];
        Ok(self.commit.report(
            &recorded!(self.commit, restore).await?,
            &tallies,
            "the table is in that state",
        ))
    }
}
