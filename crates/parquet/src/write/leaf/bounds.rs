//! The minimum and the maximum of a page or a chunk, as its statistics.

use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::value::{Double, Float, Value, WideDecimal};

/// Longer minimums and maximums are truncated, so that one long value does not swell the footer.
const BOUND_BYTES: usize = 64;

/// A value that outlives its page.
pub(in crate::write) trait Bound: Ord + Sized {
    /// `bounds` are the lowest and the highest value, unless all are null.
    fn statistics(bounds: Option<&(Self, Self)>, nulls: u64) -> Statistics;
}

/// Statistics whose order old readers know too, so that they go into the old fields as well.
fn signed<B, T>(
    bounds: Option<&(B, B)>,
    nulls: u64,
    stored: impl Fn(&B) -> T,
) -> ValueStatistics<T> {
    let (low, high) = bounds.map(|(low, high)| (stored(low), stored(high))).unzip();
    ValueStatistics::new(low, high, None, Some(nulls), false)
        .with_backwards_compatible_min_max(true)
}

macro_rules! plain {
    ($($type:ty)*) => {$(
        impl Bound for $type {
            fn statistics(bounds: Option<&(Self, Self)>, nulls: u64) -> Statistics {
                signed(bounds, nulls, |value| *value).into()
            }
        }
    )*};
}

plain!(bool i32 i64);

macro_rules! floats {
    ($($type:ty)*) => {$(
        impl Bound for $type {
            /// The count of NaNs says only whether there is one. It is stored only if it is zero.
            fn statistics(bounds: Option<&(Self, Self)>, nulls: u64) -> Statistics {
                let has_nan = bounds.is_some_and(|it| it.0.get().is_nan() || it.1.get().is_nan());
                signed(bounds, nulls, |it| it.get()).with_nan_count(Some(has_nan.into())).into()
            }
        }
    )*};
}

floats!(Float Double);

impl Bound for WideDecimal {
    fn statistics(bounds: Option<&(Self, Self)>, nulls: u64) -> Statistics {
        let stored = |value: &Self| {
            let mut bytes = Vec::new();
            Self::write_plain(&[*value], &mut bytes);
            FixedLenByteArray::from(bytes)
        };
        signed(bounds, nulls, stored).into()
    }
}

impl Bound for String {
    fn statistics(bounds: Option<&(Self, Self)>, nulls: u64) -> Statistics {
        let prefix = |text: &Self| text.floor_char_boundary(BOUND_BYTES);
        truncated(bounds, nulls, prefix, |high| {
            high[..prefix(high)].char_indices().rev().find_map(|(at, last)| {
                let next = char::from_u32(u32::from(last) + 1)?;
                (next.len_utf8() == last.len_utf8())
                    .then(|| format!("{}{next}", &high[..at]).into())
            })
        })
    }
}

impl Bound for Vec<u8> {
    fn statistics(bounds: Option<&(Self, Self)>, nulls: u64) -> Statistics {
        let prefix = |bytes: &Self| bytes.len().min(BOUND_BYTES);
        truncated(bounds, nulls, prefix, |high| {
            let last = high[..prefix(high)].iter().rposition(|byte| *byte < u8::MAX)?;
            Some([&high[..last], &[high[last] + 1]].concat())
        })
    }
}

/// `prefix` gives the length of the longest valid prefix that is short enough. `after_prefix` gives
/// a value above all that start with that prefix, and no longer than it, if there is one.
fn truncated<B: AsRef<[u8]>>(
    bounds: Option<&(B, B)>,
    nulls: u64,
    prefix: impl Fn(&B) -> usize,
    after_prefix: impl Fn(&B) -> Option<Vec<u8>>,
) -> Statistics {
    let Some((low, high)) = bounds else {
        return Statistics::byte_array(None, None, None, Some(nulls), false);
    };
    let is_short = |value: &B| value.as_ref().len() <= BOUND_BYTES;
    let above = if is_short(high) { None } else { after_prefix(high) };
    let high_is_exact = above.is_none();
    let [min, max] =
        [low.as_ref()[..prefix(low)].to_vec(), above.unwrap_or_else(|| high.as_ref().to_vec())]
            .map(|bytes| Some(ByteArray::from(bytes)));
    let known = ValueStatistics::new(min, max, None, Some(nulls), false);
    known.with_min_is_exact(is_short(low)).with_max_is_exact(high_is_exact).into()
}
