//! What an operation may use: cores, memory, the clock and fresh IDs.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use uuid::Uuid;

use crate::Cache;

const DEFAULT_MEMORY_LIMIT: usize = 1 << 30;

/// Resources and ambient inputs. Tests replace the clock and the IDs to make a run repeatable.
#[derive(Clone)]
pub struct Context {
    /// How many threads decode or encode at once. Never 0.
    pub threads: usize,
    /// The bytes that an operation may hold before it spills to disk.
    pub memory_limit: usize,
    /// Milliseconds since the Unix epoch.
    pub clock: Arc<dyn Fn() -> i64 + Send + Sync>,
    pub ids: Arc<dyn Fn() -> Uuid + Send + Sync>,
    /// Without one, nothing is kept between operations.
    pub cache: Option<Cache>,
}

impl Context {
    pub fn now_ms(&self) -> i64 {
        (self.clock)()
    }

    pub fn new_id(&self) -> Uuid {
        (self.ids)()
    }

    /// Makes the IDs follow from `seed`. No two writers of a table may share one.
    pub fn seed_ids(&mut self, seed: u64) {
        let next = AtomicU64::new(fastrand::Rng::with_seed(seed).u64(..));
        self.ids = Arc::new(move || {
            let random = fastrand::Rng::with_seed(next.fetch_add(1, Ordering::Relaxed)).u128(..);
            uuid::Builder::from_random_bytes(random.to_le_bytes()).into_uuid()
        });
    }
}

impl Default for Context {
    #[expect(clippy::disallowed_methods, reason = "the one place that reads the real sources")]
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            memory_limit: DEFAULT_MEMORY_LIMIT,
            clock: Arc::new(|| chrono::Utc::now().timestamp_millis()),
            ids: Arc::new(Uuid::new_v4),
            cache: None,
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("threads", &self.threads)
            .field("memory_limit", &self.memory_limit)
            .finish_non_exhaustive()
    }
}
