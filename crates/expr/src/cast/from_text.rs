//! Reading values from strings.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringViewArray};
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use prodelta_core::{Error, Result};

use super::time_text::{parse_date, parse_timestamp};
use crate::eval::power_of_ten;
use crate::types::{MAX_PRECISION, type_name};

/// Spark's `TRY_CAST(string AS to)`: null for a value that does not parse or fit.
pub fn try_cast_text(array: &StringViewArray, to: &ArrowType) -> Result<ArrayRef> {
    Ok(match to {
        ArrowType::Utf8View => Arc::new(array.clone()),
        ArrowType::BinaryView => Arc::new(array.clone().to_binary_view()),
        ArrowType::Boolean => {
            Arc::new(array.iter().map(|text| parse_boolean(trim(text?))).collect::<BooleanArray>())
        }
        ArrowType::Int8 => parse_each::<Int8Type>(array, to, |text| text.parse().ok()),
        ArrowType::Int16 => parse_each::<Int16Type>(array, to, |text| text.parse().ok()),
        ArrowType::Int32 => parse_each::<Int32Type>(array, to, |text| text.parse().ok()),
        ArrowType::Int64 => parse_each::<Int64Type>(array, to, |text| text.parse().ok()),
        ArrowType::Float32 => parse_each::<Float32Type>(array, to, parse_float),
        ArrowType::Float64 => parse_each::<Float64Type>(array, to, parse_float),
        ArrowType::Decimal128(precision @ 1..=MAX_PRECISION, scale @ 0..) => {
            let limit = 10_u128.pow((*precision).into());
            parse_each::<Decimal128Type>(array, to, |text| {
                parse_decimal(text, scale.cast_unsigned()).filter(|n| n.unsigned_abs() < limit)
            })
        }
        ArrowType::Date32 => parse_each::<Date32Type>(array, to, parse_date),
        ArrowType::Timestamp(TimeUnit::Microsecond, zone) => {
            parse_each::<TimestampMicrosecondType>(array, to, |text| {
                let (local, offset) = parse_timestamp(text)?;
                (local - offset.filter(|_| zone.is_some()).map_or(0, i128::from)).try_into().ok()
            })
        }
        _ => return Err(Error::invalid(format!("cannot cast string to {}", type_name(to)))),
    })
}

fn parse_each<T: ArrowPrimitiveType>(
    array: &StringViewArray,
    to: &ArrowType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> ArrayRef {
    let values: PrimitiveArray<T> = array.iter().map(|text| parse(trim(text?))).collect();
    Arc::new(values.with_data_type(to.clone()))
}

pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c == ' ' || c.is_ascii_control())
}

fn parse_boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["true", "t", "yes", "y", "1"]) {
        return Some(true);
    }
    is_among(["false", "f", "no", "n", "0"]).then_some(false)
}

pub(crate) fn parse_float<F: FromStr>(text: &str) -> Option<F> {
    text.parse().ok().or_else(|| {
        // Java's parser, and so Spark's, allows a type suffix.
        let number = text.strip_suffix(['d', 'D', 'f', 'F'])?;
        number.ends_with(|c: char| c.is_ascii_digit() || c == '.').then(|| number.parse().ok())?
    })
}

/// The number in `text` times 10^`scale`, rounded half away from zero.
pub(crate) fn parse_decimal(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    // How many of the digits still to come stand before the point of the scaled number.
    let mut places = i64::try_from(whole.len()).ok()? + i64::from(exponent) + i64::from(scale);
    let mut magnitude = 0_i128;
    for byte in whole.bytes().chain(fraction.bytes()) {
        let digit = char::from(byte).to_digit(10)?;
        if places > 0 {
            magnitude = magnitude.checked_mul(10)?.checked_add(digit.into())?;
        } else if places == 0 && digit >= 5 {
            magnitude = magnitude.checked_add(1)?;
        }
        places -= 1;
    }
    if places > 0 && magnitude != 0 {
        magnitude = magnitude.checked_mul(power_of_ten(places.try_into().ok()?)?)?;
    }
    Some(if mantissa.starts_with('-') { -magnitude } else { magnitude })
}
