//! The values of each Parquet type, with their order and their plain encoding.

use std::hash::Hash;

use arrow::buffer::BooleanBuffer;

use super::bounds::Bound;

/// A non-null value. Its `Ord` must be Parquet's sort order for the type.
pub(in crate::write) trait Value: Copy + Ord + Hash {
    type Bound: Bound;

    fn to_bound(self) -> Self::Bound;

    fn plain_bytes(self) -> usize {
        size_of::<Self>()
    }

    fn write_plain(values: &[Self], out: &mut Vec<u8>);

    /// The lowest and the highest of `values`.
    fn extremes(mut values: impl Iterator<Item = Self>) -> Option<(Self, Self)> {
        let first = values.next()?;
        Some(values.fold((first, first), |(low, high), value| (low.min(value), high.max(value))))
    }

    /// Whether every reader finds it in a dictionary.
    fn suits_dictionary(self) -> bool {
        true
    }
}

macro_rules! integer {
    ($type:ty) => {
        impl Value for $type {
            type Bound = Self;

            fn to_bound(self) -> Self {
                self
            }

            fn write_plain(values: &[Self], out: &mut Vec<u8>) {
                out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }
        }
    };
}

integer!(i32);
integer!(i64);

macro_rules! float {
    ($name:ident, $float:ty, $bits:ty) => {
        /// A float as an integer that sorts in IEEE 754's total order, with NaN at both ends.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(in crate::write) struct $name($bits);

        impl $name {
            pub(in crate::write) fn new(float: $float) -> Self {
                Self(Self::flipped(float.to_bits().cast_signed()))
            }

            pub(super) fn get(self) -> $float {
                <$float>::from_bits(Self::flipped(self.0).cast_unsigned())
            }

            /// Reverses the order of negative numbers. It is its own inverse.
            fn flipped(bits: $bits) -> $bits {
                bits ^ (bits >> (<$bits>::BITS - 1) & <$bits>::MAX)
            }

            pub(super) fn bits(self) -> $bits {
                self.0
            }
        }

        impl Value for $name {
            type Bound = Self;

            fn to_bound(self) -> Self {
                self
            }

            fn write_plain(values: &[Self], out: &mut Vec<u8>) {
                out.extend(values.iter().flat_map(|value| value.get().to_le_bytes()));
            }

            /// Spark seeks 0.0 in a dictionary by its bits, and skips a row group that has only -0.0.
            fn suits_dictionary(self) -> bool {
                self != Self::new(-0.0)
            }
        }
    };
}

float!(Float, f32, i32);
float!(Double, f64, i64);

impl Value for bool {
    type Bound = Self;

    fn to_bound(self) -> Self {
        self
    }

    fn write_plain(values: &[Self], out: &mut Vec<u8>) {
        let bits = BooleanBuffer::collect_bool(values.len(), |at| values[at]);
        out.extend_from_slice(&bits.values()[..values.len().div_ceil(8)]);
    }
}

/// A decimal that is stored in a fixed number of bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct WideDecimal {
    pub(super) digits: i128,
    pub(super) width: usize,
}

impl Value for WideDecimal {
    type Bound = Self;

    fn to_bound(self) -> Self {
        self
    }

    fn plain_bytes(self) -> usize {
        self.width
    }

    fn write_plain(values: &[Self], out: &mut Vec<u8>) {
        for Self { digits, width } in values {
            out.extend_from_slice(&digits.to_be_bytes()[size_of::<i128>() - width..]);
        }
    }
}

macro_rules! sequence {
    ($type:ty, $owned:ty) => {
        impl Value for &$type {
            type Bound = $owned;

            fn to_bound(self) -> $owned {
                self.to_owned()
            }

            fn plain_bytes(self) -> usize {
                size_of::<u32>() + self.len()
            }

            fn write_plain(values: &[Self], out: &mut Vec<u8>) {
                for value in values {
                    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
                    out.extend_from_slice(value.as_ref());
                }
            }

            /// Most values are told from both extremes by their first bytes, without a call.
            fn extremes(values: impl Iterator<Item = Self>) -> Option<(Self, Self)> {
                let mut keyed = values.map(|value| (prefix(value.as_ref()), value));
                let mut low = keyed.next()?;
                let mut high = low;
                for value in keyed {
                    if value.0 <= low.0 && value < low {
                        low = value;
                    } else if value.0 >= high.0 && value > high {
                        high = value;
                    }
                }
                Some((low.1, high.1))
            }
        }
    };
}

sequence!(str, String);
sequence!([u8], Vec<u8>);

/// The first bytes of `value`, as a number that sorts as they do.
fn prefix(value: &[u8]) -> u64 {
    match value.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => value.iter().rfold(0, |word, byte| word >> 8 | u64::from(*byte) << 56),
    }
}
