//! The types of arithmetic on numbers, dates and timestamps.

use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType as ArrowType, Date32Type, Int32Type, TimestampMicrosecondType};
use prodelta_core::schema::utc_timestamp;
use prodelta_core::{Error, Result};

use super::coerce::{argument, fit_to_decimal, number};
use crate::BoundExpr;
use crate::calendar::{MICROS_PER_DAY, add_months, day_of, instant};
use crate::eval::{self, DecimalOperation, overflow};
use crate::syntax::{Interval, Operator};
use crate::types::{Digits, common_type, is_datetime, is_decimal, type_name};

pub(crate) fn arithmetic(
    operator: Operator,
    left: BoundExpr,
    right: BoundExpr,
) -> Result<BoundExpr> {
    use ArrowType::{Date32, Float64, Int8, Int16, Int32, Int64, Null};
    let (left_type, right_type) = (left.data_type().clone(), right.data_type().clone());
    match (operator, &left_type, &right_type) {
        (Operator::Add, Date32, Int8 | Int16 | Int32 | Null) => return add_days(left, right, 1),
        (Operator::Add, Int8 | Int16 | Int32 | Null, Date32) => return add_days(right, left, 1),
        (Operator::Subtract, Date32, Int8 | Int16 | Int32 | Null) => {
            return add_days(left, right, -1);
        }
        _ => {}
    }
    let operands = match (operator, common_type(&left_type, &right_type)) {
        (_, Some(common)) if is_decimal(&common) => return decimal(operator, left, right),
        (Operator::IntegerDivide, Some(common)) if common.is_integer() || common == Null => Int64,
        (Operator::IntegerDivide, _) => return Err(mismatch(operator, &left_type, &right_type)),
        (Operator::Divide, Some(common)) if common.is_numeric() => Float64,
        (_, Some(common)) if common.is_numeric() => common,
        (_, Some(Null)) => Float64,
        _ => return Err(mismatch(operator, &left_type, &right_type)),
    };
    let args = vec![argument(left, &operands)?, argument(right, &operands)?];
    Ok(BoundExpr::call(args, operands, move |args| eval::arithmetic(operator, args)))
}

fn mismatch(operator: Operator, left: &ArrowType, right: &ArrowType) -> Error {
    let what = format!("{} {} {}", type_name(left), operator.symbol(), type_name(right));
    if operator == Operator::Subtract && is_datetime(left) && is_datetime(right) {
        return Error::unsupported(format!("{what} gives an interval, which is not supported"))
            .with_hint("Use datediff(end, start), or subtract the unix_timestamp() of each.");
    }
    Error::invalid(format!("cannot compute {what}"))
        .with_hint("Convert with CAST(value AS type). Strings are joined with ||.")
}

fn decimal(operator: Operator, left: BoundExpr, right: BoundExpr) -> Result<BoundExpr> {
    let left = fit_to_decimal(left, right.data_type())?;
    let right = fit_to_decimal(right, left.data_type())?;
    // NULL takes the type of the other side.
    let (a, b) = (Digits::of(left.data_type()), Digits::of(right.data_type()));
    let (Some(a), Some(b)) = (a.or(b), b.or(a)) else {
        return Err(mismatch(operator, left.data_type(), right.data_type()));
    };
    let operation = DecimalOperation::new(operator, a, b);
    let args = vec![argument(left, &a.to_arrow())?, argument(right, &b.to_arrow())?];
    let result = BoundExpr::call(args, operation.data_type(), move |args| operation.apply(args));
    match operator {
        Operator::IntegerDivide => argument(result, &ArrowType::Int64),
        _ => Ok(result),
    }
}

pub(crate) fn negate(value: BoundExpr) -> Result<BoundExpr> {
    let value = number(value)?;
    let data_type = value.data_type().clone();
    Ok(BoundExpr::call(vec![value], data_type, |args| {
        numeric::neg(args.value(0)?.array())
            .map_err(|error| overflow(args.data_type()).with_source(error))
    }))
}

fn add_days(date: BoundExpr, days: BoundExpr, sign: i64) -> Result<BoundExpr> {
    let args = vec![date, argument(days, &ArrowType::Int32)?];
    Ok(BoundExpr::call(args, ArrowType::Date32, move |args| {
        let (dates, days) = (args.primitive::<Date32Type>(0)?, args.primitive::<Int32Type>(1)?);
        args.map_checked::<Date32Type>(|row| {
            (i64::from(dates.at(row)) + sign * i64::from(days.at(row))).try_into().ok()
        })
    }))
}

/// `time + interval` or `time - interval`
pub(crate) fn shift(time: BoundExpr, operator: Operator, interval: Interval) -> Result<BoundExpr> {
    let sign = if operator == Operator::Subtract { -1 } else { 1 };
    let time = match (time.data_type(), interval) {
        (ArrowType::Date32, Interval::Days(days)) => {
            return add_days(time, BoundExpr::literal(days), sign.into());
        }
        (ArrowType::Date32, Interval::Months(months)) => {
            return Ok(BoundExpr::call(vec![time], ArrowType::Date32, move |args| {
                let dates = args.primitive::<Date32Type>(0)?;
                args.map_checked::<Date32Type>(|row| {
                    add_months(dates.at(row), months.checked_mul(sign)?)
                })
            }));
        }
        (ArrowType::Date32, Interval::Micros(_)) => argument(time, &utc_timestamp())?,
        (ArrowType::Timestamp(..), _) => time,
        (other, _) => {
            return Err(Error::unsupported(format!(
                "cannot move {} by an INTERVAL",
                type_name(other)
            ))
            .with_hint("Use a date or a timestamp, such as DATE '2024-01-31'."));
        }
    };
    let data_type = time.data_type().clone();
    Ok(BoundExpr::call(vec![time], data_type, move |args| {
        let times = args.primitive::<TimestampMicrosecondType>(0)?;
        args.map_checked::<TimestampMicrosecondType>(|row| {
            let time = times.at(row);
            let day = match interval {
                Interval::Micros(micros) => {
                    return time.checked_add(micros.checked_mul(sign.into())?);
                }
                Interval::Days(days) => day_of(time).checked_add(days.checked_mul(sign)?)?,
                Interval::Months(months) => add_months(day_of(time), months.checked_mul(sign)?)?,
            };
            instant(day, time.rem_euclid(MICROS_PER_DAY))
        })
    }))
}
