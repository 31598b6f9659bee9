//! Streams a state into a checkpoint: one classic file, or a V2 checkpoint with sidecars.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use prodelta_core::storage::{Location, Storage};
use prodelta_core::tasks::TryStream;
use prodelta_core::{Result, Version};
use serde_json::{Value, json};

use super::CheckpointLayout;
use super::file::CheckpointFile;
use crate::actions::{Action, Sidecar};
use crate::segment::{
    LAST_CHECKPOINT, LOG_FOLDER, SIDECAR_FOLDER, checkpoint_path, hinted_version,
};
use crate::{DeltaLog, Maintenance};

const ACTIONS_PER_SIDECAR: usize = 250_000;

/// What goes into a checkpoint.
#[expect(missing_debug_implementations, reason = "streams have none")]
pub struct CheckpointContent {
    /// With table actions for a classic checkpoint, and without for the sidecars of a V2 one.
    pub layout: Arc<CheckpointLayout>,
    /// The protocol, metadata, transactions and domains, as lines of JSON.
    pub table_actions: Vec<u8>,
    /// The live files, in the rows of `layout`.
    pub adds: TryStream<RecordBatch>,
    /// The tombstones, in the rows of `layout`.
    pub removes: TryStream<RecordBatch>,
}

/// What `_last_checkpoint` says of a checkpoint.
#[derive(Default)]
struct Counts {
    actions: usize,
    live_files: usize,
    bytes: u64,
}

impl Counts {
    fn add_lines(&mut self, lines: &[u8]) {
        self.actions += memchr::memchr_iter(b'\n', lines).count();
    }

    fn add_files(&mut self, batch: &RecordBatch, are_live: bool) {
        self.actions += batch.num_rows();
        self.live_files += if are_live { batch.num_rows() } else { 0 };
    }

    fn hint(&self, version: Version) -> Value {
        json!({
            "version": version,
            "size": self.actions,
            "sizeInBytes": self.bytes,
            "numOfAddFiles": self.live_files,
        })
    }
}

/// Writes the checkpoint of `version`. Gives false if a faster writer's is there, which stays.
pub async fn write_checkpoint(
    log: &DeltaLog,
    version: Version,
    content: CheckpointContent,
) -> Result<bool> {
    log.require(Maintenance::Checkpoints)?;
    log.publish(version).await?;
    let storage = log.storage();
    let (hint, hinted) = match content.layout.has_table_actions() {
        true => {
            let location = storage.file(&checkpoint_path(version))?;
            let (file, counts) = fill_classic(location, content).await?;
            let (written, hinted) = futures::join!(file.finish(), hinted_version(storage));
            let Some(bytes) = written? else { return Ok(false) };
            (Counts { bytes, ..counts }.hint(version), hinted?)
        }
        false => (write_v2(storage, version, content).await?, hinted_version(storage).await?),
    };
    // A writer of a newer checkpoint may have been faster.
    if hinted <= Some(version) {
        storage.file(LAST_CHECKPOINT)?.replace(format!("{hint}\n")).await?;
    }
    Ok(true)
}

/// Writes a classic checkpoint to the new file `location`, and gives its size.
pub async fn write_standalone(location: Location, content: CheckpointContent) -> Result<u64> {
    let (file, _) = fill_classic(location.clone(), content).await?;
    own_size(&location, file.finish().await?).await
}

/// A classic checkpoint with all its rows, which is still to be finished.
async fn fill_classic(
    location: Location,
    content: CheckpointContent,
) -> Result<(CheckpointFile, Counts)> {
    let CheckpointContent { layout, table_actions, adds, removes } = content;
    let (mut file, mut counts) =
        (CheckpointFile::new(location, layout.schema())?, Counts::default());
    counts.add_lines(&table_actions);
    for batch in layout.table_rows(&table_actions)? {
        file = file.write(batch).await?;
    }
    for (mut batches, are_live) in [(adds, true), (removes, false)] {
        file = file.end_section().await?;
        while let Some(batch) = batches.try_next().await? {
            counts.add_files(&batch, are_live);
            file = file.write(batch).await?;
        }
    }
    Ok((file, counts))
}

/// Every name is new, so racing writers each leave a whole checkpoint.
async fn write_v2(
    storage: &Storage,
    version: Version,
    content: CheckpointContent,
) -> Result<Value> {
    let (mut lines, mut counts) = (Vec::new(), Counts::default());
    Action::CheckpointMetadata { version }.write_line(&mut lines)?;
    lines.extend(&content.table_actions);
    for sidecar in write_sidecars(storage, content, &mut counts).await? {
        Action::Sidecar(&sidecar).write_line(&mut lines)?;
    }
    let name = format!("{version:020}.checkpoint.{}.json", storage.context().new_id());
    let size = lines.len() as u64;
    counts.add_lines(&lines);
    counts.bytes += size;
    storage.file(&format!("{LOG_FOLDER}/{name}"))?.write(lines).await?;
    let (mut hint, now_ms) = (counts.hint(version), storage.context().now_ms());
    hint["v2Checkpoint"] = json!({"path": name, "sizeInBytes": size, "modificationTime": now_ms});
    Ok(hint)
}

async fn write_sidecars(
    storage: &Storage,
    content: CheckpointContent,
    counts: &mut Counts,
) -> Result<Vec<Sidecar>> {
    let CheckpointContent { layout, adds, removes, .. } = content;
    let mut batches =
        adds.map_ok(|batch| (batch, true)).chain(removes.map_ok(|batch| (batch, false)));
    let (mut sidecars, mut next) = (Vec::new(), batches.try_next().await?);
    while next.is_some() {
        let path = format!("{}.parquet", storage.context().new_id());
        let location = storage.file(&format!("{SIDECAR_FOLDER}/{path}"))?;
        let mut file = CheckpointFile::new(location.clone(), layout.schema())?;
        while let Some((batch, are_live)) = next.take_if(|_| file.rows() < ACTIONS_PER_SIDECAR) {
            counts.add_files(&batch, are_live);
            file = file.write(batch).await?;
            next = batches.try_next().await?;
        }
        let size_in_bytes = own_size(&location, file.finish().await?).await?;
        counts.bytes += size_in_bytes;
        let modification_time = storage.context().now_ms();
        sidecars.push(Sidecar { path, size_in_bytes, modification_time });
    }
    Ok(sidecars)
}

/// The size of a file with a new name. If the write found one there, that is our own, whose reply
/// was lost.
async fn own_size(file: &Location, written: Option<u64>) -> Result<u64> {
    match written {
        Some(size) => Ok(size),
        None => Ok(file.head().await?.map_or(0, |found| found.size)),
    }
}
