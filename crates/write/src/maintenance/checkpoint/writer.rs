//! Streams a state into a checkpoint: one classic file, or a V2 checkpoint with sidecars.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, future};
use prodelta_log::actions::{Action, FileKind, Sidecar};
use prodelta_log::checkpoint::Detail;
use prodelta_log::definition::property;
use prodelta_log::listing::{LAST_CHECKPOINT, LOG_FOLDER, SIDECAR_FOLDER};
use prodelta_log::protocol::Feature;
use prodelta_log::tasks::{TryStream, ahead};
use prodelta_log::{Result, Version};
use prodelta_snapshot::Snapshot;
use serde_json::{Value, json};

use super::file::CheckpointFile;
use super::layout::Layout;

const ACTIONS_PER_SIDECAR: usize = 250_000;
const BATCHES_AHEAD: usize = 2;

/// Returns whether the checkpoint is ours, and not that of a writer who was faster.
pub(super) async fn write(snapshot: &Snapshot) -> Result<bool> {
    let definition = snapshot.definition();
    // An unknown feature may keep fields in its actions that we would lose.
    definition.protocol().check_writable()?;
    let policy = definition.property(property::CHECKPOINT_POLICY).unwrap_or_default();
    let is_v2 =
        policy.eq_ignore_ascii_case("v2") && definition.protocol().has(Feature::V2_CHECKPOINT);
    let mut writer = Writer { snapshot, actions: 0, live_files: 0, bytes: 0 };
    let hint = if is_v2 { Some(writer.write_v2().await?) } else { writer.write_classic().await? };
    let Some(hint) = hint else { return Ok(false) };
    announce(snapshot, &hint).await.map(|()| true)
}

struct Writer<'a> {
    snapshot: &'a Snapshot,
    actions: usize,
    live_files: usize,
    bytes: u64,
}

