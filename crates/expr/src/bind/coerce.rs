//! Conversions, written and implied.

use arrow::array::AsArray;
use arrow::datatypes::{DataType as ArrowType, Int16Type, Int32Type, Int64Type};
use prodelta_core::schema::is_variant;
use prodelta_core::{Error, Result};

use crate::BoundExpr;
use crate::bound::Op;
use crate::cast::{self, CastMode};
use crate::types::{Digits, common_type, digits, is_decimal, type_name};

pub(crate) fn cast(value: BoundExpr, to: &ArrowType, mode: CastMode) -> Result<BoundExpr> {
    if value.data_type() == to {
        return Ok(value);
    }
    cast::check(value.data_type(), to, mode)?;
    Ok(BoundExpr::new(Op::Cast(mode), vec![value], to.clone()))
}

/// Converts a value that is to be stored in a column.
pub(crate) fn assign(value: BoundExpr, to: &ArrowType) -> Result<BoundExpr> {
    // Spark takes a string constant for a date or a number in defaults and in UPDATE.
    let mode = if value.as_text().is_some() && !is_variant(to) {
        CastMode::Strict
    } else {
        CastMode::Assign
    };
    let assigned = cast(value, to, mode)?;
    super::raise_constant_errors(&assigned)?;
    Ok(assigned)
}

/// Like [`assign`], but a value that would be cut or rounded is an error.
pub(crate) fn assign_exactly(value: BoundExpr, to: &ArrowType) -> Result<BoundExpr> {
    // A constant such as `1e-1` is meant as it is written, and not as the nearest double.
    let is_written = value.as_constant().is_some() && *value.data_type() == ArrowType::Float64;
    let value = match is_written && *to == ArrowType::Float32 {
        true => cast(value, &ArrowType::Utf8View, CastMode::Strict)?,
        false => value,
    };
    let assigned = match value.as_text() {
        Some(_) if value.data_type() != to && !is_variant(to) => {
            cast::check(value.data_type(), to, CastMode::Strict)?;
            BoundExpr::new(Op::Cast(CastMode::Exact), vec![value], to.clone())
        }
        _ => cast(value, to, CastMode::Exact)?,
    };
    super::raise_constant_errors(&assigned)?;
    Ok(assigned)
}

/// Converts the argument of a function: as for storing it, and from a string to anything.
pub(crate) fn argument(value: BoundExpr, to: &ArrowType) -> Result<BoundExpr> {
    let from = value.data_type().clone();
    let mode = if from == ArrowType::Utf8View { CastMode::Strict } else { CastMode::Assign };
    cast(value, to, mode).map_err(|error| {
        Error::invalid(format!("expected {}, found {}", type_name(to), type_name(&from)))
            .with_source(error)
    })
}

pub(crate) fn condition(value: BoundExpr) -> Result<BoundExpr> {
    match value.data_type() {
        ArrowType::Boolean | ArrowType::Null => cast(value, &ArrowType::Boolean, CastMode::Strict),
        other => {
            Err(Error::invalid(format!("a condition must be boolean, not {}", type_name(other)))
                .with_hint("Compare the value with something, as in `x <> 0`."))
        }
    }
}

/// A number of any type. Anything else is read as a double if it can be.
pub(crate) fn number(value: BoundExpr) -> Result<BoundExpr> {
    if value.data_type().is_numeric() { Ok(value) } else { argument(value, &ArrowType::Float64) }
}

/// Converts `values` to the one type that they have in common.
pub(crate) fn unify(values: Vec<BoundExpr>) -> Result<(Vec<BoundExpr>, ArrowType)> {
    let mut common = ArrowType::Null;
    for value in &values {
        common = common_type(&common, value.data_type()).ok_or_else(|| {
            let (left, right) = (type_name(&common), type_name(value.data_type()));
            Error::invalid(format!("{left} and {right} have no common type"))
                .with_hint("Convert one of them with CAST(value AS type).")
        })?;
    }
    let values = values.into_iter().map(|value| cast(value, &common, CastMode::Strict));
    Ok((values.collect::<Result<_>>()?, common))
}

/// Next to a decimal, an integer constant counts only the digits that it has.
pub(super) fn fit_to_decimal(value: BoundExpr, other: &ArrowType) -> Result<BoundExpr> {
    let integer = value.as_constant().filter(|_| is_decimal(other)).and_then(|array| {
        match array.data_type() {
            ArrowType::Int16 => array.as_primitive::<Int16Type>().iter().next()?.map(i128::from),
            ArrowType::Int32 => array.as_primitive::<Int32Type>().iter().next()?.map(i128::from),
            ArrowType::Int64 => array.as_primitive::<Int64Type>().iter().next()?.map(i128::from),
            _ => None,
        }
    });
    match integer {
        Some(integer) => cast(
            value,
            &Digits { precision: digits(integer), scale: 0 }.to_arrow(),
            CastMode::Strict,
        ),
        None => Ok(value),
    }
}
