//! Casts that fail rather than cut or round a value.

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use prodelta_core::{Error, Result};

use super::{CastMode, cast, describe};
use crate::eval::{Value, compare, rows_where};
use crate::syntax::Comparison;
use crate::types::{is_datetime, is_lossless, type_name};

/// The digits of a second that a timestamp has.
const MICROSECOND_DIGITS: i64 = 6;

/// Converts values that are not nested.
pub(super) fn cast_exactly(values: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
    let (from, converted) = (values.data_type(), cast(values, to, CastMode::Strict)?);
    let is_same_category =
        (from.is_numeric() && to.is_numeric()) || (is_datetime(from) && is_datetime(to));
    let kept = match from {
        ArrowType::Utf8View => text_is_kept(values, &converted)?,
        _ if is_same_category && !is_lossless(from, to) => equal(values, &converted)?,
        _ => return Ok(converted),
    };
    let Some(row) = (!&kept).set_indices().next() else { return Ok(converted) };
    let (value, to) = (describe(values, row), type_name(to));
    Err(Error::invalid(format!("{value} does not fit type {to} exactly"))
        .with_hint(format!("Round it, or convert it with CAST(value AS {to}).")))
}

/// The rows in which casting `converted` back gives `original`.
fn equal(original: &ArrayRef, converted: &ArrayRef) -> Result<BooleanBuffer> {
    let returned = Value::Rows(cast(converted, original.data_type(), CastMode::Try)?);
    let len = original.len();
    let same = compare(Comparison::NullSafeEq, &Value::Rows(original.clone()), &returned, len)?;
    Ok(rows_where(&same, true))
}

/// The rows in which `parsed` has lost no digit of `texts`.
fn text_is_kept(texts: &ArrayRef, parsed: &ArrayRef) -> Result<BooleanBuffer> {
    let read_as = |finer: &ArrowType| cast(texts, finer, CastMode::Try);
    let max_digits = match parsed.data_type() {
        ArrowType::Decimal128(_, scale) => i64::from(*scale),
        ArrowType::Timestamp(..) => MICROSECOND_DIGITS,
        ArrowType::Date32 => {
            return equal(&read_as(&ArrowType::Timestamp(TimeUnit::Microsecond, None))?, parsed);
        }
        // No float is exactly 0.1, so the text counts as kept if the float prints as the same
        // number.
        ArrowType::Float32 => {
            let printed = cast(parsed, &ArrowType::Utf8View, CastMode::Strict)?;
            let doubles = read_as(&ArrowType::Float64)?;
            return Ok(&equal(&doubles, parsed)? | &equal(&doubles, &printed)?);
        }
        _ => i64::MAX,
    };
    let texts = texts.as_string_view().iter();
    Ok(texts.map(|text| text.is_none_or(|text| fraction_digits(text) <= max_digits)).collect())
}

/// The number of digits after the point, without trailing zeros.
fn fraction_digits(text: &str) -> i64 {
    let scientific = text.trim().split_once(['e', 'E']);
    let scientific = scientific.and_then(|(digits, power)| Some((digits, power.parse().ok()?)));
    let (digits, power): (&str, i32) = scientific.unwrap_or((text.trim(), 0));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let fraction = fraction.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    let digits = format!("{whole}{fraction}");
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    fraction.len() as i64 - zeros as i64 - i64::from(power)
}
