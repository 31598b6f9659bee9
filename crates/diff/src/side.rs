//! One side of a comparison: a state of a table, or rows from anywhere.

use std::sync::Arc;

use prodelta_core::storage::{Storage, StorageConfig};
use prodelta_core::{Error, Result, Runtime, Schema};
use prodelta_log::configuration::property;
use prodelta_log::{DeltaLog, FileLogStore};
use prodelta_refs::TableHandle;
use prodelta_snapshot::{RowStream, Snapshot};
use prodelta_write::{Input, create, write};
use tempfile::TempDir;

use crate::DiffState;

/// One side of a comparison. Any [`Snapshot`] is one, and [`of_rows`](Self::of_rows) makes one of
/// other rows.
#[derive(Debug, Clone)]
pub struct DiffSide {
    pub(crate) state: Snapshot,
    pub(crate) title: DiffState,
    pub(crate) folder: Option<Arc<TempDir>>,
}

impl From<Snapshot> for DiffSide {
    fn from(state: Snapshot) -> Self {
        let title = DiffState::of(Some(&state), state.storage().to_string());
        Self { state, title, folder: None }
    }
}

impl DiffSide {
    /// Reads `rows`, which reports call `name`.
    ///
    /// They wait as a table in a private temporary folder, which is deleted with the last side or
    /// diff that needs it.
    pub async fn of_rows(
        name: impl Into<String>,
        rows: RowStream,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("prodelta-").tempdir()?;
        let path = folder.path().to_str();
        let path =
            path.ok_or_else(|| Error::invalid("the temporary folder's path is not UTF-8"))?;

        let (name, mut config) = (name.into(), StorageConfig::default());
        config.context.runtime = runtime.clone();
        let table =
            TableHandle::new(DeltaLog::new(Storage::open(path, config)?, Arc::new(FileLogStore)));
        let stored = async {
            let schema = Schema::for_rows_of(&rows.schema())?;
            create(&table, schema).property(property::COMPRESSION, "uncompressed").await?;
            write(&table, Input::from(rows)).await?;
            table.latest().await
        };
        let state = stored.await.map_err(Error::without_table)?;
        Ok(Self { state, title: DiffState::of(None, name), folder: Some(Arc::new(folder)) })
    }

    /// The columns.
    pub fn schema(&self) -> &Schema {
        self.state.schema()
    }
}
