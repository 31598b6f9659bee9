//! Sums of floats without rounding, so that taking a value out leaves no trace of it.

use num_bigint::{BigInt, Sign};

const MANTISSA_BITS: u32 = 52;
/// The binary exponent of the smallest positive `f64`.
const MIN_EXPONENT: i64 = -1074;

/// `mantissa * 2^exponent`, and how many values were not finite.
#[derive(Debug, Clone, Default)]
pub(super) struct FloatSum {
    mantissa: BigInt,
    exponent: i64,
    /// The counts of NaN, infinity and negative infinity.
    special: [i64; 3],
}

impl FloatSum {
    pub(super) fn add(&mut self, value: f64, weight: i64) {
        if !value.is_finite() {
            let kind = if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) };
            self.special[kind] = self.special[kind].saturating_add(weight);
            return;
        }
        let (mantissa, exponent) = decomposed(value);
        self.add_scaled((mantissa * i128::from(weight)).into(), exponent);
    }

    /// A value that is not finite is left out: the plain sum of the same values has it.
    pub(super) fn add_square(&mut self, value: f64, weight: i64) {
        if value.is_finite() {
            let (mantissa, exponent) = decomposed(value);
            self.add_scaled(BigInt::from(mantissa * mantissa) * weight, 2 * exponent);
        }
    }

    /// The variance of `count` values that have this sum: `(count * squares - sum²) / (count * freedom)`.
    pub(super) fn variance(&self, squares: &Self, count: i64, freedom: i64) -> f64 {
        /// More than the divisor and a float have together.
        const SPARE_BITS: i64 = 256;
        if self.special != [0; 3] {
            return f64::NAN;
        }
        let mut spread = Self::default();
        spread.add_scaled(&squares.mantissa * count, squares.exponent);
        spread.add_scaled(-(&self.mantissa * &self.mantissa), 2 * self.exponent);
        spread.mantissa =
            (spread.mantissa << SPARE_BITS) / (i128::from(count) * i128::from(freedom));
        spread.exponent -= SPARE_BITS;
        spread.rounded()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        let mut sum = Self::default();
        sum.add_stored(bytes, 1);
        sum
    }

    /// Adds `weight` times a sum that was serialized by [`Self::to_bytes`].
    pub(super) fn add_stored(&mut self, bytes: &[u8], weight: i64) {
        let Some((head, mantissa)) = bytes.split_first_chunk::<32>() else { return };
        let numbers = Vec::from_iter(head.as_chunks().0.iter().copied().map(i64::from_le_bytes));
        for (ours, theirs) in self.special.iter_mut().zip(&numbers) {
            *ours = ours.saturating_add(theirs.saturating_mul(weight));
        }
        self.add_scaled(BigInt::from_signed_bytes_le(mantissa) * weight, numbers[3]);
    }

    fn add_scaled(&mut self, mantissa: BigInt, exponent: i64) {
        if mantissa.sign() == Sign::NoSign {
            return;
        }
        if exponent < self.exponent || self.mantissa.sign() == Sign::NoSign {
            self.mantissa <<= (self.exponent - exponent).max(0);
            self.exponent = exponent;
        }
        self.mantissa += mantissa << (exponent - self.exponent);
    }

    /// The stored form (spec/views.md). Equal sums have equal bytes, so that their rows cancel.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let zeros = self.mantissa.trailing_zeros();
        let exponent = zeros.map_or(0, |zeros| self.exponent + zeros.cast_signed());
        let head = self.special.into_iter().chain([exponent]).flat_map(i64::to_le_bytes);
        head.chain((&self.mantissa >> zeros.unwrap_or(0)).to_signed_bytes_le()).collect()
    }

    /// The nearest float.
    pub(super) fn rounded(&self) -> f64 {
        match self.special.map(|count| count > 0) {
            [true, ..] | [_, true, true] => return f64::NAN,
            [_, true, _] => return f64::INFINITY,
            [_, _, true] => return f64::NEG_INFINITY,
            _ => {}
        }
        let magnitude = self.mantissa.magnitude();
        let dropped = magnitude.bits().saturating_sub(64);
        // A set last bit stands for whatever was dropped, so that a near tie rounds the right way.
        let is_inexact = magnitude.trailing_zeros().is_some_and(|zeros| zeros < dropped);
        let leading = (magnitude >> dropped).iter_u64_digits().next().unwrap_or(0);
        let exponent = (self.exponent + dropped.cast_signed()).clamp(-2044, 2046);
        // Scale in two steps, as `2^exponent` itself may be out of the range of `f64`.
        let steps = [exponent / 2, exponent - exponent / 2];
        let powers = steps.map(|step| f64::from_bits(((1023 + step) as u64) << MANTISSA_BITS));
        let value = (leading | u64::from(is_inexact)) as f64 * powers[0] * powers[1];
        if self.mantissa.sign() == Sign::Minus { -value } else { value }
    }
}

