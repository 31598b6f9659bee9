//! Requests and sequential round trips to an object store.
//!
//! `cargo bench --bench round_trips`

use std::io::{Write, stdout};

use prodelta::Result;
use prodelta_benches::round_trips::{Cost, measure};

fn main() -> Result<()> {
    writeln!(stdout(), "| Job | Requests | Round trips | Limit |\n|-|-|-|-|")?;
    for Cost { job, requests, round_trips, limit } in measure()? {
        writeln!(stdout(), "| {job} | {requests} | {round_trips} | {limit} |")?;
    }
    Ok(())
}
