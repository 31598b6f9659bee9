//! What a writer is asked to do, and how prodelta does it.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use prodelta::{DataType, Result, Table, Version, col, lit};
use serde::{Serialize, Serializer};

use crate::model::KEY;

/// `keys` are values of the column `id`, which no two rows share.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Operation {
    Create {
        #[serde(skip)]
        rows: RecordBatch,
        partition_by: Vec<String>,
        cluster_by: Vec<String>,
        properties: BTreeMap<String, String>,
    },
    Append {
        #[serde(skip)]
        rows: RecordBatch,
    },
    Upsert {
        #[serde(skip)]
        rows: RecordBatch,
    },
    Overwrite {
        #[serde(skip)]
        rows: RecordBatch,
    },
    Delete {
        keys: Vec<i64>,
    },
    SetNull {
        column: String,
        keys: Vec<i64>,
    },
    Optimize,
    Restore {
        version: Version,
    },
    AddColumn {
        column: String,
        #[serde(rename = "type", serialize_with = "as_in_the_log")]
        data_type: DataType,
    },
    DropColumn {
        column: String,
    },
    RenameColumn {
        column: String,
        to: String,
    },
    WidenColumn {
        column: String,
        #[serde(rename = "type", serialize_with = "as_in_the_log")]
        data_type: DataType,
    },
    Checkpoint,
    CompactLog {
        first: Version,
        last: Version,
    },
}

fn as_in_the_log<S: Serializer>(data_type: &DataType, out: S) -> Result<S::Ok, S::Error> {
    data_type.to_json().serialize(out)
}

impl Operation {
    pub fn rows(&self) -> Option<&RecordBatch> {
        match self {
            Self::Create { rows, .. }
            | Self::Append { rows }
            | Self::Upsert { rows }
            | Self::Overwrite { rows } => Some(rows),
            _ => None,
        }
    }

    /// Has prodelta do it. Returns whether that made a commit.
    pub async fn perform(self, table: &Table) -> Result<bool> {
        let among = |keys: Vec<i64>| col(KEY).is_in(keys.into_iter().map(lit));
        let quoted = |name: String| format!("`{name}`");
        let outcome = match self {
            Self::Create { rows, partition_by, cluster_by, properties } => {
                let mut write = table.append(rows).partition_by(partition_by);
                if !cluster_by.is_empty() {
                    write = write.cluster_by(cluster_by);
                }
                properties.into_iter().fold(write, |write, (k, v)| write.property(k, v)).await
            }
            Self::Append { rows } => table.append(rows).await,
            Self::Upsert { rows } => table.upsert(rows, [KEY]).await,
            Self::Overwrite { rows } => table.overwrite(rows).await,
            Self::Delete { keys } => table.delete(among(keys)).await,
            Self::SetNull { column, keys } => {
                table.update().set(quoted(column), "NULL").filter(among(keys)).await
            }
            Self::Optimize => table.optimize().full().await,
            Self::Restore { version } => table.restore(version).await,
            Self::AddColumn { column, data_type } => {
                table.alter().add_column(column, data_type).await
            }
            Self::DropColumn { column } => table.alter().drop_column(quoted(column)).await,
            Self::RenameColumn { column, to } => {
                table.alter().rename_column(quoted(column), to).await
            }
            Self::WidenColumn { column, data_type } => {
                table.alter().widen_column(quoted(column), data_type).await
            }
            Self::Checkpoint => return table.checkpoint().await.map(|_| false),
            Self::CompactLog { first, last } => {
                return table.compact_log().versions(first..=last).await.map(|_| false);
            }
        };
        Ok(outcome?.committed)
    }
}
