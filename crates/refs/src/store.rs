//! A main table with its branches, tags and pins (spec/branches.md).

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::storage::{FileInfo, Location, Storage};
use prodelta_core::versioned::Format;
use prodelta_core::{Error, Result};
use prodelta_log::DeltaLog;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{MAIN, check_name};

/// The folder within the main table that has a subfolder for each branch.
pub const BRANCH_FOLDER: &str = "_branches";
const FORMAT: Format = Format { name: "the file", field: "formatVersion", versions: 1..=1 };
/// How long the intents and pins of an unfinished operation count. After that, its process is taken
/// to be dead.
const GRACE_MS: i64 = 7 * 86_400_000;

/// The branches, tags and pins of one main table.
#[derive(Debug, Clone)]
pub struct RefStore {
    main_log: DeltaLog,
}

impl RefStore {
    /// The store that `log` belongs to, which may be the main table's log or a branch's. No request
    /// is made.
    pub fn of(log: &DeltaLog) -> Self {
        let main = log.storage().above(BRANCH_FOLDER);
        Self { main_log: main.map_or(log.clone(), |(main, _)| log.of_table(main)) }
    }

    /// `main`, or the name of the branch at `table`.
    pub fn name_of(table: &Storage) -> String {
        table.above(BRANCH_FOLDER).map_or(MAIN.to_owned(), |(_, name)| name)
    }

    /// The main table's folder.
    pub fn main(&self) -> &Storage {
        self.main_log.storage()
    }

    /// Like [`Self::main`], for a step that may come before any read of the log.
    pub(crate) async fn located(&self) -> Result<&Storage> {
        self.main_log.located().await
    }

    /// The log of `main` or of a branch, which need not exist.
    pub fn log(&self, name: &str) -> Result<DeltaLog> {
        if name == MAIN {
            return Ok(self.main_log.clone());
        }
        check_name(name)?;
        Ok(self.main_log.of_table(self.main().below(&format!("{BRANCH_FOLDER}/{name}"))?))
    }

    /// Parses the JSON files in `folder`, in no order. A file that is deleted after the listing is
    /// left out.
    pub(crate) async fn read_all<T: DeserializeOwned + Send + 'static>(
        &self,
        folder: &str,
    ) -> Result<Vec<(Location, FileInfo, T)>> {
        let mut files = Vec::new();
        for (name, info) in self.located().await?.list_folder(folder, "").await? {
            if name.ends_with(".json") && !name.starts_with('.') {
                files.push((self.main().file(&format!("{folder}/{name}"))?, info));
            }
        }
        let reads = stream::iter(files).map(|(file, info)| async move {
            Ok::<_, Error>(read(&file).await?.map(|content| (file, info, content)))
        });
        let read: Vec<_> = reads.buffered(self.main().concurrency()).boxed().try_collect().await?;
        Ok(read.into_iter().flatten().collect())
    }

    pub(crate) fn is_stale(&self, file: &FileInfo) -> bool {
        file.modified_ms.saturating_add(GRACE_MS) < self.main().context().now_ms()
    }
}

pub(crate) async fn read<T: DeserializeOwned>(file: &Location) -> Result<Option<T>> {
    let Some(bytes) = file.read_if_exists().await? else { return Ok(None) };
    FORMAT.from_json(&bytes).map_err(|error| {
        error
            .with_file(file)
            .with_hint("Restore it from a backup. Without it, vacuum may delete what it protects.")
    })
}

pub(crate) fn to_bytes(content: &impl Serialize) -> Result<bytes::Bytes> {
    FORMAT.to_json(content).map(Into::into)
}
