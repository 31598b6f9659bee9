//! One table of the catalog as a [`LogStore`]: finding it, and reading its log.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::future::BoxFuture;
use prodelta_core::storage::{Location, Storage, StorageConfig, no_such_name};
use prodelta_core::{Error, Result, Version};
use prodelta_log::segment::{CommitSource, LOG_FOLDER, LogSegment};
use prodelta_log::{CommitOutcome, FileLogStore, LogStore, Maintenance, PreparedCommit};
use prodelta_refs::{BRANCH_FOLDER, MAIN, RefStore};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::api::{Api, Entry, Tail};
use crate::client::Client;
use crate::create::StagingTable;
use crate::name::TableName;
use crate::vending::Vendor;

#[derive(Debug)]
pub(crate) struct UnityTable {
    pub(crate) client: Client,
    pub(crate) name: TableName,
    config: StorageConfig,
    api: OnceCell<Api>,
    /// The newest that the catalog has given. Its ID and location never change.
    entry: Mutex<Option<Entry>>,
    /// The folder that the catalog has set aside for the table, until a first commit takes it.
    pub(crate) staging: tokio::sync::Mutex<Option<StagingTable>>,
    /// The changes to an external table's definition that the catalog has yet to hear of.
    pub(crate) unreported: Mutex<Vec<Value>>,
}

impl UnityTable {
    pub(crate) fn new(client: Client, name: TableName, config: StorageConfig) -> Self {
        let (api, entry, staging, unreported) = Default::default();
        Self { client, name, config, api, entry, staging, unreported }
    }

    pub(crate) async fn api(&self) -> Result<Api> {
        self.api.get_or_try_init(|| self.client.negotiate(&self.name)).await.copied()
    }

    pub(crate) fn known(&self) -> Option<Entry> {
        lock(&self.entry).clone()
    }

    /// Asks the catalog for the table's entry.
    pub(crate) async fn load(&self, table: &Storage) -> Result<Option<Entry>> {
        let entry = self.client.load(&self.name, self.api().await?).await?;
        entry.map(|entry| self.learn(table, entry)).transpose()
    }

    pub(crate) async fn known_or_loaded(&self, table: &Storage) -> Result<Entry> {
        match self.known() {
            Some(entry) => Ok(entry),
            None => self.load(table).await?.ok_or_else(no_such_name),
        }
    }

    /// Keeps `entry`, and makes `table` lead to its folder.
    pub(crate) fn learn(&self, table: &Storage, entry: Entry) -> Result<Entry> {
        let mut known = lock(&self.entry);
        let latest = |entry: &Entry| entry.tail.as_ref().map(|tail| tail.latest);
        match &*known {
            // States that were read before would continue with the commits of another table.
            Some(old) if (&old.id, &old.location) != (&entry.id, &entry.location) => {
                return Err(replaced());
            }
            // Replies can overtake each other.
            Some(old) if latest(old) > latest(&entry) => return Ok(entry),
            Some(_) => {}
            None => {
                let vendor = match entry.api {
                    Api::Delta => Vendor::Table(self.name.path()),
                    Api::General => Vendor::General(entry.id.clone()),
                };
                self.bind(table, &entry.location, vendor)?;
            }
        }
        Ok(known.insert(entry).clone())
    }

    /// Makes `table` lead to the folder of a table that is being created, unless it exists by now.
    pub(crate) fn bind_staging(
        &self,
        table: &Storage,
        location: &str,
        vendor: Vendor,
    ) -> Result<bool> {
        let known = lock(&self.entry);
        if known.is_none() {
            self.bind(table, location, vendor)?;
        }
        Ok(known.is_none())
    }

    fn bind(&self, table: &Storage, location: &str, vendor: Vendor) -> Result<()> {
        if location.trim_end_matches('/').rsplit('/').nth(1) == Some(BRANCH_FOLDER) {
            return Err(Error::unsupported("the catalog's entry is a branch of another table")
                .with_hint("Register that table, and name the branch when you open it."));
        }
        let mut config = self.config.clone();
        if !config.options.has_credentials() {
            config.options.credentials = Some(vendor.into_source(&self.client, location));
        }
        table.bind(location, &config)
    }

