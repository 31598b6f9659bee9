//! Operators and functions on the bits of integers.

use arrow::datatypes::DataType::{self as ArrowType, Boolean, Int32, Int64};
use arrow::datatypes::{Int32Type, Int64Type};
use prodelta_core::Result;

use super::call::expected;
use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::{argument, unify};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["&"], 2..=2, |call| combine(call, |a, b| a & b)),
    Function(&["|"], 2..=2, |call| combine(call, |a, b| a | b)),
    Function(&["^"], 2..=2, |call| combine(call, |a, b| a ^ b)),
    Function(&["~"], 1..=1, |call| {
        integer_type(call.type_of(0))?;
        combine(call.or_default(1, -1_i8), |a, b| a ^ b)
    }),
    Function(&["shiftleft"], 2..=2, |call| shift(call, i32::wrapping_shl, i64::wrapping_shl)),
    Function(&["shiftright"], 2..=2, |call| shift(call, i32::wrapping_shr, i64::wrapping_shr)),
    Function(&["shiftrightunsigned"], 2..=2, |call| {
        shift(
            call,
            |n, by| n.cast_unsigned().wrapping_shr(by).cast_signed(),
            |n, by| n.cast_unsigned().wrapping_shr(by).cast_signed(),
        )
    }),
    Function(&["bit_count"], 1..=1, bit_count),
];

fn integer_type(data_type: &ArrowType) -> Result<ArrowType> {
    match data_type {
        ArrowType::Null => Ok(Int32),
        integer if integer.is_integer() => Ok(integer.clone()),
        other => Err(expected("an integer", other)),
    }
}

/// Works on 64 bits. Sign extension commutes with these operators, so the result fits its type.
fn combine(call: Call, operator: fn(i64, i64) -> i64) -> Result<BoundExpr> {
    let (args, common) = unify(call.args)?;
    let result = integer_type(&common)?;
    let wide = Call { args, ..call }.typed(&[Int64], Int64, move |args| {
        let (left, right) = (args.primitive::<Int64Type>(0)?, args.primitive::<Int64Type>(1)?);
        args.map_total::<Int64Type>(|row| operator(left.at(row), right.at(row)))
    })?;
    argument(wide, &result)
}

/// As in Java, the distance counts modulo the width.
fn shift(call: Call, int: fn(i32, u32) -> i32, long: fn(i64, u32) -> i64) -> Result<BoundExpr> {
    if *call.type_of(0) == Int64 {
        return call.typed(&[Int64, Int32], Int64, move |args| {
            let (numbers, distances) =
                (args.primitive::<Int64Type>(0)?, args.primitive::<Int32Type>(1)?);
            args.map_total::<Int64Type>(|row| {
                long(numbers.at(row), distances.at(row).cast_unsigned())
            })
        });
    }
    call.typed(&[Int32], Int32, move |args| {
        let (numbers, distances) =
            (args.primitive::<Int32Type>(0)?, args.primitive::<Int32Type>(1)?);
        args.map_total::<Int32Type>(|row| int(numbers.at(row), distances.at(row).cast_unsigned()))
    })
}

/// Spark counts in 64 bits, whatever the type.
fn bit_count(call: Call) -> Result<BoundExpr> {
    if *call.type_of(0) != Boolean {
        integer_type(call.type_of(0))?;
    }
    Ok(BoundExpr::call(vec![call.cast(0, &Int64)?], Int32, |args| {
        let numbers = args.primitive::<Int64Type>(0)?;
        args.map_total::<Int32Type>(|row| numbers.at(row).count_ones().cast_signed())
    }))
}
