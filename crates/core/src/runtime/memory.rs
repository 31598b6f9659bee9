//! Accounting for the memory that the operations of one runtime hold.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A budget may take this much even of a full pool, or it would spill a few rows at a time.
const MIN_BUDGET_BYTES: usize = 2 << 20;

/// The memory limit of a runtime, and the sum of all reservations against it.
#[derive(Debug)]
pub(super) struct MemoryPool {
    pub(super) limit_bytes: usize,
    pub(super) reserved_bytes: AtomicUsize,
}

impl MemoryPool {
    pub(super) fn new(limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit_bytes, reserved_bytes: AtomicUsize::new(0) })
    }
}

/// The account of one consumer of a [`Runtime`](crate::Runtime)'s memory, such as a sort. Clones
/// are the same account.
///
/// A budget may grow to half of what all others leave free. The budgets of a runtime so stay within
/// its limit together, and one that starts late still finds room. It only counts: it allocates
/// nothing, and never waits.
#[derive(Debug, Clone)]
pub struct MemoryBudget {
    pool: Arc<MemoryPool>,
    reserved_bytes: Arc<AtomicUsize>,
    max_bytes: usize,
}

impl MemoryBudget {
    /// A budget of `limit_bytes` that belongs to no runtime.
    pub fn new(limit_bytes: usize) -> Self {
        Self::in_pool(MemoryPool::new(limit_bytes.saturating_mul(2)))
    }

    pub(super) fn in_pool(pool: Arc<MemoryPool>) -> Self {
        Self { pool, reserved_bytes: Arc::default(), max_bytes: usize::MAX }
    }

    /// This budget, with a limit that never exceeds `max_bytes`.
    #[must_use]
    pub fn at_most(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// The most that it may hold now. It falls as other budgets of the runtime grow.
    pub fn limit_bytes(&self) -> usize {
        let MemoryPool { limit_bytes, reserved_bytes } = &*self.pool;
        let others = reserved_bytes.load(Relaxed).saturating_sub(self.reserved_bytes());
        let half = limit_bytes.saturating_sub(others) / 2;
        half.max(MIN_BUDGET_BYTES.min(limit_bytes / 8)).min(self.max_bytes)
    }

    /// The sum of its live reservations.
    pub fn reserved_bytes(&self) -> usize {
        self.reserved_bytes.load(Relaxed)
    }

    /// Reserves `bytes` even beyond the limit: for memory that is in use either way.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        let mut reservation = Reservation { budget: self.clone(), bytes: 0 };
        reservation.grow(bytes);
        reservation
    }
}

/// A part of a [`MemoryBudget`], given back on drop.
#[derive(Debug)]
#[must_use = "a reservation ends when it is dropped"]
pub struct Reservation {
    budget: MemoryBudget,
    bytes: usize,
}

impl Reservation {
    /// The size of this reservation.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows by `bytes` if the budget has room, and says whether it did.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        // The bytes are counted first, so that of two who race for the last room one sees both.
        let before = self.bytes;
        self.grow(bytes);
        let fits = self.budget.reserved_bytes() <= self.budget.limit_bytes();
        if !fits {
            self.shrink(self.bytes - before);
        }
        fits
    }

    /// Grows by `bytes`, even beyond the limit.
    pub fn grow(&mut self, bytes: usize) {
        // Sizes can come from a damaged file, and the sums must not wrap.
        const MAX_BYTES: usize = usize::MAX >> (usize::BITS / 4 - 6);
        let bytes = bytes.min(MAX_BYTES - self.bytes);
        self.budget.reserved_bytes.fetch_add(bytes, Relaxed);
        self.budget.pool.reserved_bytes.fetch_add(bytes, Relaxed);
        self.bytes += bytes;
    }

    /// Gives back `bytes`, or all there is.
    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.budget.pool.reserved_bytes.fetch_sub(bytes, Relaxed);
        self.budget.reserved_bytes.fetch_sub(bytes, Relaxed);
        self.bytes -= bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reservations_share_the_limit_until_they_are_dropped() {
        let budget = MemoryBudget::new(100);
        let first = budget.clone().reserve(60);
        let mut second = budget.reserve(0);
        assert!(!second.try_grow(41) && !second.try_grow(usize::MAX));
        assert!(second.try_grow(40));
        drop(first);
        assert_eq!((budget.reserved_bytes(), second.bytes()), (40, 40));
        second.grow(usize::MAX);
        assert!(budget.reserved_bytes() > budget.limit_bytes());
        drop(second);
        assert_eq!(budget.reserved_bytes(), 0);
    }

    #[test]
    fn each_budget_of_a_pool_may_take_half_of_what_the_others_leave() {
        let pool = MemoryPool::new(1 << 30);
        let [first, second] = [(); 2].map(|()| MemoryBudget::in_pool(pool.clone()));
        let mut held = first.reserve(0);
        assert!(held.try_grow(512 << 20) && !held.try_grow(1));
        assert_eq!(second.limit_bytes(), 256 << 20);
        held.grow(1 << 30);
        assert_eq!(second.limit_bytes(), MIN_BUDGET_BYTES);
        drop(held);
        assert_eq!((second.limit_bytes(), pool.reserved_bytes.load(Relaxed)), (512 << 20, 0));
    }
}
