//! How time and memory grow from a table of a million rows to one of ten million.
//!
//! `cargo bench --bench growth`
//!
//! Each run of a job is a process of its own, so that the peak of memory is that job's.

use std::io::{Write, stdout};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use prodelta::{Error, Result, Table};
use prodelta_benches::{count, median_ms, orders, scan, timed};

#[global_allocator]
static ALLOCATOR: prodelta_allocator::Allocator = prodelta_allocator::Allocator;

const SIZES: [i64; 2] = [1_000_000, 10_000_000];
const CHANGED: i64 = 1000;
const CHILD: &str = "--job";

struct Job {
    name: &'static str,
    runs: i64,
    max_growth: f64,
}

/// In the order in which they run. Each finds the table as those before it left it.
const JOBS: [Job; 10] = [
    Job { name: "write", runs: 3, max_growth: 12.0 },
    Job { name: "scan", runs: 5, max_growth: 12.0 },
    Job { name: "filtered scan", runs: 5, max_growth: 12.0 },
    Job { name: "feed of all rows", runs: 5, max_growth: 12.0 },
    Job { name: "update of 1,000 rows", runs: 5, max_growth: 12.0 },
    Job { name: "net change of 1,000 rows", runs: 15, max_growth: 1.5 },
    Job { name: "append of 1,000 rows", runs: 15, max_growth: 1.5 },
    Job { name: "upsert of 1,000 rows", runs: 5, max_growth: 12.0 },
    Job { name: "delete of 0.1%", runs: 5, max_growth: 12.0 },
    Job { name: "net change of 0.1%", runs: 3, max_growth: 12.0 },
];

fn main() -> Result<ExitCode> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [flag, job, folder, rows, run] if flag == CHILD => {
            let [rows, run] = [rows, run].map(|number| number.parse().unwrap_or_default());
            let work = timed(perform(job, Path::new(folder), rows, run));
            let ((), time) = tokio::runtime::Runtime::new()?.block_on(work)?;
            writeln!(stdout(), "{} {}", time.as_micros(), peak_kb().unwrap_or_default())?;
            Ok(ExitCode::SUCCESS)
        }
        _ => compare(),
    }
}

/// Fails if a job grows more than it may.
fn compare() -> Result<ExitCode> {
    let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
    writeln!(stdout(), "| Job | 1 million rows | 10 million | Growth | Limit | Memory |")?;
    writeln!(stdout(), "|-|-|-|-|-|-|")?;
    let mut exit = ExitCode::SUCCESS;
    for Job { name, runs, max_growth } in JOBS {
        let (mut times, mut peaks_mb) = ([Vec::new(), Vec::new()], [0; 2]);
        for (run, size) in (0..runs).flat_map(|run| [(run, 0), (run, 1)]) {
            let (time, kb) = in_own_process(name, folders[size].path(), SIZES[size], run)?;
            times[size].push(time);
            peaks_mb[size] = peaks_mb[size].max(kb / 1024);
        }
        let [small, large] = times.map(median_ms);
        let (growth, [less, more]) = (large / small, peaks_mb);
        write!(stdout(), "| {name} | {small:.1} ms | {large:.1} ms | {growth:.1}× | ")?;
        writeln!(stdout(), "{max_growth}× | {less} MB, {more} MB |")?;
        if growth > max_growth {
            exit = ExitCode::FAILURE;
        }
    }
    Ok(exit)
}

fn in_own_process(job: &str, folder: &Path, rows: i64, run: i64) -> Result<(Duration, u64)> {
    let mut child = Command::new(std::env::current_exe()?);
    child.args([CHILD, job]).arg(folder).args([rows.to_string(), run.to_string()]);
    let said = child.stderr(Stdio::inherit()).output()?.stdout;
    let said = String::from_utf8_lossy(&said);
    match said.split_whitespace().flat_map(str::parse).collect::<Vec<u64>>()[..] {
        [micros, kb] => Ok((Duration::from_micros(micros), kb)),
        _ => Err(Error::internal(format!("the {job} failed"))),
    }
}

async fn perform(job: &str, folder: &Path, rows: i64, run: i64) -> Result<()> {
    let open = |number: i64| Table::new(folder.join(number.to_string()));
    let (table, own) = (open(0)?, run * CHANGED..(run + 1) * CHANGED);
    let net = |since: u64| table.changes().since(since).until(since + 1).net().key(["id"]).stream();
    match job {
        "write" => {
            let write = open(run)?.append(orders(0..rows)?);
            let write = write.property("delta.enableDeletionVectors", "true");
            write.property("delta.checkpointInterval", "1000").await?;
        }
        "scan" => assert_eq!(scan(&table).await? as i64, rows),
        "filtered scan" => {
            let some = table.snapshot().await?.scan().columns(["price"]).filter("line = 3");
            assert!(count(some.stream().await?).await? as i64 > rows / 8);
        }
        "feed of all rows" => {
            assert_eq!(count(table.changes().stream().await?).await? as i64, rows)
        }
        "update of 1,000 rows" => {
            let chosen = format!("id >= {} AND id < {}", own.start, own.end);
            table.update().set("line", "line + 1").filter(chosen).await?;
        }
        "net change of 1,000 rows" => assert_eq!(count(net(0).await?).await? as i64, 2 * CHANGED),
        "append of 1,000 rows" => {
            drop(table.append(orders(rows + own.start..rows + own.end)?).await?)
        }
        "upsert of 1,000 rows" => drop(table.upsert(orders(own)?, ["id"]).await?),
        "delete of 0.1%" => drop(table.delete(format!("id % 1000 = {run}")).await?),
        "net change of 0.1%" => {
            let deleted = count(net(table.snapshot().await?.version() - 1).await?).await?;
            assert!(deleted as i64 >= rows / 1000);
        }
        _ => return Err(Error::invalid(format!("there is no job `{job}`"))),
    }
    Ok(())
}

/// Only Linux tells it this way.
fn peak_kb() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
