//! The Parquet types that are encoded here, with their order and their bounds.

use std::hash::Hash;

use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// Longer minimums and maximums are truncated, so that one long value does not swell the footer.
const BOUND_BYTES: usize = 64;

/// A non-null value. Its `Ord` must be Parquet's sort order for the type.
pub(super) trait Value: Copy + Ord + Hash {
    fn plain_bytes(self) -> usize;

    fn write_plain(values: &[Self], out: &mut Vec<u8>);

    fn statistics(bounds: Option<Bounds<Self>>, nulls: u64) -> Statistics;
}

#[derive(Clone, Copy)]
pub(super) struct Bounds<V> {
    pub(super) low: V,
    pub(super) high: V,
}

impl<V: Value> Bounds<V> {
    pub(super) fn of(mut values: impl Iterator<Item = V>) -> Option<Self> {
        let first = values.next()?;
        let widen =
            |Self { low, high }, value: V| Self { low: low.min(value), high: high.max(value) };
        Some(values.fold(Self { low: first, high: first }, widen))
    }
}

macro_rules! integer {
    ($type:ty) => {
        impl Value for $type {
            fn plain_bytes(self) -> usize {
                size_of::<Self>()
            }

            fn write_plain(values: &[Self], out: &mut Vec<u8>) {
                out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }

            fn statistics(bounds: Option<Bounds<Self>>, nulls: u64) -> Statistics {
                let (low, high) = bounds.map(|bounds| (bounds.low, bounds.high)).unzip();
                let known = ValueStatistics::new(low, high, None, Some(nulls), false);
                known.with_backwards_compatible_min_max(true).into()
            }
        }
    };
}

integer!(i32);
integer!(i64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Text<'a>(pub(super) &'a str);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Binary<'a>(pub(super) &'a [u8]);

/// A variable-length value: text or binary.
pub(super) trait Sequence: Copy + Ord + Hash {
    fn bytes(&self) -> &[u8];

    /// The longest valid prefix of at most [`BOUND_BYTES`].
    fn prefix(&self) -> &[u8];

    /// A value above all that start with the prefix, and no longer than it, if there is one.
    fn after_prefix(&self) -> Option<Vec<u8>>;
}

impl Sequence for Text<'_> {
    fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    fn prefix(&self) -> &[u8] {
        &self.bytes()[..self.0.floor_char_boundary(BOUND_BYTES)]
    }

    fn after_prefix(&self) -> Option<Vec<u8>> {
        self.0[..self.prefix().len()].char_indices().rev().find_map(|(at, last)| {
            let next = char::from_u32(u32::from(last) + 1)?;
            (next.len_utf8() == last.len_utf8()).then(|| format!("{}{next}", &self.0[..at]).into())
        })
    }
}

impl Sequence for Binary<'_> {
    fn bytes(&self) -> &[u8] {
        self.0
    }

    fn prefix(&self) -> &[u8] {
        &self.0[..self.0.len().min(BOUND_BYTES)]
    }

    fn after_prefix(&self) -> Option<Vec<u8>> {
        let last = self.prefix().iter().rposition(|byte| *byte < u8::MAX)?;
        Some([&self.0[..last], &[self.0[last] + 1]].concat())
    }
}

impl<S: Sequence> Value for S {
    fn plain_bytes(self) -> usize {
        size_of::<u32>() + self.bytes().len()
    }

    fn write_plain(values: &[Self], out: &mut Vec<u8>) {
        for bytes in values.iter().map(S::bytes) {
            out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(bytes);
        }
    }

    fn statistics(bounds: Option<Bounds<Self>>, nulls: u64) -> Statistics {
        let Some(Bounds { low, high }) = bounds else {
            return Statistics::byte_array(None, None, None, Some(nulls), false);
        };
        let is_short = |value: S| value.bytes().len() <= BOUND_BYTES;
        let above = if is_short(high) { None } else { high.after_prefix() };
        let high_is_exact = above.is_none();
        let [min, max] = [low.prefix().to_vec(), above.unwrap_or_else(|| high.bytes().to_vec())]
            .map(|bytes| Some(ByteArray::from(bytes)));
        let known = ValueStatistics::new(min, max, None, Some(nulls), false);
        known.with_min_is_exact(is_short(low)).with_max_is_exact(high_is_exact).into()
    }
}
