//! `prodelta info`

use std::collections::BTreeMap;

use prodelta::connector::features_in_force;
use prodelta::{Result, Snapshot, Summary};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::exit::Exit;
use crate::global::{Global, State};
use crate::report::{Report, count, grouped, size};

#[derive(clap::Args)]
pub(crate) struct Info {
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    report: Report,
}

impl Info {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let snapshot = self.state.snapshot(global).await?;
        let summary = snapshot.summary().await?;
        let txns = snapshot.transactions().await?.into_iter();
        let txns = txns.map(|(app, txn)| (app, txn.version)).collect();
        #[cfg(feature = "sql")]
        let query = prodelta::view_query(&snapshot).await?;
        #[cfg(not(feature = "sql"))]
        let query = None::<String>;
        let mut json = json(&snapshot, &summary, &txns);
        json["view_query"] = query.clone().into();
        self.report.print(&json, &text(&snapshot, &summary, &txns, query.as_deref()))?;
        Ok(Exit::Done)
    }
}

fn json(snapshot: &Snapshot, summary: &Summary, txns: &BTreeMap<String, i64>) -> Value {
    let (reader, writer) = snapshot.protocol_versions();
    let columns = snapshot.schema().fields.iter().map(|field| {
        json!({"name": field.name, "type": field.data_type.to_string(), "nullable": field.nullable})
    });
    json!({
        "version": snapshot.version(),
        "table_id": snapshot.table_id(),
        "num_rows": summary.num_rows,
        "num_files": summary.num_files,
        "size": summary.size,
        "num_deletion_vectors": summary.num_deletion_vectors,
        "num_deleted_rows": summary.num_deleted_rows,
        "columns": columns.collect::<Value>(),
        "partition_columns": snapshot.partition_columns(),
        "min_reader_version": reader,
        "min_writer_version": writer,
        "features": snapshot.features(),
        "features_in_force": features_in_force(snapshot),
        "properties": snapshot.properties(),
        "transactions": txns,
    })
}

fn text(
    snapshot: &Snapshot,
    summary: &Summary,
    txns: &BTreeMap<String, i64>,
    query: Option<&str>,
) -> Vec<String> {
    let (reader, writer) = snapshot.protocol_versions();
    let deleted = (summary.num_deletion_vectors > 0).then(|| {
        let vectors = count(summary.num_deletion_vectors, "deletion vector");
        format!("{} in {vectors}", count(summary.num_deleted_rows, "row"))
    });
    let facts = [
        ("View of", Vec::from_iter(query.unwrap_or_default().lines().map(str::trim)).join(" ")),
        ("Version", snapshot.version().to_string()),
        ("Rows", summary.num_rows.map_or("unknown: a file has no statistics".to_owned(), grouped)),
        ("Data", format!("{} in {}", size(summary.size), count(summary.num_files, "file"))),
        ("Deleted", deleted.unwrap_or_default()),
        ("Partitioned by", snapshot.partition_columns().join(", ")),
        ("Protocol", format!("reader {reader}, writer {writer}")),
        ("Features", features_in_force(snapshot).join(", ")),
        ("Table ID", snapshot.table_id().to_owned()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let columns = snapshot.schema().fields.iter().map(|field| {
        let constraint = if field.nullable { "" } else { " not null" };
        (field.name.as_str(), format!("{}{constraint}", field.data_type))
    });
    let properties = snapshot.properties().iter().map(|(key, value)| (key.as_str(), value.clone()));
    let txns = txns.iter().map(|(app, version)| (app.as_str(), version.to_string()));

    let mut lines = aligned("", facts.collect());
    for (heading, pairs) in [
        ("Columns", columns.collect()),
        ("Properties", properties.collect()),
        ("Transactions", txns.collect()),
    ] {
        let section = aligned("  ", pairs);
        if !section.is_empty() {
            lines.extend([String::new(), heading.to_owned()].into_iter().chain(section));
        }
    }
    lines
}

fn aligned(indent: &str, pairs: Vec<(&str, String)>) -> Vec<String> {
    let width = pairs.iter().map(|(name, _)| name.width()).max().unwrap_or(0);
    let line = |(name, value): (&str, String)| {
        format!("{indent}{name}{}  {value}", " ".repeat(width - name.width()))
    };
    pairs.into_iter().map(line).collect()
}
