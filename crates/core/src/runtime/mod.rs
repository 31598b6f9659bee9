//! The memory, threads and requests that operations share.

mod admission;
mod memory;

use std::fmt;
use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use futures::stream::BoxStream;
use futures::{Stream, TryStreamExt};
use tokio::sync::Semaphore;

pub use self::admission::Admission;
use self::memory::MemoryPool;
pub use self::memory::{MemoryBudget, Reservation};
use crate::Result;
use crate::tasks::{self, Task, TryStream};

const DEFAULT_MEMORY_LIMIT: usize = 1 << 30;
const MAX_THREADS: usize = 1024;
const MIN_BATCH_BYTES: usize = 1 << 20;
const MAX_BATCH_BYTES: usize = 8 << 20;
/// The batches that a thread keeps on their way through the stages of an operation.
const BATCHES_PER_THREAD: usize = 16;
/// The jobs that may be started for each core, where all cores may be used.
const JOBS_PER_CORE: usize = 4;
/// Requests in flight to remote stores.
const MAX_REQUESTS: usize = 256;

/// The memory, threads and requests to storage that operations share.
///
/// Clones are the same runtime. Give one to several tables, and their operations stay within one
/// limit together. It starts no threads: the work runs on the caller's Tokio runtime.
#[derive(Clone)]
pub struct Runtime(Arc<Resources>);

struct Resources {
    /// The caller's cap, if there is one.
    max_threads: Option<usize>,
    threads: usize,
    memory: Arc<MemoryPool>,
    cpu_permits: Arc<Semaphore>,
    io_permits: Arc<Semaphore>,
}

impl Runtime {
    /// A runtime with all cores, and a memory limit of 1 GiB.
    pub fn new() -> Self {
        Self::with_limits(None, DEFAULT_MEMORY_LIMIT)
    }

    /// Another runtime, which decodes and encodes on at most `threads` threads.
    #[must_use]
    pub fn with_threads(&self, threads: usize) -> Self {
        Self::with_limits(Some(threads), self.memory_limit())
    }

    /// Another runtime, whose operations spill to disk rather than hold more than `bytes`.
    #[must_use]
    pub fn with_memory_limit(&self, bytes: usize) -> Self {
        Self::with_limits(self.0.max_threads, bytes)
    }

    fn with_limits(max_threads: Option<usize>, memory_limit: usize) -> Self {
        // Counting the cores reads several files.
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let affordable = memory_limit / (BATCHES_PER_THREAD * MIN_BATCH_BYTES);
        let affordable = affordable.clamp(2, MAX_THREADS);
        let threads = max_threads.unwrap_or_else(|| *CORES).clamp(1, affordable);
        // A core idles while its permit passes to the next job. Without a cap, spare permits fill
        // these gaps.
        let jobs = max_threads.map_or(affordable.min(JOBS_PER_CORE * threads), |_| threads);
        Self(Arc::new(Resources {
            max_threads,
            threads,
            memory: MemoryPool::new(memory_limit),
            cpu_permits: Arc::new(Semaphore::new(jobs)),
            io_permits: Arc::new(Semaphore::new(MAX_REQUESTS)),
        }))
    }

    /// The threads that work at once. Beyond two, each needs 16 MiB of the memory limit.
    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// The bytes that its operations may hold together.
    pub fn memory_limit(&self) -> usize {
        self.0.memory.limit_bytes
    }

    /// The bytes that its operations have reserved now.
    pub fn reserved_bytes(&self) -> usize {
        self.0.memory.reserved_bytes.load(Relaxed)
    }

    /// The size that a batch should stay near, with repeated values spelled out.
    pub fn batch_bytes(&self) -> usize {
        let affordable = self.memory_limit() / (BATCHES_PER_THREAD * self.threads());
        affordable.clamp(MIN_BATCH_BYTES, MAX_BATCH_BYTES)
    }

    /// A new account of this runtime's memory.
    pub fn budget(&self) -> MemoryBudget {
        MemoryBudget::in_pool(self.0.memory.clone())
    }

    /// Starts `work` on one of this runtime's threads, as soon as one is free.
    ///
    /// `work` must only compute. If it waited for other work of the runtime, neither might end.
    pub fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Task<T> {
        tasks::compute_with(Some(&self.0.cpu_permits), work)
    }

    /// Starts `work`, and does all that it computes on one of this runtime's threads. Its steps then
    /// cost no change of threads, and find their rows in the cache. It must return no stream.
    #[doc(hidden)]
    pub fn eagerly<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        tasks::eagerly(&self.0.cpu_permits, Box::pin(work))
    }

    /// Starts to poll `items` [eagerly](Self::eagerly), at most `capacity` items ahead of the consumer.
    #[doc(hidden)]
    pub fn eagerly_ahead<T: Send + 'static>(
        &self,
        items: TryStream<T>,
        capacity: usize,
    ) -> TryStream<T> {
        tasks::ahead_with(|work| self.eagerly(work), items, capacity)
    }

    /// Maps `items` on this runtime's threads, keeping their order. `map` must only compute.
    pub fn map<'a, T: Send + 'static, U: Send + 'static>(
        &self,
        items: impl Stream<Item = Result<T>> + Send + 'a,
        map: impl Fn(T) -> Result<U> + Send + Sync + 'static,
    ) -> BoxStream<'a, Result<U>> {
        let (runtime, map) = (self.clone(), Arc::new(map));
        let started = items.map_ok(move |item| {
            let map = map.clone();
            runtime.compute(move || map(item))
        });
        // One more than the threads, so that none idles while the oldest item is unfinished.
        tasks::until_error(started.try_buffered(self.threads() + 1))
    }

    /// Starts to run `items` on one of this runtime's threads, at most `capacity` items ahead of
    /// the consumer. The iterator must only compute.
    pub fn pump<T: Send + 'static>(
        &self,
        items: impl Iterator<Item = Result<T>> + Send + 'static,
        capacity: usize,
    ) -> TryStream<T> {
        tasks::pump_with(Some(self.0.cpu_permits.clone()), items, capacity)
    }

    /// Starts a request to a remote store, as soon as few enough are in flight.
    ///
    /// It is a task of its own. A future in a buffered stream that nobody polls would keep its
    /// permit, and a few such streams would stop all requests.
    pub(crate) fn request<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        let permits = self.0.io_permits.clone();
        tasks::spawn(async move {
            let _permit = permits.acquire().await;
            request.await
        })
    }
}

impl Default for Runtime {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("threads", &self.threads())
            .field("memory_limit", &self.memory_limit())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_and_batches_fit_the_memory_limit() {
        const MIB: usize = 1 << 20;
        let cases = [
            ((2, 1024 * MIB), (2, 8 * MIB)),
            ((32, 1024 * MIB), (32, 2 * MIB)),
            ((32, 64 * MIB), (4, MIB)),
            ((32, 1), (2, MIB)),
            ((0, 1), (1, MIB)),
        ];
        for ((threads, limit), expected) in cases {
            let runtime = Runtime::new().with_memory_limit(1).with_threads(threads);
            let runtime = runtime.with_memory_limit(limit);
            assert_eq!((runtime.threads(), runtime.batch_bytes()), expected, "{threads} {limit}");
        }
    }
}
