//! A folder of tables that are branched, read and committed to as one.

use std::ffi::OsStr;

use futures::stream::BoxStream;
use prodelta_lake::LakeHandle;
pub use prodelta_lake::{
    CreateLakeRef, DeleteLakeRef, LakeCheck, LakeCommit, LakeCommitStatus, LakeDiff,
    LakeDiffReport, LakeMergeReport, LakeOutcome, LakeRefInfo, LakeSnapshot, LakeTransaction,
    MergeLake, ReadLake, RecoverLake, TableDiff, TableDiffKind,
};
use prodelta_refs::RefKind;
pub use prodelta_write::DropTable;

use crate::{Ref, Result, Runtime, Table, TableOptions};

/// A folder of tables with branches, tags and commits that span them. Cheap to clone.
///
/// Each table stays an ordinary Delta table. A reader of the lake sees all or nothing of a lake
/// commit, while a reader of single tables sees its parts land one by one.
///
/// ```
/// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
/// # use doc::orders;
/// # doc::run(async |_, folder| {
/// let lake = prodelta::Lake::new(folder)?;
/// lake.create().await?;
///
/// lake.create_branch("load").await?;
/// let load = lake.branch("load")?;
/// load.table("orders")?.append(orders(&[(4, "open", 42)])).await?;
/// load.table("returns")?.append(orders(&[(1, "returned", 30)])).await?;
/// assert_eq!(lake.snapshot().await?.tables().count(), 1);
///
/// let report = lake.merge_branch(prodelta::Ref::named("load")).await?;
/// assert_eq!(Vec::from_iter(report.outcome.tables.keys()), ["orders", "returns"]);
/// # Ok(()) });
/// ```
#[derive(Debug, Clone)]
pub struct Lake {
    handle: LakeHandle,
}

impl Lake {
    /// Opens the lake at a path or URL. Fails with [`NotFound`](crate::ErrorKind::NotFound) if there
    /// is none.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        let lake = Self::new(location)?;
        lake.snapshot().only(|_| false).await?;
        Ok(lake)
    }

    /// The lake at `location`, which need not exist yet. Storage is not contacted.
    pub fn new(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::with_options(location, TableOptions::new())
    }

    /// Like [`new`](Self::new), with options for all of its tables.
    pub fn with_options(location: impl AsRef<OsStr>, options: TableOptions) -> Result<Self> {
        Ok(Self { handle: LakeHandle::new(Table::with_options(location, options)?.log().clone())? })
    }

    /// The path or URL, as it was given.
    pub fn location(&self) -> String {
        self.handle.root().to_string()
    }

    /// The memory, threads and requests that the operations on its tables share.
    pub fn runtime(&self) -> &Runtime {
        self.handle.root().storage().runtime()
    }

    /// Whether the location holds a lake.
    pub async fn exists(&self) -> Result<bool> {
        self.handle.exists().await
    }

    /// Makes the folder a lake. The tables directly in it belong to the lake, and are not changed.
    pub async fn create(&self) -> Result<LakeOutcome> {
        self.handle.create().await
    }

    /// A branch, or `main`, as a lake on which every read and write works. Storage is not contacted.
    pub fn branch(&self, name: impl AsRef<str>) -> Result<Self> {
        Ok(Self { handle: self.handle.on(name.as_ref())? })
    }

    /// The table `name` on this branch. Writing to it creates it.
    ///
    /// It is a single table, so to read several in one state take a [`snapshot`](Self::snapshot).
    pub fn table(&self, name: impl AsRef<str>) -> Result<Table> {
        Ok(Table { handle: self.handle.table(name.as_ref())? })
    }

    /// Removes the table `name` from this branch, in one commit to that table.
    pub fn drop_table(&self, name: impl AsRef<str>) -> Result<DropTable> {
        Ok(prodelta_write::drop_table(&self.handle.table(name.as_ref())?))
    }

    /// The latest state of every table.
    pub fn snapshot(&self) -> ReadLake {
        self.at(Ref::latest())
    }

    /// The state of every table at a branch, a tag, a lake commit or a time.
    pub fn at(&self, state: impl Into<Ref>) -> ReadLake {
        prodelta_lake::read(&self.handle, state.into())
    }

    /// The lake commits to all branches, newest first.
    pub async fn history(&self) -> Result<BoxStream<'static, Result<LakeCommit>>> {
        prodelta_lake::history(&self.handle).await
    }

    /// Creates a branch in every table.
    pub fn create_branch(&self, name: impl Into<String>) -> CreateLakeRef {
        prodelta_lake::create_ref(&self.handle, RefKind::Branch, name.into())
    }

    /// The branches other than `main`, by name.
    pub async fn branches(&self) -> Result<Vec<LakeRefInfo>> {
        prodelta_lake::list_refs(&self.handle, RefKind::Branch).await
    }

    /// Deletes a branch with its files.
    pub fn delete_branch(&self, name: impl Into<String>) -> DeleteLakeRef {
        prodelta_lake::delete_ref(&self.handle, RefKind::Branch, name.into())
    }

    /// Gives `state` a name, and keeps every table of it from vacuum and log clean-up.
    pub fn create_tag(&self, name: impl Into<String>, state: impl Into<Ref>) -> CreateLakeRef {
        prodelta_lake::create_ref(&self.handle, RefKind::Tag, name.into()).from(state)
    }

    /// The tags, by name.
    pub async fn tags(&self) -> Result<Vec<LakeRefInfo>> {
        prodelta_lake::list_refs(&self.handle, RefKind::Tag).await
    }

    /// Deletes a tag.
    pub async fn delete_tag(&self, name: impl Into<String>) -> Result<()> {
        prodelta_lake::delete_ref(&self.handle, RefKind::Tag, name.into()).await
    }

    /// Compares two states, table by table.
    pub fn diff(&self, from: impl Into<Ref>, to: impl Into<Ref>) -> LakeDiff {
        prodelta_lake::diff(&self.handle, from.into(), to.into())
    }

    /// Merges `source`, a state of another branch, into this one as one lake commit.
    pub fn merge_branch(&self, source: impl Into<Ref>) -> MergeLake {
        prodelta_lake::merge(&self.handle, source.into())
    }

    /// Starts a transaction over any of the tables.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # use doc::orders;
    /// # doc::run(async |_, folder| {
    /// # let lake = prodelta::Lake::new(folder)?;
    /// # lake.create().await?;
    /// # lake.table("archive")?.append(orders(&[])).await?;
    /// let mut transaction = lake.transaction().await?;
    /// let void = transaction.scan("orders", "status = 'void'").await?.stream().await?;
    /// transaction.run(lake.table("archive")?.append(void)).await?;
    /// transaction.run(lake.table("orders")?.delete("status = 'void'")).await?;
    /// assert_eq!(transaction.message("archive void orders").await?.tables.len(), 2);
    /// # Ok(()) });
    /// ```
    pub async fn transaction(&self) -> Result<LakeTransaction> {
        prodelta_lake::transaction(&self.handle).await
    }

    /// Finishes a lake commit whose writer was killed. Every writer of the lake does that first.
    pub fn recover(&self) -> RecoverLake {
        prodelta_lake::recover(&self.handle)
    }
}
