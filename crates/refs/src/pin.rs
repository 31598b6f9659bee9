//! Pins: states whose files vacuum must keep. Each has its own checkpoint outside every log, so
//! that it outlives the log's clean-up.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::Location;
use prodelta_core::tasks::TryStream;
use prodelta_core::{Error, Result, Version};
use prodelta_log::actions::FileKind;
use prodelta_log::checkpoint::Detail;
use prodelta_log::segment::{CheckpointFiles, LogSegment};
use prodelta_snapshot::Snapshot;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::store::{read, to_bytes};
use crate::{CommitId, Lineage, MAIN, RefStore};

pub(crate) const PIN_FOLDER: &str = "_pins";

/// A state whose files vacuum keeps.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    /// The UUID in the names of the pin's files.
    pub id: String,
    /// The ID of the tag, or of the table that was forked from this state or merged it.
    pub holder: String,
    /// The pinned state.
    pub state: CommitId,
    /// The ancestry of that state, by which a merge finds its base.
    pub lineage: Lineage,
    /// The log whose folder the checkpoint's paths are relative to: that of the state, or that of a
    /// deep branch which copied it.
    pub home: String,
    /// The size of the checkpoint, in bytes.
    pub size: u64,
    /// Whether the checkpoint refers to links or copies under `_kept/`, in place of the files that
    /// another engine's vacuum could delete.
    #[serde(default)]
    pub kept: bool,
}

impl RefStore {
    /// Every published pin, in no order.
    pub async fn pins(&self) -> Result<Vec<Pin>> {
        Ok(self.read_all(PIN_FOLDER).await?.into_iter().map(|(.., pin)| pin).collect())
    }

    /// The pin of the tag with this `id`. It is an error if it is missing.
    pub async fn pin(&self, id: &str) -> Result<Pin> {
        let file = self.main().file(&pin_path(id, "json")?)?;
        let gone = || Error::corrupt("the tag's pin is missing").with_file(&file);
        read(&file).await?.ok_or_else(gone)
    }

    /// The location of the checkpoint of the pin `id`.
    pub fn pin_checkpoint(&self, id: &str) -> Result<Location> {
        self.main().file(&pin_path(id, "parquet")?)
    }

    /// Makes `pin` visible to vacuum and to merges. Its checkpoint must be written already, and
    /// [`Self::check_kept`] must follow.
    pub async fn publish(&self, pin: &Pin) -> Result<()> {
        self.main().file(&pin_path(&pin.id, "json")?)?.write(to_bytes(pin)?).await
    }

    /// Hides the pin `id` from vacuum and merges, but leaves its checkpoint.
    pub async fn unpublish(&self, id: &str) -> Result<()> {
        self.main().file(&pin_path(id, "json")?)?.delete().await
    }

    /// Deletes the pin `id`, and then its checkpoint, so that no published pin lacks one.
    pub async fn release(&self, id: &str) -> Result<()> {
        self.unpublish(id).await?;
        self.pin_checkpoint(id)?.delete().await
    }

    /// Reads the pinned state from its checkpoint, without the log.
    pub async fn pinned(&self, pin: &Pin) -> Result<Snapshot> {
        let (up, version) = (if pin.home == MAIN { "" } else { "../../" }, pin.state.version);
        let files = vec![(format!("{up}{}", pin_path(&pin.id, "parquet")?), pin.size)];
        let checkpoints = vec![CheckpointFiles { version, files }];
        // The segment covers no commit, so a reader that needs commits lists the log itself.
        let mut segment = LogSegment::empty(Version::MAX);
        segment.checkpoints = checkpoints;
        Snapshot::from_segment(&self.log(&pin.home)?, Arc::new(segment), version).await
    }
}

/// The path of a pin's file. `id` was read from storage, so it is checked not to lead out of the
/// folder.
fn pin_path(id: &str, extension: &str) -> Result<String> {
    Uuid::try_parse(id)
        .map_err(|error| Error::corrupt(format!("`{id}` is no pin's ID")).with_source(error))?;
    Ok(format!("{PIN_FOLDER}/{id}.{extension}"))
}

/// Where the live data files of `state` and their deletion vectors are. Some come twice.
pub fn locations(state: &Snapshot) -> TryStream<Location> {
    let storage = state.storage().clone();
    let lists = state.replay(FileKind::Add, Detail::NoStatistics, move |list, rows| {
        let mut found = Vec::new();
        for row in rows.set_indices() {
            found.push(storage.resolve(list.path(row))?);
            let vector = list.deletion_vector(row).map(|vector| vector.location(&storage));
            found.extend(vector.transpose()?.flatten());
        }
        Ok(stream::iter(found).map(Ok::<_, Error>))
    });
    lists.try_flatten().boxed()
}

/// The files of `state` that do not exist. Files in `seen` are skipped, and the checked ones are
/// added to it.
pub async fn missing_files(
    state: &Snapshot,
    seen: &mut HashSet<Location>,
) -> Result<Vec<Location>> {
    let unseen = locations(state).try_filter(|file| future::ready(seen.insert(file.clone())));
    let checks =
        unseen.map_ok(|file| async move { Ok(file.head().await?.is_none().then_some(file)) });
    let missing = checks.try_buffered(state.storage().concurrency()).try_filter_map(future::ok);
    missing.boxed().try_collect().await
}
