//! `prodelta optimize`

use prodelta::Result;

use crate::arguments;
use crate::commit::{Commit, Tally, recorded};
use crate::exit::Exit;
use crate::global::Global;

const TALLIES: [Tally; 3] = [
    ("numRemovedFiles", "file", "rewritten"),
    ("numAddedFiles", "file", "added"),
    ("numDeletionVectorsRemoved", "deletion vector", "purged"),
];

#[derive(clap::Args)]
pub(crate) struct Optimize {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// Sort each partition so that a filter on any of these columns skips files
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    zorder: Vec<String>,

    /// Look only at the files that may hold rows for which this Spark SQL predicate is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Write files of about this size [default: delta.targetFileSize, or 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = arguments::size)]
    target_size: Option<usize>,

    /// Rewrite every file that has a deletion vector, however few rows it masks
    #[arg(long)]
    purge: bool,

    /// Rewrite every file
    #[arg(long)]
    full: bool,

    #[command(flatten)]
    commit: Commit,
}

impl Optimize {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let columns = self.zorder.iter().map(|column| column.trim());
        let mut optimize = self.commit.on.table(global, &self.table)?.optimize().zorder(columns);
        if let Some(filter) = self.filter {
            optimize = optimize.filter(filter);
        }
        if let Some(bytes) = self.target_size {
            optimize = optimize.target_size(bytes as u64);
        }
        if self.purge {
            optimize = optimize.purge();
        }
        if self.full {
            optimize = optimize.full();
        }
        Ok(self.commit.report(
            &recorded!(self.commit, optimize).await?,
            &TALLIES,
            "no file would gain by a rewrite",
        ))
    }
}
