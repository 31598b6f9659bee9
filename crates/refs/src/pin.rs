//! States that are kept, each with a checkpoint of its own outside every log.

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
    pub id: String,
    /// The ID of the tag, or of the table that was forked from this state or merged it.
    pub holder: String,
    pub state: CommitId,
    pub lineage: Lineage,
    /// The log to which the checkpoint's paths are relative: the state's, or a deep copy's.
    pub home: String,
    /// The checkpoint's, in bytes.
    pub size: u64,
    /// Whether the checkpoint names no file that another engine's vacuum can delete.
    #[serde(default)]
    pub kept: bool,
}

impl RefStore {
    pub async fn pins(&self) -> Result<Vec<Pin>> {
        Ok(self.read_all(PIN_FOLDER).await?.into_iter().map(|(.., pin)| pin).collect())
    }

    /// The pin of a tag.
    pub async fn pin(&self, id: &str) -> Result<Pin> {
        let file = self.main().file(&pin_path(id, "json")?)?;
        let gone = || Error::corrupt("the tag's pin is missing").with_file(&file);
        read(&file).await?.ok_or_else(gone)
    }

    pub fn pin_checkpoint(&self, id: &str) -> Result<Location> {
        self.main().file(&pin_path(id, "parquet")?)
    }

    /// Makes `pin` count. Its checkpoint must be written already.
    pub async fn publish(&self, pin: &Pin) -> Result<()> {
        self.main().file(&pin_path(&pin.id, "json")?)?.write(to_bytes(pin)?).await
    }

    pub async fn unpublish(&self, id: &str) -> Result<()> {
        self.main().file(&pin_path(id, "json")?)?.delete().await
    }

    pub async fn release(&self, id: &str) -> Result<()> {
        self.unpublish(id).await?;
        self.pin_checkpoint(id)?.delete().await
    }

    /// The pinned state. No log is read.
    pub async fn pinned(&self, pin: &Pin) -> Result<Snapshot> {
        let (up, version) = (if pin.home == MAIN { "" } else { "../../" }, pin.state.version);
        let files = vec![(format!("{up}{}", pin_path(&pin.id, "parquet")?), pin.size)];
        let checkpoints = vec![CheckpointFiles { version, files }];
        // It says nothing of any commit, so whoever wants those lists the log.
        let mut segment = LogSegment::empty(Version::MAX);
        segment.checkpoints = checkpoints;
        Snapshot::from_segment(&self.log(&pin.home)?, Arc::new(segment), version).await
    }
}

/// An ID comes from a file, and must not lead out of the folder.
fn pin_path(id: &str, extension: &str) -> Result<String> {
    Uuid::try_parse(id).map_err(|_| Error::corrupt(format!("`{id}` is no pin's ID")))?;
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

/// The files of `state` that do not exist. Those in `seen` are not asked for, and the others join it.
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