/// A finite `value` as `mantissa * 2^exponent`.
fn decomposed(value: f64) -> (i128, i64) {
    let bits = value.abs().to_bits();
    let (biased, fraction) = (bits >> MANTISSA_BITS, bits & ((1 << MANTISSA_BITS) - 1));
    let mantissa = i128::from(fraction | u64::from(biased > 0) << MANTISSA_BITS);
    let exponent = MIN_EXPONENT + biased.saturating_sub(1).cast_signed();
    (if value < 0.0 { -mantissa } else { mantissa }, exponent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(values: &[(f64, i64)]) -> f64 {
        let (mut sum, mut restored) = (FloatSum::default(), FloatSum::default());
        values.iter().for_each(|&(value, weight)| sum.add(value, weight));
        restored.add_stored(&sum.to_bytes(), 1);
        assert_eq!(restored.to_bytes(), sum.to_bytes());
        restored.rounded()
    }

    #[test]
    fn a_value_that_is_taken_out_leaves_no_trace() {
        for kept in [0.1, -3.5, 5e-324, 1e-310, f64::MAX, 0.0] {
            for gone in [1e300, f64::MAX, 5e-324, f64::INFINITY, f64::NAN] {
                assert_eq!(sum(&[(gone, 2), (kept, 1), (gone, -2)]), kept);
            }
        }
    }

    #[test]
    fn a_variance_loses_nothing_to_a_large_mean() {
        let variance = |values: &[f64]| {
            let (mut sum, mut squares) = (FloatSum::default(), FloatSum::default());
            for &value in values {
                sum.add(value, 1);
                squares.add_square(value, 1);
            }
            sum.variance(&squares, values.len() as i64, values.len() as i64 - 1)
        };
        assert_eq!(variance(&[1e15 + 1.0, 1e15 + 2.0, 1e15 + 3.0]), 1.0);
        assert_eq!(variance(&[f64::MAX, f64::MAX]), 0.0);
        assert_eq!(variance(&[f64::MAX, f64::MIN]), f64::INFINITY);
        assert_eq!(variance(&[5e-324, 0.0]), 0.0);
        assert!(variance(&[f64::INFINITY, 1.0]).is_nan());
    }

    #[test]
    fn the_exact_sum_is_rounded_once() {
        let half_step = f64::EPSILON / 2.0;
        assert_eq!(sum(&[(1.0, 1), (half_step, 1)]), 1.0);
        assert_eq!(sum(&[(1.0, 1), (half_step, 1), (1e-300, 1)]), 1.0 + f64::EPSILON);
        assert_eq!(sum(&[(0.1, 10)]), 1.0);
        assert_eq!(sum(&[(-f64::MAX, 2)]), f64::NEG_INFINITY);
        assert!(sum(&[(f64::INFINITY, 1), (f64::NEG_INFINITY, 1)]).is_nan());
    }
}
