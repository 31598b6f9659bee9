//! Merging 3 changed tables in a small and in a large lake, on an object store.
//!
//! `cargo bench --bench lake_merge`

use std::io::{Write, stdout};

use prodelta::Result;
use prodelta_benches::lakes::measure;
use prodelta_benches::round_trips::Cost;

fn main() -> Result<()> {
    writeln!(stdout(), "| Tables | Job | Requests | Round trips |\n|-|-|-|-|")?;
    for tables in [10, 1000] {
        for Cost { job, requests, round_trips, .. } in measure(tables)? {
            writeln!(stdout(), "| {tables} | {job} | {requests} | {round_trips} |")?;
        }
    }
    Ok(())
}
