//! `prodelta lake history`

use futures::StreamExt;
use prodelta::terminal::Align;
use prodelta::{LakeCommit, LakeCommitStatus, Result};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::global::Global;
use crate::report::{Listed, Report, time};

#[derive(clap::Args)]
pub(crate) struct History {
    /// A path or a URL
    lake: String,

    /// List at most N commits
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    report: Report,
}

impl History {
    pub(super) async fn run(self, global: &Global) -> Result<Exit> {
        let commits = global.lake(&self.lake)?.history().await?;
        self.report.print_list(commits.take(self.limit.unwrap_or(usize::MAX))).await?;
        Ok(Exit::Done)
    }
}

impl Listed for LakeCommit {
    const COLUMNS: &[(&str, Align)] = &[
        ("commit", Align::Number),
        ("time", Align::Whole),
        ("branch", Align::Whole),
        ("operation", Align::Text),
        ("details", Align::Text),
    ];

    fn cells(&self) -> Vec<String> {
        let status = match &self.reason {
            _ if self.status == LakeCommitStatus::Committed => None,
            Some(reason) => Some(format!("{}: {reason}", self.status)),
            None => Some(self.status.to_string()),
        };
        let tables = self
            .tables
            .iter()
            .map(|(name, version)| version.map_or(name.clone(), |it| format!("{name}@{it}")));
        let details = (status.into_iter().chain(self.message.clone()))
            .chain(self.metadata.iter().map(|(key, value)| format!("{key}={value}")))
            .chain(self.source.iter().map(|source| format!("source={source}")))
            .chain(tables.reduce(|all, next| format!("{all}, {next}")));
        let details = Vec::from_iter(details).join("; ");
        vec![
            self.commit.to_string(),
            time(self.time),
            self.branch.clone(),
            self.operation.clone(),
            details,
        ]
    }

    fn json(&self) -> Value {
        json!({
            "commit": self.commit,
            "time": time(self.time),
            "branch": self.branch,
            "operation": self.operation,
            "source": self.source,
            "status": self.status.to_string(),
            "reason": self.reason,
            "tables": self.tables,
            "message": self.message,
            "user": self.user,
            "metadata": self.metadata,
        })
    }
}
