//! `prodelta history`

use futures::StreamExt;
use prodelta::terminal::Align;
use prodelta::{HistoryEntry, Result};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::global::{Global, State};
use crate::report::{Listed, Report, time};

#[derive(clap::Args)]
pub(crate) struct History {
    #[command(flatten)]
    state: State,

    /// List only the newest N commits
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    report: Report,
}

impl History {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let entries = self.state.snapshot(global).await?.history().await?;
        self.report.print_list(entries.take(self.limit.unwrap_or(usize::MAX))).await?;
        Ok(Exit::Done)
    }
}

impl Listed for HistoryEntry {
    const COLUMNS: &[(&str, Align)] = &[
        ("version", Align::Number),
        ("time", Align::Whole),
        ("operation", Align::Text),
        ("details", Align::Text),
    ];

    fn cells(&self) -> Vec<String> {
        let parameters = self.parameters.iter();
        let said =
            parameters.filter(|(_, value)| !matches!(value.as_str(), "" | "[]" | "{}" | "null"));
        let said = said.map(|(key, value)| format!("{key}={value}"));
        let custom = self.metadata.iter().map(|(key, value)| match value {
            Value::String(text) => format!("{key}={text}"),
            other => format!("{key}={other}"),
        });
        let details: Vec<_> = self.message.iter().cloned().chain(custom).chain(said).collect();
        vec![
            self.version.to_string(),
            time(self.time),
            self.operation.clone().unwrap_or_default(),
            details.join("; "),
        ]
    }

    fn json(&self) -> Value {
        json!({
            "version": self.version,
            "time": time(self.time),
            "operation": self.operation,
            "message": self.message,
            "user": self.user,
            "metadata": self.metadata,
            "engine": self.engine,
            "parameters": self.parameters,
            "metrics": self.metrics,
        })
    }
}
