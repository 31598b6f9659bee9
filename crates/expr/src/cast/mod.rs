//! Spark's ANSI `CAST`.
//!
//! Each conversion gives null for a value that it cannot convert. Unless the cast is a
//! `TRY_CAST`, such a null then becomes an error that names the value.

mod exact;
mod from_text;
mod nested;
mod nested_text;
mod number;
mod time_text;
mod to_text;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, new_null_array};
use arrow::datatypes::{DataType as ArrowType, Date32Type, TimestampMicrosecondType};
use prodelta_core::schema::{is_variant, utc_timestamp};
use prodelta_core::{DataType, Error, Result};

pub use self::from_text::try_cast_text;
pub(crate) use self::from_text::{parse_decimal, parse_float, trim};
pub(crate) use self::nested_text::{Notation, print};
pub(crate) use self::time_text::{parse_date, parse_timestamp};
pub(crate) use self::to_text::{
    describe, to_java_text, write_date, write_decimal, write_float, write_timestamp,
};
use crate::calendar::{day_of, instant};
use crate::eval::valid_rows;
use crate::types::{is_datetime, is_decimal, type_name};
use crate::variant;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CastMode {
    /// `CAST`
    Strict,
    /// `TRY_CAST`
    Try,
    /// Storing in a column: fewer types convert, and struct fields pair by name, not by position.
    Assign,
    /// Like `Assign`, but a value that would be cut or rounded is an error.
    Exact,
    /// Like `Exact`, but a value may be rounded if the target is a float or a decimal.
    Uncut,
}

impl CastMode {
    fn stores(self) -> bool {
        matches!(self, Self::Assign | Self::Exact | Self::Uncut)
    }

    fn is_exact_for(self, to: &ArrowType) -> bool {
        self == Self::Exact || (self == Self::Uncut && !to.is_floating() && !is_decimal(to))
    }
}

/// Refuses a cast that is wrong whatever the values are.
pub(crate) fn check(from: &ArrowType, to: &ArrowType, mode: CastMode) -> Result<()> {
    use ArrowType::{Boolean, Null, Utf8View};
    let (from_name, to_name) = (type_name(from), type_name(to));
    if from == to || *from == Null {
        return Ok(());
    }
    let has_interval =
        |it| DataType::from_arrow(it).is_ok_and(|it| it.contains(&DataType::is_interval));
    if has_interval(from) || has_interval(to) {
        return Err(Error::unsupported(format!(
            "casting {from_name} to {to_name} is not supported"
        )));
    }
    if is_variant(from) || is_variant(to) {
        let can_cast =
            if is_variant(from) { variant::can_cast_to(to) } else { variant::can_cast_from(from) };
        return match (can_cast, mode.stores()) {
            (true, false) => Ok(()),
            (true, true) => Err(needs_cast(&from_name, &to_name)),
            (false, _) => Err(Error::invalid(format!("cannot cast {from_name} to {to_name}"))),
        };
    }
    if from.is_nested() && *to == Utf8View && !mode.stores() {
        return Ok(());
    }
    if let Some(parts) = nested::paired_types(from, to, mode) {
        return parts.into_iter().try_for_each(|(from, to)| check(from, to, mode));
    }
    let flat = !from.is_nested() && !to.is_nested() && *to != Null;
    let storable = *to == Utf8View
        || (from.is_numeric() && to.is_numeric())
        || (is_datetime(from) && is_datetime(to));
    let is_count = |other: &ArrowType| *other == Boolean || *other == utc_timestamp();
    let castable = *from == Utf8View
        || (from.is_numeric() && is_count(to))
        || (is_count(from) && to.is_numeric());
    match (flat && storable, flat && castable, mode) {
        (true, ..) | (_, true, CastMode::Strict | CastMode::Try) => Ok(()),
        (_, true, _) => Err(needs_cast(&from_name, &to_name)),
        _ => Err(Error::invalid(format!("cannot cast {from_name} to {to_name}"))),
    }
}

fn needs_cast(from: &str, to: &str) -> Error {
    let hint = match (from, to) {
        ("string", "variant") => {
            "Read JSON with parse_json(value), or keep the string with CAST(value AS variant)."
                .to_owned()
        }
        _ => format!("Convert it with CAST(value AS {to})."),
    };
    Error::invalid(format!("cannot store {from} in a column of type {to}")).with_hint(hint)
}

/// Converts between types that [`check`] accepts.
pub(crate) fn cast(array: &ArrayRef, to: &ArrowType, mode: CastMode) -> Result<ArrayRef> {
    let converted = match array.data_type() {
        from if from == to => return Ok(array.clone()),
        ArrowType::Null => return Ok(new_null_array(to, array.len())),
        from if is_variant(from) => {
            return variant::cast_variants(&variant::read(array)?, to, mode);
        }
        _ if is_variant(to) => return variant::cast_to_variants(array),
        from if from.is_nested() && *to == ArrowType::Utf8View => {
            return print(array, &nested_text::Cast);
        }
        from if from.is_nested() => return nested::cast_nested(array, to, mode),
        _ if mode.is_exact_for(to) => return exact::cast_exactly(array, to),
        ArrowType::Utf8View => try_cast_text(array.as_string_view(), to)?,
        _ if *to == ArrowType::Utf8View => to_text::to_text(array)?,
        from if is_datetime(from) && is_datetime(to) => cast_datetime(array, to),
        // Even in ANSI mode, Spark makes null of NaN and infinity rather than an error.
        from if from.is_floating() && is_decimal(to) => {
            let finite = number::finite_doubles(array)?;
            let decimals = number::cast_number(&finite, to)?;
            return if mode == CastMode::Try {
                Ok(decimals)
            } else {
                require_all(&finite, decimals)
            };
        }
        _ => number::cast_number(array, to)?,
    };
    if mode == CastMode::Try { Ok(converted) } else { require_all(array, converted) }
}

/// Spark's `CAST(string AS to)`. The error names the first value that does not parse or fit.
pub fn cast_text(array: &StringViewArray, to: &ArrowType) -> Result<ArrayRef> {
    require_all(array, try_cast_text(array, to)?)
}

fn require_all(original: &dyn Array, converted: ArrayRef) -> Result<ArrayRef> {
    if converted.logical_null_count() == original.logical_null_count() {
        return Ok(converted);
    }
    let lost = &valid_rows(original) & &!&valid_rows(&converted);
    let value = describe(original, lost.set_indices().next().unwrap_or_default());
    let error =
        Error::invalid(format!("cannot cast {value} to {}", type_name(converted.data_type())));
    Err(match (original.data_type(), converted.data_type()) {
        (ArrowType::Utf8View, to) if is_datetime(to) => {
            error.with_hint("Write a date as 2024-01-31, and a time as 2024-01-31 23:59:59.")
        }
        _ => error,
    })
}

fn cast_datetime(array: &ArrayRef, to: &ArrowType) -> ArrayRef {
    let micros = match array.as_primitive_opt::<Date32Type>() {
        Some(dates) => dates.unary_opt(|days| instant(days, 0)),
        None => array.as_primitive::<TimestampMicrosecondType>().clone(),
    };
    match to {
        ArrowType::Date32 => Arc::new(micros.unary::<_, Date32Type>(day_of)),
        _ => Arc::new(micros.with_data_type(to.clone())),
    }
}
