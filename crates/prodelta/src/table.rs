//! Opening and reading a table.

use std::ffi::OsStr;

use prodelta_snapshot::HeldTable;

use crate::{Error, Ref, Result, Snapshot, TableOptions, Verify};

/// A Delta table at a path or URL.
///
/// It is cheap to clone, and remembers the last state that it saw, so that each operation reads
/// only the commits made since.
#[derive(Debug, Clone)]
pub struct Table {
    pub(crate) held: HeldTable,
}

impl Table {
    /// Opens the table at a path, or at a `file`, `s3`, `gs`, `az` or `abfss` URL.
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
        Ok(Self { held: HeldTable::new(options.connect(location.to_str().ok_or_else(not_text)?)?) })
    }

    /// The path or URL, as it was given. For a branch, it is the branch's folder.
    pub fn location(&self) -> String {
        self.held.storage().to_string()
    }

    /// Whether the location holds a table.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.held.latest_if_exists().await?.is_some())
    }

    /// The latest state.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.held.latest().await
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
        self.held.at(&state.into()).await
    }

    /// Checks the table for damage, and lists all that it finds.
    pub fn verify(&self) -> Verify {
        Verify::new(self.held.storage())
    }
}

#[doc(hidden)]
impl From<&Table> for HeldTable {
    fn from(table: &Table) -> Self {
        table.held.clone()
    }
}
