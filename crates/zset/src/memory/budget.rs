//! A memory limit shared by everything that can spill.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A number of bytes to share. Clones draw on the same bytes.
///
/// This is bookkeeping: it allocates nothing, and never makes anyone wait.
#[derive(Debug, Clone)]
pub struct MemoryBudget {
    limit_bytes: usize,
    reserved_bytes: Arc<AtomicUsize>,
}

impl MemoryBudget {
    /// A budget of which nothing is reserved.
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, reserved_bytes: Arc::default() }
    }

    /// The size of the budget.
    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    /// The sum of all live reservations.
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
        let limit = self.budget.limit_bytes;
        self.grow_to(|total| total.checked_add(bytes).filter(|&total| total <= limit))
    }

    /// Grows by `bytes`, even beyond the limit.
    pub fn grow(&mut self, bytes: usize) {
        self.grow_to(|total| Some(total.saturating_add(bytes)));
    }

    /// Gives back `bytes`, or all there is.
    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.budget.reserved_bytes.fetch_sub(bytes, Relaxed);
        self.bytes -= bytes;
    }

    fn grow_to(&mut self, new_total: impl Fn(usize) -> Option<usize>) -> bool {
        let Ok(old) = self.budget.reserved_bytes.fetch_update(Relaxed, Relaxed, &new_total) else {
            return false;
        };
        self.bytes += new_total(old).map_or(0, |new| new - old);
        true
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
        assert_eq!(budget.reserved_bytes(), usize::MAX);
        drop(second);
        assert_eq!(budget.reserved_bytes(), 0);
    }
}
