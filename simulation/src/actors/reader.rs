//! Reads the latest state while it changes.

use async_trait::async_trait;
use prodelta::Version;
use prodelta::arrow::array::RecordBatch;

use super::Actor;
use crate::oracle::MAIN;
use crate::process::Process;
use crate::rows::{from_batches, number_at, scan};
use crate::world::World;
use crate::{Verdict, promise};

pub(super) struct Reader(pub(super) Process);

#[async_trait(?Send)]
impl Actor for Reader {
    async fn work(&mut self) -> Verdict {
        self.0.dawdle().await;
        read_latest(&mut self.0, MAIN).await.map(drop)
    }
}

/// Checks the latest state of `log`, and gives its version unless a fault got in the way.
pub(super) async fn read_latest(process: &mut Process, log: &str) -> Verdict<Option<Version>> {
    let world = process.world.clone();
    let (committed, with_ids) = (world.oracle.lock().latest(log), has_row_ids(&world, log));
    let read = process.attempt(async |tables| {
        let state = tables.main.branch(log)?.snapshot().await?;
        Ok((state.version(), scan(&state, with_ids).await?))
    });
    let Some((version, batches)) = read.await? else { return Ok(None) };
    promise!(version >= committed, "{log}@{version} was read after {committed} had landed");
    process.count("reads");
    check_state(&world, log, version, &batches).map(|()| Some(version))
}

/// A branch gives out row IDs of its own.
pub(super) fn has_row_ids(world: &World, log: &str) -> bool {
    world.setting.tracks_rows && log == MAIN
}

pub(super) fn check_state(
    world: &World,
    log: &str,
    version: Version,
    batches: &[RecordBatch],
) -> Verdict {
    let mut oracle = world.oracle.lock();
    oracle.check_rows(log, version, &from_batches(batches)?)?;
    for batch in batches.iter().filter(|_| has_row_ids(world, log)) {
        for at in 0..batch.num_rows() {
            oracle.check_row_id(number_at(batch, "_row_id", at), number_at(batch, "id", at))?;
        }
    }
    Ok(())
}
