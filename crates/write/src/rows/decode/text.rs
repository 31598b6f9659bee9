//! Parsing the text of values, without rounding any that has an exact type.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, Decimal128Array, Float32Array, Float64Array,
    Int64Array, StringViewArray, TimestampMicrosecondArray,
};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use prodelta_core::{DataType, Error, Result};

use crate::rows::convert::convert_to;

/// A function that names the column in an error.
pub(super) fn in_column(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.prefixed(format!("column `{name}`")).with_column(name)
}

/// The error for a value, of which it shows the start.
pub(super) fn not_of_type(text: &str, wanted: &DataType) -> Error {
    const MAX_SHOWN: usize = 60;
    Error::invalid(format!("`{text:.MAX_SHOWN$}` is not exactly a value of type {wanted}"))
}

/// `texts` as canonical values of `to`, which is not nested.
pub(super) fn parse<'a>(
    texts: impl Iterator<Item = Option<&'a str>>,
    to: &DataType,
) -> Result<ArrayRef> {
    fn each<'a, T, Values: FromIterator<Option<T>>>(
        texts: impl Iterator<Item = Option<&'a str>>,
        to: &DataType,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Values> {
        let one = |text| parse(text).ok_or_else(|| not_of_type(text, to));
        texts.map(|text| text.map(one).transpose()).collect()
    }
    let wide: ArrayRef = match *to {
        DataType::Boolean => {
            Arc::new(each::<_, BooleanArray>(texts, to, |it| it.parse::<bool>().ok())?)
        }
        DataType::Byte | DataType::Short | DataType::Integer | DataType::Long => {
            Arc::new(each::<i64, Int64Array>(texts, to, |it| unscaled(it, 0)?.try_into().ok())?)
        }
        DataType::Float => Arc::new(each::<_, Float32Array>(texts, to, float::<f32>)?),
        DataType::Double => Arc::new(each::<_, Float64Array>(texts, to, float::<f64>)?),
        DataType::Decimal { scale, .. } => {
            let values = each::<_, Decimal128Array>(texts, to, |it| unscaled(it, scale))?;
            Arc::new(values.with_data_type(to.to_arrow()))
        }
        DataType::Date | DataType::Timestamp | DataType::TimestampNtz => {
            let hint = "Write a time as in RFC 3339, with at most six digits after the second.";
            let times = each::<_, TimestampMicrosecondArray>(texts, to, micros);
            Arc::new(times.map_err(|error| error.with_hint(hint))?)
        }
        DataType::Binary | DataType::Geometry { .. } | DataType::Geography { .. } => {
            let bytes = each::<_, BinaryViewArray>(texts, to, from_hex);
            Arc::new(bytes.map_err(|it| it.with_hint("Write bytes in hexadecimal, such as 00ff."))?)
        }
        _ => Arc::new(StringViewArray::from_iter(texts)),
    };
    convert_to(&wide, to)
}

/// The number in `text` times 10^`scale`, if that is a whole number.
fn unscaled(text: &str, scale: u8) -> Option<i128> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = fraction.trim_end_matches('0');
    let digits: i128 = match fraction {
        "" => whole.parse().ok()?,
        _ if fraction.starts_with(['+', '-']) => return None,
        _ => format!("{whole}{fraction}").parse().ok()?,
    };
    let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale) - fraction.len() as i64;
    if digits == 0 {
        return Some(0);
    }
    let factor = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    match shift >= 0 {
        true => digits.checked_mul(factor),
        false => (digits % factor == 0).then(|| digits / factor),
    }
}

/// The nearest float, unless `text` overflows it or is a whole number that it cannot hold.
fn float<T: std::str::FromStr + Into<f64> + Copy>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    let wide: f64 = value.into();
    let overflows = wide.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    let is_rounded = text.parse::<i128>().is_ok_and(|whole| wide as i128 != whole);
    (!overflows && !is_rounded).then_some(value)
}

/// A time without a zone is in UTC.
fn micros(text: &str) -> Option<i64> {
    let time = string_to_datetime(&chrono::Utc, text).ok()?;
    time.timestamp_subsec_nanos().is_multiple_of(1000).then(|| time.timestamp_micros())
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.as_bytes().as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| u8::try_from(digit(high)? * 16 + digit(low)?).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_exact_or_refused() {
        for (text, scale, expected) in [
            ("12", 0, Some(12)),
            ("-0.50", 1, Some(-5)),
            ("1.0", 0, Some(1)),
            ("1.5", 0, None),
            ("1.005", 2, None),
            ("12345678901234567.89", 2, Some(1_234_567_890_123_456_789)),
            ("1e3", 0, Some(1000)),
            ("1500e-3", 1, Some(15)),
            ("1e99", 0, None),
            (".-5", 1, None),
            ("", 0, None),
            ("many", 0, None),
        ] {
            assert_eq!(unscaled(text, scale), expected, "{text}");
        }
    }

    #[test]
    fn a_float_may_round_a_fraction_but_no_whole_number() {
        assert_eq!(float::<f32>("0.1"), Some(0.1));
        assert_eq!(float::<f64>("9007199254740993"), None);
        assert_eq!(float::<f32>("1e60"), None);
        assert_eq!(float::<f64>("-Infinity"), Some(f64::NEG_INFINITY));
    }
}
