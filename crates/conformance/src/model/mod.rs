//! The plain model: random histories of a table, and the right answer to each question about them.
//!
//! Only `history` has prodelta write, and it reads no row.

mod columns;
mod feature;
mod history;
mod operations;
mod script;
mod state;
mod step;

pub use self::feature::Feature;
pub use self::history::History;
pub use self::script::{Planned, Script};
pub(crate) use self::state::KEY;

/// The source of every choice.
#[derive(Debug)]
pub enum Dice<'a> {
    Seeded(fastrand::Rng),
    /// A byte for each choice, and zeros after the last, so that a fuzzer can steer.
    Scripted(&'a [u8]),
}

impl Dice<'_> {
    /// A number less than `limit`, which is not 0.
    pub fn below(&mut self, limit: usize) -> usize {
        match self {
            Self::Seeded(rng) => rng.usize(..limit),
            Self::Scripted(bytes) => bytes.split_off_first().map_or(0, |b| usize::from(*b) % limit),
        }
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len().max(1)))
    }
}
