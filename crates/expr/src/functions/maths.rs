//! Functions on numbers.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanArray, Float64Array,
};
use arrow::datatypes::DataType::{self as ArrowType, Float64, Int32, Int64};
use arrow::datatypes::{
    Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use prodelta_core::{Error, Result};

use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::{argument, arithmetic, negate, number};
use crate::cast::parse_decimal;
use crate::eval::{Args, divide_rounding, nan_rows, power_of_ten};
use crate::syntax::Operator;
use crate::types::{Digits, MAX_PRECISION, digits};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["abs"], 1..=1, abs),
    Function(&["positive"], 1..=1, |call| number(call.arg(0))),
    Function(&["negative"], 1..=1, |call| negate(call.arg(0))),
    Function(&["round"], 1..=2, round),
    Function(&["floor"], 1..=1, |call| to_whole(call, f64::floor, i128::div_euclid)),
    Function(&["ceil", "ceiling"], 1..=1, |call| {
        to_whole(call, f64::ceil, |n, one| -(-n).div_euclid(one))
    }),
    Function(&["mod"], 2..=2, |call| arithmetic(Operator::Remainder, call.arg(0), call.arg(1))),
    Function(&["pmod"], 2..=2, |call| {
        arithmetic(Operator::PositiveRemainder, call.arg(0), call.arg(1))
    }),
    Function(&["pow", "power"], 2..=2, |call| call.typed(&[Float64], Float64, pow)),
    Function(&["sqrt"], 1..=1, |call| on_double(call, |x| Some(x.sqrt()))),
    Function(&["exp"], 1..=1, |call| on_double(call, |x| Some(x.exp()))),
    Function(&["ln"], 1..=1, |call| on_double(call, |x| has_logarithm(x).then(|| x.ln()))),
    Function(&["log10"], 1..=1, |call| on_double(call, |x| has_logarithm(x).then(|| x.log10()))),
    Function(&["sign", "signum"], 1..=1, |call| {
        on_double(call, |x| Some(if x == 0.0 { x } else { x.signum() }))
    }),
    Function(&["isnan"], 1..=1, |call| {
        call.typed(&[Float64], ArrowType::Boolean, |args| {
            Ok(Arc::new(BooleanArray::new(nan_rows(&args.array(0)?), None)))
        })
    }),
];

fn has_logarithm(x: f64) -> bool {
    x > 0.0 || x.is_nan()
}

fn on_double(call: Call, f: fn(f64) -> Option<f64>) -> Result<BoundExpr> {
    call.typed(&[Float64], Float64, move |args| {
        let results: Float64Array = args.array(0)?.as_primitive::<Float64Type>().unary_opt(f);
        Ok(Arc::new(results))
    })
}

fn pow(args: &Args) -> Result<ArrayRef> {
    let (bases, exponents) = (args.primitive::<Float64Type>(0)?, args.primitive::<Float64Type>(1)?);
    args.map_total::<Float64Type>(|row| match (bases.at(row), exponents.at(row)) {
        // Java, and so Spark, gives NaN here, where C and Rust give 1.
        (base, exponent) if base.abs() == 1.0 && !exponent.is_finite() => f64::NAN,
        (base, exponent) => base.powf(exponent),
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

fn round(call: Call) -> Result<BoundExpr> {
    let call = call.or_default(1, 0);
    let (value, places) = (number(call.arg(0))?, argument(call.arg(1), &Int32)?);
    if places.is_null_constant() {
        let whole = round(Call { args: vec![value], ..call })?;
        return Ok(BoundExpr::null(whole.data_type()));
    }
    let places = (places.as_constant())
        .and_then(|places| places.as_primitive_opt::<Int32Type>()?.iter().next()?)
        .ok_or_else(|| Error::unsupported("the number of places must be an integer constant"))?;
    let data_type = value.data_type().clone();
    let rounded = match Digits::of(&data_type) {
        Some(from) if data_type.is_integer() => {
            round_decimal(argument(value, &from.to_arrow())?, from, places)?
        }
        Some(from) => return round_decimal(value, from, places),
        None => BoundExpr::call(vec![argument(value, &Float64)?], Float64, move |args| {
            let doubles = args.primitive::<Float64Type>(0)?;
            args.map::<Float64Type>(|row| {
                Ok(round_double(doubles.at(row), places).unwrap_or(doubles.at(row)))
            })
        }),
    };
    argument(rounded, &data_type)
}

fn round_decimal(value: BoundExpr, from: Digits, places: i32) -> Result<BoundExpr> {
    // Rounding further left than this gives zero all the same.
    let distance = places.unsigned_abs().min(u32::from(MAX_PRECISION) + 1) as u8;
    if places >= 0 {
        let scale = from.scale.min(distance);
        let precision = (from.whole() + 1 + scale).min(MAX_PRECISION);
        return argument(value, &Digits { precision, scale }.to_arrow());
    }
    let precision = (from.whole().max(distance) + 1).min(MAX_PRECISION);
    Ok(BoundExpr::call(vec![value], Digits { precision, scale: 0 }.to_arrow(), move |args| {
        let decimals = args.primitive::<Decimal128Type>(0)?;
        let steps = power_of_ten::<i128>(from.scale + distance).zip(power_of_ten(distance));
        args.map_checked::<Decimal128Type>(|row| {
            let Some((step, unit)) = steps else { return Some(0) };
            let rounded = divide_rounding(decimals.at(row), step).checked_mul(unit);
            rounded.filter(|rounded| digits(*rounded) <= precision)
        })
    }))
}

/// Rounds the digits that `x` prints with. Gives nothing if there are none to round.
fn round_double(x: f64, places: i32) -> Option<f64> {
    // No double has a digit this far from the point.
    let places = places.clamp(-400, 400);
    let text = format!("{x:e}");
    let (mantissa, exponent) = text.split_once('e')?;
    let shifted = format!("{mantissa}e{}", exponent.parse::<i32>().ok()? + places);
    format!("{}e{}", parse_decimal(&shifted, 0)?, -places).parse().ok()
}
