//! An ingest service that may be killed at any moment.
//!
//! `cargo run -p prodelta --example ingest_service -- SOURCE_FOLDER TABLE REJECTS_FILE`

mod service;

use std::io::{Write, stdout};

use prodelta::{Error, Result, Table};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [source, table, rejects] = arguments.as_slice() else {
        return Err(Error::invalid("give a folder of JSON Lines, a table and a file for rejects"));
    };
    let done = service::serve(source.as_ref(), &Table::new(table)?, rejects.as_ref()).await?;
    let (rows, commits, rejected) = (done.rows, done.commits, done.rejected_rows);
    Ok(writeln!(stdout(), "{rows} rows in {commits} commits, {rejected} rejected")?)
}
