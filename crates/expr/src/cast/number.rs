//! Casts among numbers, booleans and timestamps, which count as seconds.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{
    DataType as ArrowType, Decimal128Type, Float32Type, Float64Type, Int64Type,
    TimestampMicrosecondType,
};
use prodelta_core::Result;

use super::parse_decimal;
use crate::calendar::MICROS_PER_SECOND;
use crate::eval::{divide_rounding, power_of_ten};
use crate::types::Digits;

const MICROS_SCALE: u8 = 6;

pub(super) fn cast_number(array: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (ArrowType::Decimal128(_, scale), _) => {
            from_decimal(array.as_primitive(), scale.cast_unsigned(), to)
        }
        (ArrowType::Float32 | ArrowType::Float64, _) => {
            from_double(arrow_cast(array, &ArrowType::Float64)?.as_primitive(), to)
        }
        (ArrowType::Timestamp(..), _) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            if to.is_integer() {
                return narrow(micros.unary(|micros| micros.div_euclid(MICROS_PER_SECOND)), to);
            }
            from_double(&micros.unary(|micros| micros as f64 / MICROS_PER_SECOND as f64), to)
        }
        (_, ArrowType::Decimal128(..) | ArrowType::Timestamp(..)) => {
            let integers = arrow_cast(array, &ArrowType::Int64)?;
            from_decimal(&integers.as_primitive::<Int64Type>().unary(i128::from), 0, to)
        }
        _ => Ok(arrow_cast(array, to)?),
    }
}

/// Floats as doubles, with null for NaN and infinity.
pub(super) fn finite_doubles(floats: &ArrayRef) -> Result<ArrayRef> {
    let doubles = arrow_cast(floats, &ArrowType::Float64)?;
    let doubles = doubles.as_primitive::<Float64Type>();
    Ok(Arc::new(doubles.unary_opt::<_, Float64Type>(|x| x.is_finite().then_some(x))))
}

fn narrow(integers: Int64Array, to: &ArrowType) -> Result<ArrayRef> {
    Ok(arrow_cast(&integers, to)?)
}

fn from_double(doubles: &Float64Array, to: &ArrowType) -> Result<ArrayRef> {
    let truncate = |x: f64| (x.abs() <= i64::MAX as f64).then_some(x as i64);
    Ok(match to {
        ArrowType::Boolean => Arc::new(BooleanArray::from_unary(doubles, |x| x != 0.0)),
        ArrowType::Float32 => Arc::new(doubles.unary::<_, Float32Type>(|x| x as f32)),
        ArrowType::Float64 => Arc::new(doubles.clone()),
        // Spark rounds the digits that it would print, not the binary value.
        ArrowType::Decimal128(precision, scale) => {
            let convert = |x| parse_decimal(&format!("{x:e}"), scale.cast_unsigned());
            let decimals = doubles.unary_opt::<_, Decimal128Type>(convert);
            Arc::new(decimals.null_if_overflow_precision(*precision).with_data_type(to.clone()))
        }
        ArrowType::Timestamp(..) => {
            let convert = |seconds| truncate(seconds * MICROS_PER_SECOND as f64);
            let micros = doubles.unary_opt::<_, TimestampMicrosecondType>(convert);
            Arc::new(micros.with_data_type(to.clone()))
        }
        _ => narrow(doubles.unary_opt(truncate), to)?,
    })
}

fn from_decimal(unscaled: &Decimal128Array, scale: u8, to: &ArrowType) -> Result<ArrayRef> {
    let one = factor(scale);
    Ok(match (to, Digits::of(to)) {
        (ArrowType::Decimal128(..), Some(digits)) => {
            Arc::new(rescale(unscaled, scale, digits).with_data_type(to.clone()))
        }
        (ArrowType::Boolean, _) => Arc::new(BooleanArray::from_unary(unscaled, |n| n != 0)),
        (ArrowType::Float32, _) => {
            Arc::new(unscaled.unary_opt::<_, Float32Type>(|n| format!("{n}e-{scale}").parse().ok()))
        }
        (ArrowType::Float64, _) => Arc::new(unscaled.unary_opt::<_, Float64Type>(|n| {
            // A division is correctly rounded if a double holds both operands exactly.
            match n.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22 {
                true => Some(n as i64 as f64 / one as f64),
                false => format!("{n}e-{scale}").parse().ok(),
            }
        })),
        (ArrowType::Timestamp(..), _) => {
            let up = factor(MICROS_SCALE.saturating_sub(scale));
            let down = factor(scale.saturating_sub(MICROS_SCALE));
            let convert = |n: i128| (n.checked_mul(up)? / down).try_into().ok();
            let micros = unscaled.unary_opt::<_, TimestampMicrosecondType>(convert);
            Arc::new(micros.with_data_type(to.clone()))
        }
        _ => narrow(unscaled.unary_opt(|n| (n / one).try_into().ok()), to)?,
    })
}

fn rescale(unscaled: &Decimal128Array, scale: u8, to: Digits) -> Decimal128Array {
    let step = factor(scale.abs_diff(to.scale));
    if to.scale < scale {
        let limit = factor(to.precision).unsigned_abs();
        unscaled.unary_opt(|n| Some(divide_rounding(n, step)).filter(|n| n.unsigned_abs() < limit))
    } else {
        let limit = (factor(to.precision) / step).unsigned_abs();
        unscaled.unary_opt(|n| (n.unsigned_abs() < limit).then(|| n * step))
    }
}

/// Ten to the power of a precision or scale, which is at most 38.
fn factor(digits: u8) -> i128 {
    power_of_ten(digits).unwrap_or(i128::MAX)
}
