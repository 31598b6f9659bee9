//! `prodelta restore`

use prodelta::{Ref, Result};

use crate::commit::{Commit, recorded};
use crate::exit::Exit;
use crate::global::Global;

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// A path, or a file, s3, gs, az or abfss URL
    table: String,

    /// A version such as 7, or a time such as 2026-03-01
    #[arg(long, value_name = "REF")]
    to: String,

    #[command(flatten)]
    commit: Commit,
}

impl Restore {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let restore = global.table(&self.table)?.restore(self.to.parse::<Ref>()?);
        let tallies =
            [("numRestoredFiles", "file", "restored"), ("numRemovedFiles", "file", "removed")];
        Ok(self.commit.report(&recorded!(self.commit, restore).await?, &tallies))
    }
}
