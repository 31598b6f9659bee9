//! The parts of a state that a cache can keep: parsed commits, and a checkpoint's file lists.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::Arc;

use prodelta_core::cache::CachePart;
use prodelta_core::tasks::TryStream;
use prodelta_core::{Result, Version};
use prodelta_log::DeltaLog;
use prodelta_log::actions::{Actions, FileKind, FileList};
use prodelta_log::checkpoint::{Checkpoint, Detail};
use prodelta_log::checksum::{Checksum, Digest};
use prodelta_log::commits::read_span;
use prodelta_log::segment::LogSegment;

use super::Snapshot;

/// Allows for a commit's actions on the table, beside its schema.
const OTHER_ACTIONS_BYTES: usize = 2048;

/// [`read_span`] through the cache, if there is one.
pub(super) async fn read_commits(
    log: &DeltaLog,
    segment: &LogSegment,
    versions: RangeInclusive<Version>,
    known: Option<Arc<Checksum>>,
    table_id: Option<&str>,
) -> Result<Vec<Arc<Actions>>> {
    let storage = log.storage();
    let Some(cache) = storage.context().cache.as_ref().filter(|_| !versions.is_empty()) else {
        return read_span(log, segment, versions, known).await;
    };
    let table_id = match table_id {
        Some(id) => id.to_owned(),
        // Without a `.crc` file the ID is among what is to be read. The last commit stands in.
        None => match log.commit_bytes(*versions.end()).await? {
            Some(commit) => format!("{:?}", Digest::of(&commit)),
            None => return read_span(log, segment, versions, known).await,
        },
    };
    let ends = [versions.start(), versions.end()].map(|end| (end, segment.commits.get(end)));
    let slot = cache.slot(CachePart::Metadata, &table_id, ("commits", storage.place(), ends));
    if let Some(kept) = slot.get::<Vec<Arc<Actions>>>() {
        return Ok(Vec::clone(&kept));
    }
    let read = read_span(log, segment, versions, known).await?;
    slot.put(read.clone(), read.iter().map(|actions| memory_size(actions)).sum());
    Ok(read)
}

fn memory_size(actions: &Actions) -> usize {
    let schema = actions.metadata.as_ref().map_or(0, |metadata| metadata.schema_string.len());
    actions.files.iter().map(FileList::memory_size).sum::<usize>() + schema + OTHER_ACTIONS_BYTES
}

impl Snapshot {
    /// With the table's ID, tells this state from all others. A log that was put back from a
    /// backup keeps its ID, so the last commit's file counts too.
    #[doc(hidden)]
    pub fn cache_key(&self) -> impl Debug + use<> {
        (self.table_id().to_owned(), self.storage().place(), self.version(), self.0.anchor)
    }

    /// The file lists of this state's `checkpoint`, through the cache if there is one.
    pub(super) fn checkpoint_lists(
        &self,
        checkpoint: &Checkpoint,
        kind: FileKind,
        detail: Detail,
    ) -> TryStream<FileList> {
        let storage = self.storage();
        let Some(cache) = &storage.context().cache else { return checkpoint.files(kind, detail) };
        let commit = self.0.base.segment.commits.get(&checkpoint.version());
        // Two pins of one state differ in the paths under which they keep its files.
        let pin = self.0.base.segment.checkpoints.first().filter(|_| self.is_pinned());
        let source = (storage.place(), checkpoint.version(), commit, pin);
        let key = ("checkpoint", source, kind, &detail);
        let slot = cache.slot(CachePart::Metadata, self.table_id(), key);
        slot.stream(FileList::memory_size, || checkpoint.files(kind, detail))
    }
}
