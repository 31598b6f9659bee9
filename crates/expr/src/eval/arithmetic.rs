//! Arithmetic on integers and floats.

use arrow::array::{ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{
    DataType as ArrowType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use prodelta_core::{Error, Result};

use super::Args;
use crate::syntax::Operator;
use crate::types::type_name;

/// Applies `operator` to two arguments that have the type of the result.
pub(crate) fn arithmetic(operator: Operator, args: &Args) -> Result<ArrayRef> {
    let kernel = match operator {
        Operator::Add => numeric::add,
        Operator::Subtract => numeric::sub,
        Operator::Multiply => numeric::mul,
        _ => {
            return match args.data_type() {
                ArrowType::Int8 => divide::<Int8Type>(operator, args),
                ArrowType::Int16 => divide::<Int16Type>(operator, args),
                ArrowType::Int32 => divide::<Int32Type>(operator, args),
                ArrowType::Int64 => divide::<Int64Type>(operator, args),
                ArrowType::Float32 => divide::<Float32Type>(operator, args),
                _ => divide::<Float64Type>(operator, args),
            };
        }
    };
    kernel(args.value(0)?, args.value(1)?)
        .map_err(|error| overflow(args.data_type()).with_source(error))
}

/// Unlike Arrow's kernels, this refuses a zero divisor for floats too.
fn divide<T: ArrowPrimitiveType>(operator: Operator, args: &Args) -> Result<ArrayRef> {
    let (dividends, divisors) = (args.primitive::<T>(0)?, args.primitive::<T>(1)?);
    args.map::<T>(|row| {
        let (dividend, divisor) = (dividends.at(row), divisors.at(row));
        if divisor.is_zero() {
            return Err(division_by_zero());
        }
        match operator {
            Operator::Remainder => Ok(dividend.mod_wrapping(divisor)),
            Operator::PositiveRemainder => Ok(match dividend.mod_wrapping(divisor) {
                rest if rest < T::Native::ZERO => rest.add_wrapping(divisor).mod_wrapping(divisor),
                rest => rest,
            }),
            _ => dividend
                .div_checked(divisor)
                .map_err(|error| overflow(args.data_type()).with_source(error)),
        }
    })
}

pub(crate) fn overflow(data_type: &ArrowType) -> Error {
    let error = Error::invalid(format!("a result overflows {}", type_name(data_type)));
    match data_type.is_numeric() {
        true => error.with_hint("Cast an operand to a wider type, such as bigint or double."),
        false => error,
    }
}

pub(super) fn division_by_zero() -> Error {
    Error::invalid("division by zero").with_hint("Write `a / nullif(b, 0)` to get null instead.")
}
