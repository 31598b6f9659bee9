//! Prints all that another engine needs to scan a table with a Parquet reader of its own.
//!
//! `cargo run -p prodelta --example plan_scan -- TABLE [PREDICATE]`

use std::error::Error;
use std::io::{Write, stdout};

use prodelta::Table;
use prodelta::futures::TryStreamExt;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let location = arguments.next().ok_or("give a table, and optionally a predicate")?;
    let predicate = arguments.next().unwrap_or_else(|| "true".to_owned());
    let state = Table::open(location).await?.snapshot().await?;

    // With column mapping, files and statistics know a column by another name, or by its ID.
    let mapping = state.config().mapping();
    writeln!(stdout(), "Column mapping: {mapping:?}")?;
    for field in &state.schema().fields {
        let (name, stored, id) = (&field.name, field.physical_name(mapping), field.column_id());
        writeln!(stdout(), "Column {name:?} {}: stored as {stored:?}, ID {id:?}", field.data_type)?;
        writeln!(stdout(), "  metadata: {:?}", field.metadata)?;
    }

    // These files may have matching rows. The engine still applies the predicate to each row.
    let mut files = state.files_matching(predicate)?;
    while let Some(file) = files.try_next().await? {
        writeln!(stdout(), "File {}: {} bytes", file.location()?.url(), file.size)?;
        writeln!(stdout(), "  partition values: {:?}", file.partition_values)?;
        writeln!(stdout(), "  statistics: {:?}", file.statistics())?;
        writeln!(stdout(), "  tags: {:?}", file.tags())?;
        writeln!(stdout(), "  rows to leave out: {:?}", file.deleted_rows().await?)?;
    }
    Ok(())
}
