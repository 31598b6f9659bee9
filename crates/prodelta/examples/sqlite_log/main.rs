//! Writes and reads a table whose commits are rows in SQLite, as a catalog would keep them.
//!
//! `cargo run -p prodelta --example sqlite_log`

mod store;

use std::error::Error;
use std::io::{Write, stdout};
use std::sync::Arc;

use prodelta::arrow::array::{Int64Array, RecordBatch};
use prodelta::futures::TryStreamExt;
use prodelta::{Table, TableOptions};

use self::store::SqliteLog;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let store = SqliteLog::new(rusqlite::Connection::open(folder.path().join("catalog.db"))?)?;
    let options = TableOptions::new().log_store(Arc::new(store));
    let table = Table::with_options(folder.path().join("numbers"), options)?;

    let numbers = Arc::new(Int64Array::from_iter_values(0..10));
    table.append(RecordBatch::try_from_iter([("n", numbers as _)])?).await?;
    table.delete("n % 2 = 1").await?;

    let mut history = table.snapshot().await?.history().await?;
    while let Some(commit) = history.try_next().await? {
        let rows = table.at(commit.version).await?.summary().await?.num_rows.unwrap_or_default();
        let operation = commit.operation.unwrap_or_default();
        writeln!(stdout(), "Version {}: {operation}, which leaves {rows} rows", commit.version)?;
    }
    Ok(())
}
