//! How a table is reached, and what its operations may use.

use std::sync::Arc;

use object_store::ObjectStore;
use prodelta_log::storage::{Storage, StorageConfig};

use crate::{Cache, Result};

/// Settings for [`Table::with_options`](crate::Table::with_options). `Debug` shows no credentials.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TableOptions {
    config: StorageConfig,
}

impl TableOptions {
    /// Credentials from the environment, all cores, and a memory limit of 1 GiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one of `object_store`'s configuration keys, such as `aws_region`.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.config.options.0.push((key.into(), value.into()));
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

    /// Decodes and encodes on at most this many threads at each stage of an operation.
    pub fn threads(mut self, threads: usize) -> Self {
        const MOST_THREADS: usize = 1024;
        self.config.context.threads = threads.clamp(1, MOST_THREADS);
        self
    }

    /// Makes an operation spill to disk rather than hold more rows than fit in `bytes`.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.config.context.memory_limit = bytes;
        self
    }

    /// Keeps what is read in `cache`, which other tables may share. Without one, nothing is kept.
    ///
    /// The log is still consulted, so an answer is never of an older state or an earlier table.
    pub fn cache(mut self, cache: &Cache) -> Self {
        self.config.context.cache = Some(cache.clone());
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

    pub(crate) fn connect(self, location: &str) -> Result<Storage> {
        Storage::open(location, self.config)
    }
}
