//! A main table with its branches, tags and pins (spec/branches.md).

mod census;
mod kept;
mod lineage;
mod name;
mod notice;
mod pin;
mod record;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_log::storage::{FileInfo, Location, Storage};
use prodelta_log::{Error, Result, versioned};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::census::{Census, Head};
pub use self::kept::{KEPT_FOLDER, split_kept};
pub use self::lineage::{LINEAGE_PREFIX, Lineage};
pub use self::name::{MAIN, check_name};
pub use self::notice::{Doomed, Notice};
pub use self::pin::{Pin, locations, missing_files};
pub use self::record::{Kind, Place, Record, Status};

pub const BRANCH_FOLDER: &str = "_branches";
const FORMAT_VERSION: u32 = 1;
/// How long what an unfinished operation wrote is respected.
const GRACE_MS: i64 = 7 * 86_400_000;

/// The main table's folder, from which all else is found.
#[derive(Debug, Clone)]
pub struct Family {
    main: Storage,
}

impl Family {
    /// The family of `table`, which may be the main table or a branch. No request is made.
    pub fn of(table: &Storage) -> Self {
        Self { main: table.above(BRANCH_FOLDER).map_or(table.clone(), |(main, _)| main) }
    }

    /// `main`, or the name of the branch at `table`.
    pub fn name_of(table: &Storage) -> String {
        table.above(BRANCH_FOLDER).map_or(MAIN.to_owned(), |(_, name)| name)
    }

    pub fn main(&self) -> &Storage {
        &self.main
    }

    /// The table of `main` or of a branch, which need not exist.
    pub fn log(&self, name: &str) -> Result<Storage> {
        if name == MAIN {
            return Ok(self.main.clone());
        }
        check_name(name)?;
        self.main.below(&format!("{BRANCH_FOLDER}/{name}"))
    }

    /// The JSON files in `folder`, in no order. Those that go while it is read are left out.
    async fn read_all<T: DeserializeOwned + Send + 'static>(
        &self,
        folder: &str,
    ) -> Result<Vec<(Location, FileInfo, T)>> {
        let mut files = Vec::new();
        for (name, info) in self.main.list_folder(folder, "").await? {
            if name.ends_with(".json") && !name.starts_with('.') {
                files.push((self.main.file(&format!("{folder}/{name}"))?, info));
            }
        }
        let reads = stream::iter(files).map(|(file, info)| async move {
            Ok::<_, Error>(read(&file).await?.map(|content| (file, info, content)))
        });
        let read: Vec<_> = reads.buffered(self.main.concurrency()).boxed().try_collect().await?;
        Ok(read.into_iter().flatten().collect())
    }

    fn is_stale(&self, file: &FileInfo) -> bool {
        file.modified_ms.saturating_add(GRACE_MS) < self.main.context().now_ms()
    }
}

async fn read<T: DeserializeOwned>(file: &Location) -> Result<Option<T>> {
    let Some(bytes) = file.read_if_exists().await? else { return Ok(None) };
    versioned::from_json(FORMAT_VERSION, &bytes, "the file").map_err(|error| {
        error
            .with_file(file)
            .with_hint("Restore it from a backup. Without it, vacuum may delete what it protects.")
    })
}

fn to_bytes(content: &impl Serialize) -> Result<bytes::Bytes> {
    versioned::to_json(FORMAT_VERSION, content).map(Into::into)
}
