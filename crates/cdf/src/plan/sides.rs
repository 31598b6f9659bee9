//! A pair of values, one for each of two compared states.

/// One thing as the old state has it, and as the new state has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sides<T> {
    pub(crate) old: T,
    pub(crate) new: T,
}
