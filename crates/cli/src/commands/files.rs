//! `prodelta files`

use prodelta::terminal::Align;
use prodelta::{FileEntry, Result};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::global::{Global, State};
use crate::report::{Listed, Report, grouped, size};

#[derive(clap::Args)]
pub(crate) struct Files {
    #[command(flatten)]
    state: State,

    /// List only the files that may hold rows for which this Spark SQL predicate is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,

    #[command(flatten)]
    report: Report,
}

impl Files {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let snapshot = self.state.snapshot(global).await?;
        let files = match self.filter {
            Some(filter) => snapshot.files_matching(filter)?,
            None => snapshot.files(),
        };
        self.report.print_list(files).await?;
        Ok(Exit::Done)
    }
}

impl Listed for FileEntry {
    const COLUMNS: &[(&str, Align)] = &[
        ("size", Align::Number),
        ("rows", Align::Number),
        ("deleted", Align::Number),
        ("path", Align::Text),
    ];

    fn cells(&self) -> Vec<String> {
        let rows = self.num_rows.map_or("?".to_owned(), grouped);
        vec![size(self.size), rows, grouped(self.num_deleted_rows), self.path.clone()]
    }

    fn json(&self) -> Value {
        json!({
            "path": self.path,
            "size": self.size,
            "num_rows": self.num_rows,
            "num_deleted_rows": self.num_deleted_rows,
            "partition_values": self.partition_values,
        })
    }
}
