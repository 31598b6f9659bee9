//! The type that holds the numbers of a column.

use prodelta::DataType;

use super::number::Number;

const MAX_DECIMAL_DIGITS: i64 = 38;
const DIGITS_OF_ANY_LONG: i64 = 18;

/// The digits and the range that a type needs to hold all numbers seen so far.
#[derive(Debug, Default)]
pub(super) struct NumberRange {
    whole_digits: i64,
    scale: i64,
    exceeds_long: bool,
    exceeds_double: bool,
    has_fractions: bool,
}

impl NumberRange {
    pub(super) fn include(&mut self, number: &Number<'_>) {
        let (whole_digits, scale) = number.places();
        self.whole_digits = self.whole_digits.max(whole_digits);
        self.scale = self.scale.max(scale);
        self.has_fractions |= !number.is_integer();
        self.exceeds_long |= whole_digits > DIGITS_OF_ANY_LONG
            && number.scaled(0).is_none_or(|value| i64::try_from(value).is_err());
        self.exceeds_double = self.exceeds_double || !number.fits_double();
    }

    /// Whether including a plain number with so many digits before and after its point would
    /// change nothing.
    #[inline(always)]
    pub(super) fn covers(&self, whole: usize, fraction: usize) -> bool {
        whole as i64 <= self.whole_digits
            && fraction as i64 <= self.scale
            && (fraction == 0 || self.has_fractions)
            && (whole as i64 <= DIGITS_OF_ANY_LONG || self.exceeds_long)
            && (whole + fraction <= f64::DIGITS as usize || self.exceeds_double)
    }

    /// None if every numeric type would lose digits.
    pub(super) fn data_type(&self, has_non_finite: bool) -> Option<DataType> {
        let needs_fractions = self.has_fractions || has_non_finite;
        let fits_decimal = !has_non_finite && self.whole_digits + self.scale <= MAX_DECIMAL_DIGITS;
        match needs_fractions {
            false if !self.exceeds_long => Some(DataType::Long),
            true if !self.exceeds_double => Some(DataType::Double),
            _ => DataType::decimal(MAX_DECIMAL_DIGITS, self.scale).ok().filter(|_| fits_decimal),
        }
    }
}
