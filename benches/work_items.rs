//! What each stage of a read on several machines costs one core.
//!
//! `cargo bench --bench work_items`

use std::io::{Write, stdout};
use std::path::Path;
use std::time::Duration;

use futures::{StreamExt, stream};
use prodelta::arrow::array::{AsArray, RecordBatch};
use prodelta::arrow::datatypes::Int64Type;
use prodelta::{Result, RowStream, Table, TableOptions, WorkItem};
use prodelta_benches::{add_actions, count, orders, timed};
use prodelta_log::segment::commit_name;

#[global_allocator]
static ALLOCATOR: prodelta_allocator::Allocator = prodelta_allocator::Allocator;

const FILES: i64 = 200_000;
const ROWS: i64 = 2_000_000;
const ITEM_SIZE: u64 = 128 << 20;
/// Small, so that a table of this size is shuffled at all.
const SENDER_SIZE: u64 = 8 << 20;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build()?;
    runtime.block_on(planning(&folder.path().join("many")))?;
    runtime.block_on(running(&folder.path().join("large")))
}

fn open(folder: &Path) -> Result<Table> {
    Table::with_options(folder, TableOptions::new().threads(1))
}

async fn planning(folder: &Path) -> Result<()> {
    open(folder)?.append(orders(0..1)?).await?;
    std::fs::write(folder.join(commit_name(1)), add_actions(0..FILES))?;
    open(folder)?.checkpoint().await?;
    for (what, filter) in [("a scan of one file", "id = 1234567"), ("a scan of all", "true")] {
        let (bytes, time) = timed(async {
            let scan = open(folder)?.snapshot().await?.scan().filter(filter);
            let items = WorkItem::of_scan(scan, ITEM_SIZE).await?;
            items.iter().map(|item| Ok(item.to_bytes()?.len())).sum::<Result<usize>>()
        })
        .await?;
        let (micros, bytes) = (time.as_secs_f64() * 1e6 / FILES as f64, bytes / FILES as usize);
        writeln!(stdout(), "Planning {what}: {micros:.2} µs and {bytes} bytes of items per file")?;
    }
    Ok(())
}

async fn running(folder: &Path) -> Result<()> {
    let table = open(folder)?;
    table.append(orders(0..ROWS)?).await?;
    table.update().set("line", "line + 1").filter("id % 1000 = 0").await?;
    let changed = 2 * ROWS as usize / 1000;
    let plan = table.changes().since(0).net().key(["id"]).plan().await?;

    let items = WorkItem::of_scan(table.snapshot().await?.scan(), ITEM_SIZE).await?;
    let size = items.iter().map(WorkItem::size).sum();
    let (rows, time) = timed(count_all(&table, items)).await?;
    assert_eq!(rows, ROWS as usize);
    report("Scanning", size, time)?;

    let (rows, time) = timed(count_all(&table, plan.work_items(ITEM_SIZE))).await?;
    assert_eq!(rows, changed);
    report("Pairing in one item", plan.size(), time)?;

    let shuffle = plan.shuffle(SENDER_SIZE, 800)?;
    let (mut parcels, time) = timed(send_all(&table, shuffle.senders)).await?;
    report("Sending", plan.size(), time)?;
    let sent: usize = parcels.iter().map(|it| it["parcel"].as_binary::<i32>().value(0).len()).sum();
    writeln!(stdout(), "Parcels: {:.1} times the files' bytes", sent as f64 / plan.size() as f64)?;

    parcels.sort_by_key(|parcel| parcel["bucket"].as_primitive::<Int64Type>().value(0));
    let parcels = RowStream::new(parcels[0].schema(), stream::iter(parcels).map(Ok));
    let (rows, time) = timed(count(table.run_receiver(shuffle.receiver, parcels)?)).await?;
    assert_eq!(rows, changed);
    report("Receiving", plan.size(), time)
}

async fn count_all(table: &Table, items: Vec<WorkItem>) -> Result<usize> {
    let mut rows = 0;
    for item in items {
        rows += count(table.run_work_item(item).await?).await?;
    }
    Ok(rows)
}

/// Each parcel as a batch of its own.
async fn send_all(table: &Table, senders: Vec<WorkItem>) -> Result<Vec<RecordBatch>> {
    let mut parcels = Vec::new();
    for sender in senders {
        for batch in table.run_work_item(sender).await?.into_batches().await? {
            parcels.extend((0..batch.num_rows()).map(|row| batch.slice(row, 1)));
        }
    }
    Ok(parcels)
}

fn report(stage: &str, bytes: u64, time: Duration) -> Result<()> {
    let rate = bytes as f64 / 1e6 / time.as_secs_f64();
    Ok(writeln!(stdout(), "{stage}: {rate:.0} MB of files a second")?)
}
