//! Creating a branch and merging 1,000 changed rows of 6 million, beside one full scan.
//!
//! `cargo bench --bench branch_merge`

use std::io::{Write, stdout};

use prodelta::{Ref, Result, Table};
use prodelta_benches::{median_ms, orders, scan, timed};

#[global_allocator]
static ALLOCATOR: prodelta_allocator::Allocator = prodelta_allocator::Allocator;

const ROWS: i64 = 6_000_000;
const CHANGED: i64 = 1000;
const RUNS: i64 = 5;

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let open = || Table::new(folder.path());
    open()?.append(orders(0..ROWS)?).property("delta.enableDeletionVectors", "true").await?;
    writeln!(stdout(), "| Changed rows | The main table | Create | Merge | Full scan |")?;
    writeln!(stdout(), "|-|-|-|-|-|")?;
    let cases = [(false, false), (false, true), (true, false), (true, true)];
    for (case, (is_scattered, main_changes)) in (0..).zip(cases) {
        let [mut creations, mut merges, mut scans] = [const { Vec::new() }; 3];
        for run in case * RUNS..(case + 1) * RUNS {
            let rows = |slot: i64| match is_scattered {
                true => format!("id % {} = {slot}", ROWS / CHANGED),
                false => format!("id >= {} AND id < {}", slot * CHANGED, (slot + 1) * CHANGED),
            };
            creations.push(timed(open()?.create_branch("work")).await?.1);
            open()?.branch("work")?.update().set("line", "line + 1").filter(rows(2 * run)).await?;
            if main_changes {
                open()?.update().set("part", "part + 1").filter(rows(2 * run + 1)).await?;
            }
            let (merged, time) =
                timed(open()?.merge_branch(Ref::named("work")).key(["id"])).await?;
            assert_eq!(
                merged.counts.map(|rows| rows.modified as i64),
                main_changes.then_some(CHANGED)
            );
            merges.push(time);
            open()?.delete_branch("work").await?;
            let (count, time) = timed(scan(&open()?)).await?;
            assert_eq!(count as i64, ROWS);
            scans.push(time);
        }
        let [create, merge, scan] = [creations, merges, scans].map(median_ms);
        let place = if is_scattered { "Spread evenly" } else { "Adjacent" };
        let main = if main_changes { "Changed 1,000 others" } else { "Unchanged" };
        writeln!(stdout(), "| {place} | {main} | {create:.0} ms | {merge:.0} ms | {scan:.0} ms |")?;
    }
    Ok(())
}
