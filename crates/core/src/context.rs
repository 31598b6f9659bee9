//! What an operation may use: the runtime, the cache, the clock, fresh IDs and the user's name.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use uuid::Uuid;

use crate::tasks::pause;
use crate::{Cache, Runtime};

/// Resources and ambient inputs. Tests replace the clock and the IDs to make a run repeatable.
#[derive(Clone)]
pub struct Context {
    /// Memory, threads and requests.
    pub runtime: Runtime,
    /// Milliseconds since the Unix epoch.
    pub clock: Arc<dyn Fn() -> i64 + Send + Sync>,
    /// Gives the IDs of commits and the names of files.
    pub ids: Arc<dyn Fn() -> Uuid + Send + Sync>,
    /// Without one, nothing is kept between operations.
    pub cache: Option<Cache>,
    /// Who commits, if not the system's user.
    pub user: Option<String>,
}

impl Context {
    /// The time in milliseconds since the Unix epoch.
    pub fn now_ms(&self) -> i64 {
        (self.clock)()
    }

    /// An ID that no other writer gives.
    pub fn new_id(&self) -> Uuid {
        (self.ids)()
    }

    /// The name that commits record, if there is one.
    pub fn user(&self) -> Option<String> {
        static SYSTEMS: LazyLock<Option<String>> = LazyLock::new(|| whoami::username().ok());
        self.user.clone().or_else(|| SYSTEMS.clone())
    }

    /// Waits for a random time of up to 2^`exponent` ms, so that rivals fall out of step.
    pub async fn back_off(&self, exponent: u32) {
        const MAX_PAUSE_MS: u64 = 256;
        let max_us = 2_u64.saturating_pow(exponent).min(MAX_PAUSE_MS) * 1000;
        pause(Duration::from_micros(self.new_id().as_u64_pair().1 % max_us)).await;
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
            runtime: Runtime::new(),
            clock: Arc::new(|| chrono::Utc::now().timestamp_millis()),
            ids: Arc::new(Uuid::new_v4),
            cache: None,
            user: None,
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("runtime", &self.runtime).finish_non_exhaustive()
    }
}
