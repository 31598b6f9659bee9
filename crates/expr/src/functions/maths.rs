//! Functions on numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanArray};
use arrow::datatypes::DataType::{self as ArrowType, Float64, Int32, Int64};
use arrow::datatypes::{
    Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use prodelta_core::{Error, Result};

use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::{argument, arithmetic, negate, number, shift};
use crate::cast::parse_decimal;
use crate::eval::{Args, divide_rounding, nan_rows, power_of_ten};
use crate::syntax::Operator;
use crate::types::{Digits, MAX_PRECISION, digits};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["abs"], 1..=1, abs),
    Function(&["positive"], 1..=1, |call| number(call.arg(0))),
    Function(&["negative"], 1..=1, |call| negate(call.arg(0))),
    Function(&["round"], 1..=2, |call| round(call, Tie::AwayFromZero)),
    Function(&["bround"], 1..=2, |call| round(call, Tie::ToEven)),
    Function(&["floor"], 1..=1, |call| to_whole(call, f64::floor, i128::div_euclid)),
    Function(&["ceil", "ceiling"], 1..=1, |call| {
        to_whole(call, f64::ceil, |n, one| -(-n).div_euclid(one))
    }),
    Function(&["mod"], 2..=2, |call| arithmetic(Operator::Remainder, call.arg(0), call.arg(1))),
    Function(&["pmod"], 2..=2, |call| {
        arithmetic(Operator::PositiveRemainder, call.arg(0), call.arg(1))
    }),
    Function(&["try_add"], 1..=2, |call| attempt(call, Operator::Add)),
    Function(&["try_subtract"], 1..=2, |call| attempt(call, Operator::Subtract)),
    Function(&["try_multiply"], 2..=2, |call| attempt(call, Operator::Multiply)),
    Function(&["try_divide"], 2..=2, |call| attempt(call, Operator::Divide)),
    Function(&["try_mod"], 2..=2, |call| attempt(call, Operator::Remainder)),
    Function(&["factorial"], 1..=1, factorial),
    Function(&["isnan"], 1..=1, |call| {
        call.typed(&[Float64], ArrowType::Boolean, |args| {
            Ok(Arc::new(BooleanArray::new(nan_rows(&args.array(0)?), None)))
        })
    }),
];

/// Arithmetic that gives null instead of an error.
fn attempt(call: Call, operator: Operator) -> Result<BoundExpr> {
    if let (Some(interval), 1) = (call.interval, call.args.len()) {
        return call.or_null(|call| shift(call.arg(0), operator, interval));
    }
    if call.interval.is_some() || call.args.len() != 2 {
        return Err(Error::invalid("expected 2 arguments"));
    }
    // Spark wraps a date around where it overflows, so null would be a wrong answer.
    if call.args.iter().any(|arg| *arg.data_type() == ArrowType::Date32) {
        return arithmetic(operator, call.arg(0), call.arg(1));
    }
    call.or_null(|call| arithmetic(operator, call.arg(0), call.arg(1)))
}

fn factorial(call: Call) -> Result<BoundExpr> {
    call.typed(&[Int32], Int64, |args| {
        let numbers = args.primitive::<Int32Type>(0)?;
        args.map_nullable::<Int64Type>(|row| {
            let n = i64::from(numbers.at(row));
            Ok((0..=20).contains(&n).then(|| (1..=n).product()))
        })
    })
}

fn abs(call: Call) -> Result<BoundExpr> {
    fn magnitudes<T: ArrowPrimitiveType>(args: &Args) -> Result<ArrayRef> {
        let numbers = args.primitive::<T>(0)?;
        // In the total order of floats, -0.0 is negative too.
        args.map_checked::<T>(|row| match numbers.at(row) {
            n if n.is_lt(T::Native::ZERO) => n.neg_checked().ok(),
            n => Some(n),
        })
    }
    let value = number(call.arg(0))?;
    let data_type = value.data_type().clone();
    let kernel = match data_type {
        ArrowType::Int8 => magnitudes::<Int8Type>,
        ArrowType::Int16 => magnitudes::<Int16Type>,
        Int32 => magnitudes::<Int32Type>,
        Int64 => magnitudes::<Int64Type>,
        ArrowType::Float32 => magnitudes::<Float32Type>,
        Float64 => magnitudes::<Float64Type>,
        _ => magnitudes::<Decimal128Type>,
    };
    Ok(BoundExpr::call(vec![value], data_type, kernel))
}

