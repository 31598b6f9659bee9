//! Keeps a table in PostgreSQL or SQLite equal to a Delta table or a view.
//!
//! The *copy* is loaded in bulk once, and then gets net changes. Each round is one database
//! transaction that also stores how far the copy has got, so a kill loses and doubles nothing.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> prodelta::Result<()> {
//! # let temporary = tempfile::tempdir()?;
//! # let folder = temporary.path().display();
//! use prodelta::{Input, Table};
//! use prodelta_sync::DatabaseSync;
//!
//! let table = Table::new(format!("{folder}/orders"))?;
//! table.append(Input::from_json([r#"{"id": 1}"#, r#"{"id": 2}"#])).await?;
//! let url = format!("sqlite://{folder}/shop.db");
//! let mut sync = DatabaseSync::new(&table, &url, "orders")?.key(["id"]);
//! assert_eq!(sync.catch_up().await?.inserted, 2);
//!
//! table.delete("id = 1").await?;
//! assert_eq!(sync.catch_up().await?.deleted, 1);
//! # Ok(()) }
//! ```

mod changes;
mod database;
mod postgres;
mod record;
mod round;
mod schema;
mod sqlite;

use std::fmt;
use std::time::{Duration, Instant};

use prodelta::{Cursor, Result, Table, Version};

use crate::database::Address;

/// The copy of one table in one database. `Debug` shows no password.
#[derive(Debug)]
pub struct DatabaseSync {
    table: Table,
    address: Address,
    into: String,
    key: Option<Vec<String>>,
    /// Whether the next round loads all rows, whatever the copy has.
    reloads: bool,
    /// Where the last round left the copy, and when.
    reached: Option<(Cursor, Instant)>,
}

/// While the table stands still, the copy is looked at this often, as it may have been dropped.
const IDLE_CHECK: Duration = Duration::from_secs(5);

/// What one round did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Synced {
    /// The version of the table that the copy now equals.
    pub version: Version,
    /// How it got there.
    pub mode: SyncMode,
    /// The rows that were inserted. In a load, these are all.
    pub inserted: u64,
    /// The rows that were updated.
    pub updated: u64,
    /// The rows that were deleted, not counting those that a load replaced.
    pub deleted: u64,
    /// Why a copy that existed was loaded again.
    pub reload_reason: Option<String>,
}

/// How a copy was brought up to date.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncMode {
    /// All rows were loaded.
    Full,
    /// The net change was applied.
    Incremental,
    /// It was up to date.
    Unchanged,
}

impl DatabaseSync {
    /// A copy of `table` called `into`, in the database at a `postgres://` or `sqlite://` URL.
    /// Neither is contacted. For PostgreSQL, the name may be `SCHEMA.TABLE`.
    pub fn new(table: &Table, url: &str, into: impl Into<String>) -> Result<Self> {
        let (table, address) = (table.clone(), Address::parse(url)?);
        Ok(Self { table, address, into: into.into(), key: None, reloads: false, reached: None })
    }

    /// The columns that identify a row, which get a unique index.
    ///
    /// The default is the key that the copy was made with, or else the table property
    /// `prodelta.key`. Without any, each round that removes rows reads the whole copy.
    #[must_use]
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        (self.key, self.reached) = (Some(columns.into_iter().map(Into::into).collect()), None);
        self
    }

    /// Makes the next round load all rows again, which mends a copy that was changed by hand.
    #[must_use]
    pub fn reload(self) -> Self {
        Self { reloads: true, reached: None, ..self }
    }

    /// Makes the copy equal to the table's latest state, and creates it if there is none.
    ///
    /// While the table stays where the last call left it, the database is contacted only every few
    /// seconds. After an error, or if the future is dropped, the copy is at its old version or at
    /// the new one.
    #[tracing::instrument(name = "sync", skip_all, fields(table = %self.table.location()))]
    pub async fn catch_up(&mut self) -> Result<Synced> {
        let state = self.table.snapshot().await?;
        if let Some((reached, when)) = &self.reached
            && when.elapsed() < IDLE_CHECK
            && *reached == Cursor::of(&state).await?
        {
            return Ok(Synced::new(state.version(), SyncMode::Unchanged));
        }
        let (synced, reached) = round::run(self).await?;
        (self.reloads, self.reached) = (false, Some((reached, Instant::now())));
        Ok(synced)
    }
}

impl Synced {
    fn new(version: Version, mode: SyncMode) -> Self {
        Self { version, mode, inserted: 0, updated: 0, deleted: 0, reload_reason: None }
    }
}

impl fmt::Display for SyncMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "full",
            Self::Incremental => "incremental",
            Self::Unchanged => "unchanged",
        })
    }
}
