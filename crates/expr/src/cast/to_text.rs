//! Printing values as Spark does.

use std::fmt::{LowerExp, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, StringViewBuilder};
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type,
    TimestampMicrosecondType,
};
use chrono::Datelike;
use prodelta_core::Result;

use crate::calendar::{Day, MICROS_PER_DAY, MICROS_PER_SECOND, day_of};
use crate::types::{digits, type_name};

pub(super) fn to_text(array: &dyn Array) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        ArrowType::Float32 => write_each::<Float32Type>(array, write_float),
        ArrowType::Float64 => write_each::<Float64Type>(array, write_float),
        ArrowType::Decimal128(_, scale) => write_each::<Decimal128Type>(array, |out, unscaled| {
            write_decimal(out, unscaled, scale.cast_unsigned());
        }),
        ArrowType::Date32 => write_each::<Date32Type>(array, write_date),
        ArrowType::Timestamp(..) => write_each::<TimestampMicrosecondType>(array, write_timestamp),
        _ => arrow::compute::cast(array, &ArrowType::Utf8View)?,
    })
}

/// Like a cast to a string, but a very small decimal has an exponent, as Java prints it.
pub(crate) fn to_java_text(array: &dyn Array) -> Result<ArrayRef> {
    let ArrowType::Decimal128(_, scale) = array.data_type() else { return to_text(array) };
    Ok(write_each::<Decimal128Type>(array, |out, unscaled| {
        let places = digits(unscaled) - 1;
        match i16::from(places) - i16::from(*scale) {
            exponent @ ..-6 => {
                write_decimal(out, unscaled, places);
                let _ = write!(out, "E{exponent}");
            }
            _ => write_decimal(out, unscaled, scale.cast_unsigned()),
        }
    }))
}

/// One value, for a message.
pub(crate) fn describe(array: &dyn Array, row: usize) -> String {
    const MAX_CHARS: usize = 100;
    let value = array.slice(row, 1);
    let text = to_text(&value).ok();
    match text.as_ref().and_then(|text| text.as_string_view_opt()?.iter().next()?) {
        _ if value.logical_null_count() > 0 => "NULL".to_owned(),
        Some(text) if text.chars().nth(MAX_CHARS).is_some() => format!("'{text:.MAX_CHARS$}...'"),
        Some(text) if array.data_type().is_numeric() => text.to_owned(),
        Some(text) => format!("'{text}'"),
        None => format!("a value of type {}", type_name(array.data_type())),
    }
}

fn write_each<T: ArrowPrimitiveType>(
    array: &dyn Array,
    write: impl Fn(&mut String, T::Native),
) -> ArrayRef {
    let mut builder = StringViewBuilder::with_capacity(array.len());
    let mut text = String::new();
    for value in array.as_primitive::<T>() {
        text.clear();
        builder.append_option(value.map(|value| write(&mut text, value)).map(|()| &text));
    }
    Arc::new(builder.finish())
}

/// Java's form: `100.0`, `0.001`, but `1.0E7` and `1.0E-4`.
pub(crate) fn write_float<F: Copy + Into<f64> + LowerExp + std::fmt::Debug>(
    out: &mut String,
    value: F,
) {
    let double: f64 = value.into();
    if double.is_infinite() {
        out.push_str(if double < 0.0 { "-Infinity" } else { "Infinity" });
    } else if double.is_nan() || double == 0.0 || (1e-3..1e7).contains(&double.abs()) {
        let _ = write!(out, "{value:?}");
    } else {
        let text = format!("{value:e}");
        out.push_str(&text.replace('e', if text.contains('.') { "E" } else { ".0E" }));
    }
}

pub(crate) fn write_decimal(out: &mut String, unscaled: i128, scale: u8) {
    let sign = if unscaled < 0 { "-" } else { "" };
    let _ = write!(out, "{sign}{:01$}", unscaled.unsigned_abs(), usize::from(scale) + 1);
    if scale > 0 {
        out.insert(out.len() - usize::from(scale), '.');
    }
}

pub(crate) fn write_date(out: &mut String, days: i32) {
    let Day { year, in_cycle } = Day::new(days);
    let _ = match year {
        0..=9999 => write!(out, "{year:04}"),
        _ => write!(out, "{year:+05}"),
    };
    let _ = write!(out, "-{:02}-{:02}", in_cycle.month(), in_cycle.day());
}

pub(crate) fn write_timestamp(out: &mut String, micros: i64) {
    write_date(out, day_of(micros));
    let seconds = micros.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND;
    let _ = write!(out, " {:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let fraction = micros.rem_euclid(MICROS_PER_SECOND);
    if fraction > 0 {
        let _ = write!(out, ".{fraction:06}");
        out.truncate(out.trim_end_matches('0').len());
    }
}