    /// The log from `from` on, or else a part that can rebuild `version`.
    async fn list(
        &self,
        table: &Storage,
        from: Option<Version>,
        version: Option<Version>,
    ) -> Result<LogSegment> {
        let Some(entry) = self.load(table).await? else {
            return Ok(LogSegment::empty(from.unwrap_or(0)));
        };
        // The catalog is asked first, so that the listing has all that it has forgotten.
        let tail = entry.tail.filter(|_| is_main(table));
        let version = version.into_iter().chain(tail.as_ref().map(|tail| tail.latest)).min();
        let mut segment = match from {
            Some(from) => FileLogStore.segment(table, from).await?,
            None => FileLogStore.segment_for(table, version).await?,
        };
        let Some(Tail { latest, staged }) = tail else { return Ok(segment) };
        segment.truncate(latest);
        for (&version, commit) in staged.range(segment.from..) {
            let published =
                segment.commits.get(&version).filter(|it| it.size == commit.info().size);
            let source = CommitSource::Staged(staged_file(table, &commit.file_name)?);
            segment.insert_commit(version, published.copied().unwrap_or(commit.info()), source);
        }
        if segment.from <= latest && segment.latest() != Some(latest) {
            let message = format!("the catalog has version {latest}, which `{LOG_FOLDER}` lacks");
            return Err(Error::corrupt(message));
        }
        Ok(segment)
    }

    async fn source(&self, table: &Storage, version: Version) -> Result<Option<CommitSource>> {
        let is_covered = |entry: &Entry| entry.covers(version);
        let entry = match self.known().filter(is_covered) {
            Some(entry) => Some(entry),
            None => self.load(table).await?.filter(is_covered),
        };
        let Some(entry) = entry else { return Ok(None) };
        let staged =
            entry.tail.filter(|_| is_main(table)).and_then(|mut it| it.staged.remove(&version));
        Ok(Some(match staged {
            Some(commit) => CommitSource::Staged(staged_file(table, &commit.file_name)?),
            None => CommitSource::Published,
        }))
    }
}

impl LogStore for UnityTable {
    fn segment<'a>(
        &'a self,
        table: &'a Storage,
        from: Version,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        Box::pin(self.list(table, Some(from), None))
    }

    fn segment_for<'a>(
        &'a self,
        table: &'a Storage,
        version: Option<Version>,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        Box::pin(self.list(table, None, version))
    }

    fn find<'a>(
        &'a self,
        table: &'a Storage,
        version: Version,
    ) -> BoxFuture<'a, Result<Option<CommitSource>>> {
        Box::pin(self.source(table, version))
    }

    fn commit<'a>(
        &'a self,
        table: &'a Storage,
        commit: &'a PreparedCommit,
    ) -> BoxFuture<'a, Result<CommitOutcome>> {
        Box::pin(self.store_commit(table, commit))
    }

    fn allows(&self, work: Maintenance) -> bool {
        use Maintenance::{Checkpoints, Checksums, LogCompaction};
        let is_external = lock(&self.entry)
            .as_ref()
            .is_some_and(|entry| !entry.is_managed && entry.tail.is_none());
        is_external || matches!(work, Checksums | Checkpoints | LogCompaction)
    }

    fn is_catalog(&self) -> bool {
        lock(&self.entry).as_ref().is_some_and(|entry| entry.tail.is_some())
    }

    fn prepare_creation<'a>(
        &'a self,
        table: &'a Storage,
    ) -> BoxFuture<'a, Result<Vec<(String, String)>>> {
        Box::pin(self.stage_table(table))
    }

    fn publish<'a>(&'a self, table: &'a Storage, version: Version) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.follow_up(table, version))
    }

    fn locate<'a>(&'a self, table: &'a Storage) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { self.known_or_loaded(table).await.map(drop) })
    }
}

/// A branch of an external table has a log of its own, of which the catalog knows nothing.
pub(crate) fn is_main(table: &Storage) -> bool {
    RefStore::name_of(table) == MAIN
}

pub(crate) fn staged_file(table: &Storage, name: &str) -> Result<Location> {
    table.file(&format!("{LOG_FOLDER}/_staged_commits/{name}"))
}

pub(crate) fn replaced() -> Error {
    Error::not_found("the table that had this name was dropped or moved")
        .with_hint("Open the name again, for the table that has it now.")
}

pub(crate) fn lock<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}
