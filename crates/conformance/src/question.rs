//! What a reader is asked, and how prodelta answers.

use std::fmt;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use prodelta::{Algorithm, Ref, Result, Table, Version};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Question {
    Rows {
        version: Version,
    },
    /// Of the commits from `first` to `last`.
    ChangeDataFeed {
        first: Version,
        last: Version,
    },
    /// From one state to another.
    NetChange {
        since: Version,
        until: Version,
        key: Vec<String>,
    },
}

impl Question {
    /// prodelta's answer. `algorithm` is for a net change.
    pub async fn put_to(&self, table: &Table, algorithm: Algorithm) -> Result<RecordBatch> {
        let rows = match self {
            Self::Rows { version } => table.at(*version).await?.scan().stream().await?,
            Self::ChangeDataFeed { first, last } => {
                let since = first.checked_sub(1).map_or(Ref::empty(), Ref::version);
                table.changes().since(since).until(*last).stream().await?
            }
            Self::NetChange { since, until, key } => {
                let changes = table.changes().since(*since).until(*until).net();
                changes.key(key).algorithm(algorithm).stream().await?
            }
        };
        Ok(concat_batches(&rows.schema(), &rows.into_batches().await?)?)
    }
}

/// The name of the folder with its answer.
impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows { version } => write!(f, "v{version}"),
            Self::ChangeDataFeed { first, last } => write!(f, "change_data_feed_{first}_{last}"),
            Self::NetChange { since, until, .. } => write!(f, "net_change_{since}_{until}"),
        }
    }
}
