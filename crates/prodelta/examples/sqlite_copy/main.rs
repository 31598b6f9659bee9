//! Keeps a copy of a Delta table in SQLite, exactly in step even if the program is killed.
//!
//! `cargo run -p prodelta --example sqlite_copy -- TABLE DATABASE KEY...`

#![allow(clippy::print_stdout)]

mod copy;

use prodelta::Table;
use rusqlite::Connection;

use crate::copy::{Result, SqliteCopy};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [table, database, key @ ..] = arguments.as_slice() else {
        return Err("usage: sqlite_copy TABLE DATABASE KEY...".into());
    };
    let table = Table::open(table).await?;
    let mut copy = SqliteCopy::open(&table, Connection::open(database)?, key).await?;
    while let Some(version) = copy.apply_next().await? {
        println!("The copy is at version {version}.");
    }
    Ok(())
}