fn to_whole(
    call: Call,
    of_double: fn(f64) -> f64,
    divide: fn(i128, i128) -> i128,
) -> Result<BoundExpr> {
    let value = number(call.arg(0))?;
    match Digits::of(value.data_type()) {
        _ if value.data_type().is_integer() => argument(value, &Int64),
        Some(Digits { scale: 0, .. }) => Ok(value),
        Some(from) => {
            let result = Digits { precision: from.whole() + 1, scale: 0 };
            Ok(BoundExpr::call(vec![value], result.to_arrow(), move |args| {
                let (decimals, one) =
                    (args.primitive::<Decimal128Type>(0)?, power_of_ten(from.scale));
                args.map_checked::<Decimal128Type>(|row| Some(divide(decimals.at(row), one?)))
            }))
        }
        None => call.typed(&[Float64], Int64, move |args| {
            let doubles = args.primitive::<Float64Type>(0)?;
            args.map_total::<Int64Type>(|row| of_double(doubles.at(row)) as i64)
        }),
    }
}

/// Where a value goes that lies halfway between two others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tie {
    AwayFromZero,
    ToEven,
}

impl Tie {
    /// Divides by a power of ten.
    pub(super) fn divide(self, dividend: i128, divisor: i128) -> i128 {
        let away = divide_rounding(dividend, divisor);
        let is_tie = (dividend % divisor).unsigned_abs() * 2 == divisor.unsigned_abs();
        if self == Self::ToEven && is_tie && away % 2 != 0 { away - away.signum() } else { away }
    }
}

fn round(call: Call, tie: Tie) -> Result<BoundExpr> {
    let call = call.or_default(1, 0);
    let (value, places) = (number(call.arg(0))?, argument(call.arg(1), &Int32)?);
    if places.is_null_constant() {
        let whole = round(Call { args: vec![value], ..call }, tie)?;
        return Ok(BoundExpr::null(whole.data_type()));
    }
    let places = (places.as_constant())
        .and_then(|places| places.as_primitive_opt::<Int32Type>()?.iter().next()?)
        .ok_or_else(|| Error::unsupported("the number of places must be an integer constant"))?;
    let data_type = value.data_type().clone();
    let rounded = match Digits::of(&data_type) {
        Some(from) if data_type.is_integer() => {
            round_decimal(argument(value, &from.to_arrow())?, from, places, tie)?
        }
        Some(from) => return round_decimal(value, from, places, tie),
        None => BoundExpr::call(vec![argument(value, &Float64)?], Float64, move |args| {
            let doubles = args.primitive::<Float64Type>(0)?;
            args.map::<Float64Type>(|row| {
                Ok(round_double(doubles.at(row), places, tie).unwrap_or(doubles.at(row) + 0.0))
            })
        }),
    };
    argument(rounded, &data_type)
}

fn round_decimal(value: BoundExpr, from: Digits, places: i32, tie: Tie) -> Result<BoundExpr> {
    // Rounding further left than this gives zero all the same.
    let distance = places.unsigned_abs().min(u32::from(MAX_PRECISION) + 1) as u8;
    if places >= 0 {
        let scale = from.scale.min(distance);
        let precision = (from.whole() + 1 + scale).min(MAX_PRECISION);
        let result = Digits { precision, scale }.to_arrow();
        if tie == Tie::AwayFromZero {
            return argument(value, &result);
        }
        return Ok(BoundExpr::call(vec![value], result, move |args| {
            let (decimals, step) =
                (args.primitive::<Decimal128Type>(0)?, power_of_ten(from.scale - scale));
            args.map_checked::<Decimal128Type>(|row| Some(tie.divide(decimals.at(row), step?)))
        }));
    }
    let precision = (from.whole().max(distance) + 1).min(MAX_PRECISION);
    Ok(BoundExpr::call(vec![value], Digits { precision, scale: 0 }.to_arrow(), move |args| {
        let decimals = args.primitive::<Decimal128Type>(0)?;
        let steps = power_of_ten::<i128>(from.scale + distance).zip(power_of_ten(distance));
        args.map_checked::<Decimal128Type>(|row| {
            let Some((step, unit)) = steps else { return Some(0) };
            let rounded = tie.divide(decimals.at(row), step).checked_mul(unit);
            rounded.filter(|rounded| digits(*rounded) <= precision)
        })
    }))
}

/// Rounds the digits that `x` prints with. Gives nothing if there are none to round.
pub(super) fn round_double(x: f64, places: i32, tie: Tie) -> Option<f64> {
    // No double has a digit this far from the point.
    let places = places.clamp(-400, 400);
    let text = format!("{x:e}");
    let (mantissa, exponent) = text.split_once('e')?;
    let fraction_digits = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u8);
    let dropped = i32::from(fraction_digits) - exponent.parse::<i32>().ok()? - places;
    // A double prints with at most 17 digits, so dropping 20 leaves zero all the same.
    let step = power_of_ten(u8::try_from(dropped.min(20)).ok()?)?;
    format!("{}e{}", tie.divide(parse_decimal(mantissa, fraction_digits)?, step), -places)
        .parse()
        .ok()
}
