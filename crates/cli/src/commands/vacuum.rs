//! `prodelta vacuum`

use std::time::Duration;

use prodelta::Result;
use serde_json::json;

use crate::exit::Exit;
use crate::global::{Global, OnBranch};
use crate::report::{Report, count, size};

#[derive(clap::Args)]
pub(crate) struct Vacuum {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    #[command(flatten)]
    on: OnBranch,

    /// Keep the versions of the last N hours [default: delta.deletedFileRetentionDuration, or 168]
    #[arg(long, value_name = "N", value_parser = hours)]
    retain_hours: Option<Duration>,

    /// Allow a retention shorter than the table's, which can break running readers and writers
    #[arg(long)]
    force: bool,

    /// List the files, and delete none
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    report: Report,
}

impl Vacuum {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let mut vacuum = self.on.table(global, &self.table)?.vacuum();
        if let Some(retention) = self.retain_hours {
            vacuum = vacuum.retain(retention);
        }
        if self.force {
            vacuum = vacuum.force();
        }
        let done = if self.dry_run { vacuum.dry_run() } else { vacuum }.await?;
        let amount = format!("{} ({})", count(done.files.len() as u64, "file"), size(done.size));
        let lines = match self.dry_run {
            true => done.files.iter().cloned().chain([format!("Would delete {amount}.")]).collect(),
            false => vec![format!("Deleted {amount}.")],
        };
        let json = json!({
            "version": done.version,
            "dry_run": self.dry_run,
            "size": done.size,
            "files": done.files,
        });
        self.report.print(&json, &lines)?;
        Ok(Exit::Done)
    }
}

fn hours(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().map(|hours| hours * 3600.0);
    let retention = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    retention.ok_or("expected a number of hours, such as 168 or 0.5")
}
