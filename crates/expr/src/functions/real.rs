//! Powers, logarithms and trigonometry, on doubles.
//!
//! `libm` gives the same last digit on every system, and Java's more often than the system does.

use std::f64::consts::{E, LN_2, PI};
use std::sync::Arc;

use arrow::array::{AsArray, Float64Array};
use arrow::datatypes::DataType::Float64;
use arrow::datatypes::Float64Type;
use libm::{exp, expm1, log1p};
use prodelta_core::Result;

use super::{Call, Function};
use crate::BoundExpr;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["e"], 0..=0, |_| Ok(BoundExpr::literal(E))),
    Function(&["pi"], 0..=0, |_| Ok(BoundExpr::literal(PI))),
    Function(&["sign", "signum"], 1..=1, |call| {
        total(call, |x| if x == 0.0 { x } else { x.signum() })
    }),
    Function(&["rint"], 1..=1, |call| total(call, f64::round_ties_even)),
    Function(&["sqrt"], 1..=1, |call| total(call, f64::sqrt)),
    Function(&["cbrt"], 1..=1, |call| total(call, libm::cbrt)),
    Function(&["hypot"], 2..=2, |call| binary(call, |x, y| Some(libm::hypot(x, y)))),
    Function(&["pow", "power"], 2..=2, |call| binary(call, |x, y| Some(pow(x, y)))),
    Function(&["exp"], 1..=1, |call| total(call, exp)),
    Function(&["expm1"], 1..=1, |call| total(call, expm1)),
    Function(&["ln"], 1..=1, |call| partial(call, ln)),
    Function(&["log"], 1..=2, |call| match call.args.len() {
        1 => partial(call, ln),
        _ => binary(call, |base, x| Some(ln(x)? / ln(base)?)),
    }),
    Function(&["log2"], 1..=1, |call| partial(call, |x| Some(ln(x)? / LN_2))),
    Function(&["log10"], 1..=1, |call| partial(call, |x| ln(x).map(|_| libm::log10(x)))),
    Function(&["log1p"], 1..=1, |call| {
        partial(call, |x| (x > -1.0 || x.is_nan()).then(|| log1p(x)))
    }),
    Function(&["degrees"], 1..=1, |call| total(call, f64::to_degrees)),
    Function(&["radians"], 1..=1, |call| total(call, f64::to_radians)),
    Function(&["sin"], 1..=1, |call| total(call, f64::sin)),
    Function(&["cos"], 1..=1, |call| total(call, f64::cos)),
    Function(&["tan"], 1..=1, |call| total(call, f64::tan)),
    Function(&["cot"], 1..=1, |call| total(call, |x| 1.0 / x.tan())),
    Function(&["asin"], 1..=1, |call| total(call, libm::asin)),
    Function(&["acos"], 1..=1, |call| total(call, libm::acos)),
    Function(&["atan"], 1..=1, |call| total(call, libm::atan)),
    // Adding zero turns -0.0 into 0.0, as Spark does.
    Function(&["atan2"], 2..=2, |call| binary(call, |y, x| Some(libm::atan2(y + 0.0, x + 0.0)))),
    Function(&["sinh"], 1..=1, |call| total(call, libm::sinh)),
    Function(&["cosh"], 1..=1, |call| total(call, libm::cosh)),
    Function(&["tanh"], 1..=1, |call| total(call, libm::tanh)),
    Function(&["asinh"], 1..=1, |call| total(call, libm::asinh)),
    Function(&["acosh"], 1..=1, |call| total(call, libm::acosh)),
    Function(&["atanh"], 1..=1, |call| total(call, |x| 0.5 * (log1p(x) - log1p(-x)))),
];

fn total(call: Call, f: fn(f64) -> f64) -> Result<BoundExpr> {
    call.typed(&[Float64], Float64, move |args| {
        let results: Float64Array = args.array(0)?.as_primitive::<Float64Type>().unary(f);
        Ok(Arc::new(results))
    })
}

fn partial(call: Call, f: fn(f64) -> Option<f64>) -> Result<BoundExpr> {
    call.typed(&[Float64], Float64, move |args| {
        let results: Float64Array = args.array(0)?.as_primitive::<Float64Type>().unary_opt(f);
        Ok(Arc::new(results))
    })
}

fn binary(call: Call, f: fn(f64, f64) -> Option<f64>) -> Result<BoundExpr> {
    call.typed(&[Float64], Float64, move |args| {
        let (left, right) = (args.primitive::<Float64Type>(0)?, args.primitive::<Float64Type>(1)?);
        args.map_nullable::<Float64Type>(|row| Ok(f(left.at(row), right.at(row))))
    })
}

fn pow(base: f64, exponent: f64) -> f64 {
    // Java gives NaN here, where C and Rust give 1.
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { libm::pow(base, exponent) }
}

fn ln(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then(|| libm::log(x))
}
