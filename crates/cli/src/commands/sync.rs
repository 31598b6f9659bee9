//! `prodelta sync`

use std::time::Duration;

use prodelta::{Error, ErrorKind, Result};
use prodelta_sync::{DatabaseSync, SyncMode, Synced};
use serde_json::json;

use crate::exit::Exit;
use crate::global::{Global, OnBranch};
use crate::report::{Report, count};
use crate::{arguments, terminal};

#[derive(clap::Args)]
pub(crate) struct Sync {
    /// A table or a view: a path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// postgres://USER@HOST/DATABASE, with the password in PGPASSWORD or the URL, or sqlite://PATH
    database: String,

    /// The table in the database, which is created; SCHEMA.TABLE in PostgreSQL
    #[arg(long, value_name = "NAME")]
    into: String,

    /// The columns that identify a row [default: the copy's key, else prodelta.key, else none]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    key: Option<Vec<String>>,

    /// First load all rows again, as after the copy was changed by hand
    #[arg(long)]
    reload: bool,

    /// Stop when the copy is up to date
    #[arg(long)]
    once: bool,

    /// How long to wait between looks for new commits
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = arguments::seconds)]
    interval: Duration,

    #[command(flatten)]
    on: OnBranch,

    #[command(flatten)]
    report: Report,
}

impl Sync {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        // An error would quote the table's location, and with it the password.
        if self.table.starts_with("postgres") && self.table.contains("://") {
            return Err(Error::invalid("the table comes first, and then the database"));
        }
        let sync =
            DatabaseSync::new(&self.on.table(global, &self.table)?, &self.database, &self.into)?;
        let sync = if self.reload { sync.reload() } else { sync };
        let mut sync = self.key.iter().fold(sync, DatabaseSync::key);
        let exit = self.show(&sync.catch_up().await?);
        if self.once {
            return Ok(exit);
        }
        loop {
            tokio::time::sleep(self.interval).await;
            match sync.catch_up().await {
                Ok(synced) if synced.mode == SyncMode::Unchanged => {}
                Ok(synced) => _ = self.show(&synced),
                // A table that is being made anew is missing for a while.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::NotFound) =>
                {
                    terminal::warn(&format!("a sync failed, and will be tried again: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn show(&self, synced: &Synced) -> Exit {
        let Synced { version, mode, inserted, updated, deleted, reload_reason, .. } = synced;
        let counts = [(inserted, "inserted"), (updated, "updated"), (deleted, "deleted")];
        let said = counts.into_iter().filter(|(rows, _)| **rows > 0);
        let said =
            Vec::from_iter(said.map(|(rows, verb)| format!("{} {verb}", count(*rows, "row"))));
        let what = match (mode, reload_reason) {
            (_, Some(reason)) => {
                format!("{} loaded again, since {reason}", count(*inserted, "row"))
            }
            (SyncMode::Full, None) => format!("{} loaded", count(*inserted, "row")),
            _ if said.is_empty() => "no row changed".to_owned(),
            _ => said.join(", "),
        };
        let json = json!({
            "version": version,
            "mode": mode.to_string(),
            "inserted": inserted,
            "updated": updated,
            "deleted": deleted,
            "reload_reason": reload_reason,
        });
        self.report.announce(&json, &[format!("`{}` is at version {version}: {what}.", self.into)])
    }
}