impl Writer<'_> {
    async fn write_classic(&mut self) -> Result<Option<Value>> {
        let snapshot = self.snapshot;
        let layout = Arc::new(Layout::of_files(snapshot.definition())?.with_table_actions());
        let path = format!("{LOG_FOLDER}/{:020}.checkpoint.parquet", snapshot.version());
        let mut file = CheckpointFile::new(snapshot.storage().file(&path)?, layout.schema())?;
        for batch in layout.table_rows(&self.table_actions().await?)? {
            file = file.write(batch).await?;
        }
        for kind in [FileKind::Add, FileKind::Remove] {
            file = file.end_section().await?;
            let mut batches = self.file_rows(&layout, kind)?;
            while let Some(batch) = batches.try_next().await? {
                self.count(&batch, kind);
                file = file.write(batch).await?;
            }
        }
        let Some(size) = file.finish().await? else { return Ok(None) };
        self.bytes += size;
        Ok(Some(self.hint()))
    }

    /// Every name is new, so racing writers each leave a whole checkpoint.
    async fn write_v2(&mut self) -> Result<Value> {
        let (version, storage) = (self.snapshot.version(), self.snapshot.storage());
        let mut lines = Vec::new();
        self.push_line(&Action::CheckpointMetadata { version }, &mut lines)?;
        lines.extend(self.table_actions().await?);
        for sidecar in self.write_sidecars().await? {
            self.push_line(&Action::Sidecar(&sidecar), &mut lines)?;
        }
        let name = format!("{version:020}.checkpoint.{}.json", storage.context().new_id());
        let size = lines.len() as u64;
        storage.file(&format!("{LOG_FOLDER}/{name}"))?.write(lines).await?;
        self.bytes += size;
        let mut hint = self.hint();
        let now_ms = storage.context().now_ms();
        hint["v2Checkpoint"] =
            json!({"path": name, "sizeInBytes": size, "modificationTime": now_ms});
        Ok(hint)
    }

    async fn write_sidecars(&mut self) -> Result<Vec<Sidecar>> {
        let storage = self.snapshot.storage();
        let layout = Arc::new(Layout::of_files(self.snapshot.definition())?);
        let mut sections = Vec::new();
        for kind in [FileKind::Add, FileKind::Remove] {
            sections.push(self.file_rows(&layout, kind)?.map_ok(move |batch| (kind, batch)));
        }
        let mut batches = futures::stream::iter(sections).flatten();
        let (mut sidecars, mut next) = (Vec::new(), batches.try_next().await?);
        while next.is_some() {
            let path = format!("{}.parquet", storage.context().new_id());
            let location = storage.file(&format!("{SIDECAR_FOLDER}/{path}"))?;
            let mut file = CheckpointFile::new(location.clone(), layout.schema())?;
            while let Some((kind, batch)) = next.take_if(|_| file.rows() < ACTIONS_PER_SIDECAR) {
                self.count(&batch, kind);
                file = file.write(batch).await?;
                next = batches.try_next().await?;
            }
            // Under a new name, only our own write can be there: its reply was lost.
            let size_in_bytes = match file.finish().await? {
                Some(size) => size,
                None => location.head().await?.map_or(0, |written| written.size),
            };
            self.bytes += size_in_bytes;
            let modification_time = storage.context().now_ms();
            sidecars.push(Sidecar { path, size_in_bytes, modification_time });
        }
        Ok(sidecars)
    }

    /// The protocol, metadata, unexpired transactions and live domains, as lines of JSON.
    async fn table_actions(&mut self) -> Result<Vec<u8>> {
        let definition = self.snapshot.definition();
        let (transactions, domains) =
            futures::try_join!(self.snapshot.transactions(), self.snapshot.domains())?;
        let retention_ms = definition.duration_ms(property::TRANSACTION_RETENTION)?;
        let horizon_ms = retention_ms.map(|retention_ms| self.now_ms() - retention_ms);
        // As in Spark, one without a time expires as soon as any does.
        let unexpired = transactions
            .values()
            .filter(|txn| horizon_ms.is_none() || txn.last_updated > horizon_ms);
        let mut lines = Vec::new();
        [Action::Protocol(definition.protocol()), Action::MetaData(definition.metadata())]
            .into_iter()
            .chain(unexpired.map(Action::Txn))
            .chain(domains.values().map(Action::DomainMetadata))
            .try_for_each(|action| self.push_line(&action, &mut lines))?;
        Ok(lines)
    }

    /// The live files or the unexpired tombstones, in batches that are not empty.
    fn file_rows(&self, layout: &Arc<Layout>, kind: FileKind) -> Result<TryStream<RecordBatch>> {
        let horizon_ms = self.now_ms() - self.snapshot.definition().file_retention_ms()?;
        let detail = if kind == FileKind::Add { Detail::Everything } else { Detail::NoStatistics };
        let layout = layout.clone();
        let batches = self.snapshot.replay(kind, detail, move |list, mut rows| {
            if kind == FileKind::Remove {
                let recent = |row| list.time_ms(row) > horizon_ms;
                rows = &rows & &BooleanBuffer::collect_bool(list.len(), recent);
            }
            layout.file_rows(list, rows, kind)
        });
        let filled = batches.try_filter(|batch| future::ready(batch.num_rows() > 0));
        Ok(ahead(filled.boxed(), BATCHES_AHEAD))
    }

    fn push_line(&mut self, action: &Action<'_>, lines: &mut Vec<u8>) -> Result<()> {
        self.actions += 1;
        action.write_line(lines)
    }

    fn count(&mut self, batch: &RecordBatch, kind: FileKind) {
        self.actions += batch.num_rows();
        if kind == FileKind::Add {
            self.live_files += batch.num_rows();
        }
    }

    fn now_ms(&self) -> i64 {
        self.snapshot.storage().context().now_ms()
    }

    fn hint(&self) -> Value {
        json!({
            "version": self.snapshot.version(),
            "size": self.actions,
            "sizeInBytes": self.bytes,
            "numOfAddFiles": self.live_files,
        })
    }
}

/// Points `_last_checkpoint` to the new checkpoint, unless it names a newer one.
async fn announce(snapshot: &Snapshot, hint: &Value) -> Result<()> {
    let file = snapshot.storage().file(LAST_CHECKPOINT)?;
    let named: Option<Version> = (file.read_if_exists().await?)
        .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok()?["version"].as_u64());
    if named > Some(snapshot.version()) {
        return Ok(());
    }
    file.replace(format!("{hint}\n")).await
}
