//! Opening and reading a table.

use std::ffi::OsStr;

use prodelta_refs::{Resolved, TableHandle};
use prodelta_snapshot::TooLate;

use crate::log::DeltaLog;
use crate::{Error, Ref, Result, Runtime, Snapshot, TableOptions, Verify};

/// A Delta table at a path or URL.
///
/// It is cheap to clone, and remembers the last state that it saw, so that each operation reads
/// only the commits made since.
#[derive(Debug, Clone)]
pub struct Table {
    pub(crate) handle: TableHandle,
}

impl Table {
    /// Opens the table at a path, at a `file`, `s3`, `gs`, `az`, `abfss` or `https` URL, or under the
    /// name `uc://CATALOG.SCHEMA.TABLE` in Unity Catalog.
    ///
    /// Fails with [`NotFound`](crate::ErrorKind::NotFound) if there is none.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        let table = Self::new(location)?;
        table.snapshot().await?;
        Ok(table)
    }

    /// The table at `location`, which need not exist yet. Storage is not contacted.
    pub fn new(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::with_options(location, TableOptions::new())
    }

    /// Like [`new`](Self::new), with credentials, limits or a store of the caller's.
    pub fn with_options(location: impl AsRef<OsStr>, options: TableOptions) -> Result<Self> {
        let location = location.as_ref();
        let not_text = || Error::invalid(format!("the location {location:?} is not UTF-8"));
        Ok(Self {
            handle: TableHandle::new(options.connect(location.to_str().ok_or_else(not_text)?)?),
        })
    }

    /// The table or branch that `state` was read from, with the same options.
    pub fn of(state: &Snapshot) -> Self {
        Self { handle: TableHandle::of(state) }
    }

    /// The path or URL, as it was given. For a branch, it is the branch's folder.
    pub fn location(&self) -> String {
        self.handle.storage().to_string()
    }

    /// Whether the location holds a table.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.snapshot_if_exists().await?.is_some())
    }

    /// The latest state.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.handle.latest().await
    }

    /// The latest state, or `None` if the location holds no table, or one that its lake has dropped.
    pub async fn snapshot_if_exists(&self) -> Result<Option<Snapshot>> {
        match self.handle.latest_if_exists().await? {
            Some(latest) if prodelta_write::is_dropped(&latest).await? => Ok(None),
            latest => Ok(latest),
        }
    }

    /// The state at a version or a time.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |table, _| {
    /// table.delete("amount > 100").await?;
    ///
    /// let scan = table.at(0).await?.scan().columns(["id"]).filter("amount > 10");
    /// let batches = scan.stream().await?.into_batches().await?;
    /// assert_eq!((batches[0].num_rows(), batches[0].num_columns()), (2, 1));
    /// # Ok(()) });
    /// ```
    pub async fn at(&self, state: impl Into<Ref>) -> Result<Snapshot> {
        self.handle.at(&state.into()).await
    }

    /// A name for the same state, which later commits do not move. Read through it to see one
    /// state several times, or on several machines.
    ///
    /// A time after the last commit stands for the latest state, as it does at the end of a feed.
    pub async fn pin(&self, state: impl Into<Ref>) -> Result<Ref> {
        self.handle.pin(&state.into(), TooLate::TakeLatest).await
    }

    /// The table or branch whose latest state `state` names. `None` for a version, a time or a tag.
    pub async fn head_of(&self, state: impl Into<Ref>) -> Result<Option<Self>> {
        let located = self.handle.locate(&state.into(), TooLate::TakeLatest).await?;
        Ok((located.point == Resolved::Latest).then(|| Self { handle: located.table }))
    }

    /// The table's log, for tools that work on actions. See [`log`](crate::log).
    pub fn log(&self) -> &DeltaLog {
        self.handle.log()
    }

    /// The memory, threads and requests that the table's operations share.
    pub fn runtime(&self) -> &Runtime {
        self.handle.storage().runtime()
    }

    /// Checks the table for damage, and lists all that it finds.
    pub fn verify(&self) -> Verify {
        prodelta_verify::verify(self.handle.log())
    }
}

#[doc(hidden)]
impl From<&Table> for TableHandle {
    fn from(table: &Table) -> Self {
        table.handle.clone()
    }
}
