//! What jobs ask of an object store, where each request takes 30 ms and computing takes no time.

use std::sync::Arc;

use futures::TryStreamExt;
use prodelta::object_store::path::Path;
use prodelta::object_store::{ObjectStore, ObjectStoreExt};
use prodelta::{Result, Table, TableOptions};
use prodelta_log::segment::commit_name;
use tokio::time::Instant;

use crate::distant::{DistantStore, LATENCY};
use crate::{add_actions, orders};

/// Enough that the checkpoint does not come whole with its footer.
const CHECKPOINTED_FILES: i64 = 10_000;
const NEWER_COMMITS: usize = 50;

/// What one job took.
#[derive(Debug)]
pub struct Cost {
    /// In words.
    pub job: String,
    /// All of them.
    pub requests: usize,
    /// The longest chain of requests that wait for each other.
    pub round_trips: u128,
    /// What `round_trips` is promised not to exceed.
    pub limit: u128,
}

/// Runs the jobs on a table with a checkpoint and 50 newer commits.
pub fn measure() -> Result<Vec<Cost>> {
    on_paused_clock(async {
        let store = DistantStore::default();
        let held = build(&store).await?;
        let append = cost(&store, "Append to a held table".into(), 3, held.append(orders(0..1)?));
        let mut costs = vec![append.await?];
        costs.extend(reads(&store, "with").await?);
        let files: Vec<_> = store.list(None).try_collect().await?;
        for companion in files.iter().filter(|file| file.location.extension() == Some("crc")) {
            store.delete(&companion.location).await?;
        }
        costs.extend(reads(&store, "without").await?);
        Ok(costs)
    })
}

/// Runs `work` on this thread, with a clock that moves only while every task waits.
pub(crate) fn on_paused_clock<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    prodelta_core::tasks::simulate_on_this_thread();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build()?.block_on(work)
}

fn open(store: &DistantStore) -> Result<Table> {
    Table::with_options("memory:///", TableOptions::new().object_store(Arc::new(store.clone())))
}

/// The table, but for its last commit.
async fn build(store: &DistantStore) -> Result<Table> {
    let table = open(store)?;
    table.append(orders(0..1)?).property("delta.checkpointInterval", "1000").await?;
    store.put(&Path::from(commit_name(1)), add_actions(0..CHECKPOINTED_FILES).into()).await?;
    table.checkpoint().await?;
    for _ in 1..NEWER_COMMITS {
        table.append(orders(0..1)?).await?;
    }
    Ok(table)
}

async fn reads(store: &DistantStore, companions: &str) -> Result<[Cost; 2]> {
    let list = async {
        let files: Vec<_> = open(store)?.snapshot().await?.files().try_collect().await?;
        assert_eq!(files.len(), 1 + CHECKPOINTED_FILES as usize + NEWER_COMMITS);
        Ok(())
    };
    Ok([
        cost(store, format!("Open, {companions} `.crc` files"), 6, open(store)?.snapshot()).await?,
        cost(store, format!("Open and list the files, {companions} `.crc` files"), 6, list).await?,
    ])
}

pub(crate) async fn cost<T>(
    store: &DistantStore,
    job: String,
    limit: u128,
    work: impl IntoFuture<Output = Result<T>>,
) -> Result<Cost> {
    let (before, start) = (store.requests(), Instant::now());
    work.await?;
    let round_trips = start.elapsed().as_millis() / LATENCY.as_millis();
    Ok(Cost { job, requests: store.requests() - before, round_trips, limit })
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_job_takes_more_round_trips_than_promised() {
        for cost in super::measure().unwrap() {
            assert!((1..=cost.limit).contains(&cost.round_trips), "{cost:?}");
        }
    }
}
