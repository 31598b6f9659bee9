//! The crate against a plain model. A failing case prints its seed.

mod compare;
mod memory;
mod model;
mod partition;
mod sieve;
mod variant;
mod zset;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use fastrand::Rng;
use prodelta_core::{MemoryBudget, Reservation};

use crate::compare::collisions;

/// Whether a case runs with real hashes, or with so few bits that most collide.
#[derive(Clone, Copy, PartialEq)]
enum Hashing {
    Real,
    Colliding,
}

fn for_each_seed(cases: u64, hashing: Hashing, case: impl Fn(&mut Rng)) {
    for seed in 0..cases {
        println!("seed {seed}");
        let few_bits = [0, 1, 0xf0][seed as usize % 3];
        collisions::keep_bits(if hashing == Hashing::Real { u64::MAX } else { few_bits });
        case(&mut Rng::with_seed(seed));
    }
    collisions::keep_bits(u64::MAX);
}

fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn strings<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

/// Nullable columns named `a`, `b` and so on.
fn batch_of(columns: impl IntoIterator<Item = ArrayRef>) -> RecordBatch {
    let named = ('a'..).zip(columns).map(|(name, column)| (name.to_string(), column, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

/// Callers move these to blocking threads, and share the index between them.
const _: () = {
    use crate::*;
    const fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(ZSet, KeyIndex, MemoryBudget, Reservation, Spill, SpillReader)>();
    shareable::<(Partitioner, Partitions, Consolidator, Parts, Part)>();
};
