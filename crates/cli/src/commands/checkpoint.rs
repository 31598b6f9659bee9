//! `prodelta checkpoint`

use prodelta::{Result, Table};
use serde_json::json;

use crate::exit::Exit;
use crate::global::{Global, OnBranch};
use crate::report::{Report, count};

#[derive(clap::Args)]
pub(crate) struct Checkpoint {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    #[command(flatten)]
    on: OnBranch,

    /// Delete nothing from the log, however old
    #[arg(long)]
    keep_log: bool,

    /// Only fold the commits after the newest checkpoint into a log compaction file
    #[arg(long, conflicts_with = "keep_log")]
    compact: bool,

    #[command(flatten)]
    report: Report,
}

impl Checkpoint {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let table = self.on.table(global, &self.table)?;
        match self.compact {
            true => self.compact(&table).await?,
            false => self.checkpoint(&table).await?,
        }
        Ok(Exit::Done)
    }

    async fn checkpoint(&self, table: &Table) -> Result<()> {
        let checkpoint = table.checkpoint();
        let done = if self.keep_log { checkpoint.keep_log() } else { checkpoint }.await?;
        let (version, deleted) = (done.version, done.log_files_deleted);
        let mut lines = vec![match done.written {
            true => format!("Wrote a checkpoint of version {version}."),
            false => format!("Version {version} has a checkpoint already."),
        }];
        if deleted > 0 {
            lines.push(format!("Deleted {}.", count(deleted, "expired log file")));
        }
        let json =
            json!({"version": version, "written": done.written, "log_files_deleted": deleted});
        self.report.print(&json, &lines)
    }

    async fn compact(&self, table: &Table) -> Result<()> {
        let (first, last) = table.compact_log().await?.map(|run| run.into_inner()).unzip();
        let line = match first.zip(last) {
            Some((first, last)) => format!("Compacted commits {first} to {last}."),
            None => "There are no commits to compact.".to_owned(),
        };
        self.report.print(&json!({"first_version": first, "last_version": last}), &[line])
    }
}
