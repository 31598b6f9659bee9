//! How a table is reached, and what its operations may use.

use std::sync::Arc;

use object_store::ObjectStore;
use prodelta_catalog::{Transport, UnityCatalog, is_name};
use prodelta_core::storage::{Storage, StorageConfig};
use prodelta_log::BeforeCommit;

use crate::log::{DeltaLog, FileLogStore, LogStore};
use crate::{Cache, Credentials, Error, Result, Runtime};

/// Settings for [`Table::with_options`](crate::Table::with_options). `Debug` shows no credentials.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TableOptions {
    config: StorageConfig,
    log_store: Option<Arc<dyn LogStore>>,
    before_commit: Option<BeforeCommit>,
    catalog_transport: Option<Arc<dyn Transport>>,
}

impl TableOptions {
    /// Credentials from the environment, all cores, and a memory limit of 1 GiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one of `object_store`'s configuration keys such as `aws_region`, or `aws_profile`, or a
    /// setting of the catalog such as `unity_catalog_url`.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.config.options.pairs.push((key.into().to_ascii_lowercase(), value.into()));
        self
    }

    /// Takes the store's credentials from `fetch`, which is called on first use and again some
    /// minutes before they [expire](Credentials::expiring_at).
    pub fn credentials<F>(mut self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials>> + Send + 'static,
    {
        self.config.options.credentials = Some(Arc::new(move || Box::pin(fetch())));
        self
    }

    /// Uses `store` for the bucket or file system that the table's URL names.
    ///
    /// For writing, it must support put-if-absent. A `LocalFileSystem` is durable only with
    /// `with_fsync(true)`.
    pub fn object_store(mut self, store: Arc<dyn ObjectStore>) -> Self {
        self.config.store = Some(store);
        self
    }

    /// Lets the log point to files below `prefix`, outside the table's own bucket or file system.
    pub fn allow_path(mut self, prefix: impl Into<String>) -> Self {
        self.config.allowed_paths.push(prefix.into());
        self
    }

    /// Decodes and encodes on at most this many threads. It gives the table a [`Runtime`] of its own.
    pub fn threads(self, threads: usize) -> Self {
        let runtime = self.config.context.runtime.with_threads(threads);
        self.runtime(&runtime)
    }

    /// Makes operations spill to disk rather than hold more than `bytes` together. It gives the
    /// table a [`Runtime`] of its own.
    pub fn memory_limit(self, bytes: usize) -> Self {
        let runtime = self.config.context.runtime.with_memory_limit(bytes);
        self.runtime(&runtime)
    }

    /// Shares the memory, threads and requests of `runtime` with the other tables that have it.
    pub fn runtime(mut self, runtime: &Runtime) -> Self {
        self.config.context.runtime = runtime.clone();
        self
    }

    /// Keeps the table's commits in `store`, and not as files in `_delta_log`.
    pub fn log_store(mut self, store: Arc<dyn LogStore>) -> Self {
        self.log_store = Some(store);
        self
    }

    /// Calls `step` just before each attempt at a commit. It may block. If it fails, so does the
    /// operation, and nothing is committed.
    pub fn before_commit(mut self, step: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        self.before_commit = Some(BeforeCommit(Arc::new(step)));
        self
    }

    /// Keeps what is read in `cache`, which other tables may share. Without one, nothing is kept.
    ///
    /// The log is still consulted, so an answer is never of an older state or an earlier table.
    pub fn cache(mut self, cache: &Cache) -> Self {
        self.config.context.cache = Some(cache.clone());
        self
    }

    /// Records `name` as the user of commits, in place of the system's user.
    pub fn user(mut self, name: impl Into<String>) -> Self {
        self.config.context.user = Some(name.into());
        self
    }

    /// Takes the time, in milliseconds since the Unix epoch, from `clock`.
    pub fn clock(mut self, clock: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        self.config.context.clock = Arc::new(clock);
        self
    }

    #[doc(hidden)]
    pub fn seed_ids(mut self, seed: u64) -> Self {
        self.config.context.seed_ids(seed);
        self
    }

    #[doc(hidden)]
    pub fn catalog_transport(mut self, transport: Arc<dyn Transport>) -> Self {
        self.catalog_transport = Some(transport);
        self
    }

    pub(crate) fn connect(mut self, location: &str) -> Result<DeltaLog> {
        let catalog = UnityCatalog::take_from(&mut self.config, self.catalog_transport);
        let log = match self.log_store {
            None if is_name(location) => catalog.open(location)?,
            Some(_) if is_name(location) => {
                return Err(Error::invalid("a table in a catalog cannot have another log store"));
            }
            store => {
                let store = store.unwrap_or_else(|| Arc::new(FileLogStore));
                DeltaLog::new(Storage::open(location, self.config)?, store)
            }
        };
        let log = log.with(Arc::new(catalog), self.before_commit);
        Ok(log.with_lake_recovery(Some(prodelta_lake::recover_around)))
    }
}
