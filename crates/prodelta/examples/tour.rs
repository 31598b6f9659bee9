//! Creates a table, changes it, reads an old version, and shows what changed.
//!
//! `cargo run -p prodelta --example tour [-- FOLDER]` keeps the table in FOLDER if one is given.

use std::error::Error;
use std::io::{Write, stdout};
use std::sync::Arc;

use prodelta::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use prodelta::arrow::util::display::array_value_to_string;
use prodelta::{RowStream, Table, WriteMode};

type Result<T = (), E = Box<dyn Error>> = std::result::Result<T, E>;

#[tokio::main]
async fn main() -> Result {
    let scratch = tempfile::tempdir()?;
    let table = Table::new(std::env::args_os().nth(1).unwrap_or_else(|| scratch.path().into()))?;

    let first = orders(&[(1, "paid", 25.0), (2, "void", 9.5), (3, "open", 120.0)])?;
    let create = table.write(first).mode(WriteMode::Create);
    create.property("delta.enableDeletionVectors", "true").await?;
    table.append(orders(&[(4, "open", 42.0), (5, "paid", 7.25)])?).await?;

    let deleted = table.delete("status = 'void'").await?;
    let vectors = deleted.metrics["numDeletionVectorsAdded"];
    writeln!(
        stdout(),
        "Version {} deleted a row with {vectors} deletion vector.",
        deleted.version
    )?;

    table.update().set("status", "'paid'").filter("id = 3").await?;

    show("The table now", table.snapshot().await?.scan().stream().await?).await?;
    show("Version 0", table.at(0).await?.scan().stream().await?).await?;
    show("Each commit since version 0", table.changes().since(0).key(["id"]).stream().await?)
        .await?;
    let net = table.changes().since(1).net().key(["id"]).stream().await?;
    show("The net change since version 1", net).await
}

fn orders(rows: &[(i64, &str, f64)]) -> Result<RecordBatch> {
    let columns: [(&str, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)))),
        ("status", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)))),
        ("amount", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.2)))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

async fn show(title: &str, rows: RowStream) -> Result {
    let line =
        |cells: Vec<String>| cells.iter().map(|cell| format!("{cell:<18}")).collect::<String>();
    let names = rows.schema().fields().iter().map(|field| field.name().clone()).collect();
    writeln!(stdout(), "\n{title}:\n  {}", line(names).trim_end())?;
    for batch in rows.into_batches().await? {
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|column| array_value_to_string(column, row));
            writeln!(stdout(), "  {}", line(cells.collect::<Result<_, _>>()?).trim_end())?;
        }
    }
    Ok(())
}
