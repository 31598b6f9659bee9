//! What services do: transactions, writers that race, change capture and ingest.

mod capture;
mod commit_options;
mod decoding;
mod ingest;
mod races;
mod rejects;
mod service;
mod transactions;

use prodelta::{Begin, ErrorKind, Input, Table, parse_schema};

use crate::support::items::*;
use crate::support::{Folder, Place, batch, int64s, longs, rows, scan, strings};

const START: [(i64, &str, i64); 3] = [(1, "a", 10), (2, "a", 20), (3, "b", 30)];

/// An empty table in memory with the columns `sql`.
async fn created(sql: &str) -> (Folder, Table) {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    table.create(parse_schema(sql).unwrap()).await.unwrap();
    (folder, table)
}

/// Documents that are separated by line ends.
fn json(lines: &str) -> Input {
    Input::from_json(lines.lines().map(str::trim))
}
