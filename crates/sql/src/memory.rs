//! DataFusion's memory, as a consumer of a prodelta runtime.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use prodelta_core::{Reservation, Runtime};

/// Shares the runtime's limit among DataFusion's operators, and tells the runtime what they hold.
///
/// The operators come first, as some of them fail where they cannot spill. Scans and writes then
/// make do with what is left, by working on fewer row groups at once.
#[derive(Debug)]
pub struct SharedPool {
    operators: FairSpillPool,
    held: Mutex<Reservation>,
}

impl SharedPool {
    /// A pool as large as the limit of `runtime`.
    pub fn new(runtime: &Runtime) -> Self {
        let held = Mutex::new(runtime.budget().reserve(0));
        Self { operators: FairSpillPool::new(runtime.memory_limit()), held }
    }

    fn account(&self, change: impl FnOnce(&mut Reservation)) {
        change(&mut self.held.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl MemoryPool for SharedPool {
    fn name(&self) -> &str {
        self.operators.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.operators.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.operators.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.operators.grow(reservation, bytes);
        self.account(|held| held.grow(bytes));
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.operators.shrink(reservation, bytes);
        self.account(|held| held.shrink(bytes));
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.operators.try_grow(reservation, bytes)?;
        self.account(|held| held.grow(bytes));
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.operators.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.operators.memory_limit()
    }
}

impl fmt::Display for SharedPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operators.fmt(f)
    }
}
