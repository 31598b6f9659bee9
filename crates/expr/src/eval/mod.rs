//! Evaluation on Arrow columns.
//!
//! Spark evaluates row by row, so `d <> 0 AND n / d > 1` never divides by zero. Here every operand
//! is first computed for all rows, which is the fast way. Only if that fails is the expression
//! evaluated again, with each operand on just the rows that reach it.

mod args;
mod arithmetic;
mod compare;
mod decimal;
mod lists;
mod value;
mod value_set;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::comparison::starts_with;
use arrow::compute::{CastOptions, cast_with_options, interleave, is_null, not, take};
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::schema::DataType;
use prodelta_core::{Error, Result};

pub(crate) use self::args::Args;
pub(crate) use self::arithmetic::{arithmetic, overflow};
pub(crate) use self::compare::{comparator, compare, nan_rows, normalise};
pub(crate) use self::decimal::{DecimalOperation, divide_rounding, power_of_ten};
pub(crate) use self::lists::{Lists, Picks, check_elements, check_generated, weight};
pub(crate) use self::value::{Value, field_of, rows_where, uniform, valid_rows};
pub(crate) use self::value_set::ValueSet;
use crate::BoundExpr;
use crate::bound::Op;
use crate::cast::cast;

pub(crate) fn evaluate(expr: &BoundExpr, columns: &[ArrayRef], len: usize) -> Result<Value> {
    Rows::attempt(columns, len, |rows| rows.evaluate(expr))
}

/// Computes the root of `expr` from the `values` of all its operands.
pub(crate) fn apply(expr: &BoundExpr, values: Vec<Value>, len: usize) -> Result<Value> {
    Rows { columns: &[], positions: None, len, guarded: false }.apply(expr, values)
}

pub(crate) fn matches(expr: &BoundExpr, columns: &[ArrayRef], len: usize) -> Result<BooleanBuffer> {
    // As in Spark's filters, a row is dropped at its first conjunct that is not true.
    let conjuncts = match expr.op() {
        Op::And => expr.args(),
        _ => std::slice::from_ref(expr),
    };
    Rows::attempt(columns, len, |rows| {
        conjuncts.iter().try_fold(BooleanBuffer::new_set(len), |kept, conjunct| {
            let verdicts = rows.evaluate_for(conjunct, &kept)?.into_booleans(len)?;
            Ok(&kept & &rows_where(&verdicts, true))
        })
    })
}

/// The rows on which an expression is evaluated.
struct Rows<'a> {
    columns: &'a [ArrayRef],
    /// The rows' positions in `columns`, or `None` for all rows.
    positions: Option<UInt64Array>,
    len: usize,
    /// Whether an operand must be kept from the rows that do not reach it.
    guarded: bool,
}

impl<'a> Rows<'a> {
    fn attempt<T>(
        columns: &'a [ArrayRef],
        len: usize,
        run: impl Fn(&Self) -> Result<T>,
    ) -> Result<T> {
        let rows = |guarded| Self { columns, positions: None, len, guarded };
        run(&rows(false)).or_else(|_| run(&rows(true)))
    }

    fn evaluate(&self, expr: &BoundExpr) -> Result<Value> {
        match expr.op() {
            Op::Constant(value) => Ok(Value::Scalar(value.clone())),
            Op::Hint(_) => Ok(Value::Scalar(Arc::new(BooleanArray::from(vec![true])))),
            _ if self.len == 0 => Ok(null(expr)),
            Op::And => self.connective(expr.args(), false),
            Op::Or => self.connective(expr.args(), true),
            Op::Case | Op::Coalesce => self.choice(expr),
            _ => {
                let mut values = Vec::with_capacity(expr.args().len());
                for arg in expr.args() {
                    values.push(self.evaluate(arg)?);
                }
                self.apply(expr, values)
            }
        }
    }

    /// Computes a node from the values of all its operands.
    fn apply(&self, expr: &BoundExpr, values: Vec<Value>) -> Result<Value> {
        let is_scalar = !values.is_empty() && values.iter().all(Value::is_scalar);
        let len = if is_scalar { 1 } else { self.len };
        let array: ArrayRef = match (expr.op(), values.as_slice()) {
            (Op::Column(index), _) => self.column(*index, expr.data_type())?,
            (Op::Field(index), [parent]) => field_of(parent.array().as_struct(), *index)?,
            (Op::Not, [value]) => Arc::new(not(&value.clone().into_booleans(len)?)?),
            (Op::IsNull, [value]) => Arc::new(is_null(value.array())?),
            (Op::Compare(comparison), [left, right]) => {
                Arc::new(compare(*comparison, left, right, len)?)
            }
            (Op::In(set), [value]) => Arc::new(set.contains(value.array())?),
            (Op::StartsWith, [text, prefix]) => Arc::new(starts_with(text, prefix)?),
            (Op::Cast(mode), [value]) => cast(value.array(), expr.data_type(), *mode)?,
            (Op::Pad(pad), _) => pad.apply(&Args::new(values, len, ArrowType::Utf8View))?,
            (Op::Call(kernel), _) => kernel.0(&Args::new(values, len, expr.data_type().clone()))?,
            (op, _) => return Err(Error::internal(format!("{op:?} has the wrong operands"))),
        };
        Ok(if is_scalar { Value::Scalar(array) } else { Value::Rows(array) })
    }

    fn column(&self, index: usize, data_type: &ArrowType) -> Result<ArrayRef> {
        let mismatch =
            || Error::internal(format!("the batch has no {data_type} at column {index}"));
        let mut array = self.columns.get(index).ok_or_else(mismatch)?.clone();
        if let Some(positions) = &self.positions {
            array = take(&array, positions, None)?;
        }
        if array.data_type() == data_type {
            return Ok(array);
        }
        if DataType::from_arrow(array.data_type())?.to_arrow() != *data_type {
            return Err(mismatch());
        }
        Ok(cast_with_options(
            &array,
            data_type,
            &CastOptions { safe: false, ..Default::default() },
        )?)
    }

    /// A value for all rows, of which only those in `needed` count and may raise an error.
    fn evaluate_for(&self, expr: &BoundExpr, needed: &BooleanBuffer) -> Result<Value> {
        if !needed.has_true() {
            return Ok(null(expr));
        }
        if !self.guarded || !needed.has_false() {
            return self.evaluate(expr);
        }
        let position = |row| self.positions.as_ref().map_or(row as u64, |all| all.value(row));
        let positions = UInt64Array::from_iter_values(needed.set_indices().map(position));
        let subset = Self { len: positions.len(), positions: Some(positions), ..*self };
        subset.evaluate(expr).and_then(|value| spread(value, needed))
    }

    /// `AND`, which one false operand decides, or `OR`, which one true operand decides.
    fn connective(&self, operands: &[BoundExpr], decisive: bool) -> Result<Value> {
        let mut open = BooleanBuffer::new_set(self.len);
        let mut all_known = open.clone();
        for operand in operands {
            let values = self.evaluate_for(operand, &open)?.into_booleans(self.len)?;
            open = &open & &!&rows_where(&values, decisive);
            if let Some(known) = values.nulls() {
                all_known = &all_known & known.inner();
            }
        }
        let decided = !&open;
        let nulls = NullBuffer::new(&decided | &all_known);
        let values = if decisive { decided } else { open };
        Ok(Value::Rows(Arc::new(BooleanArray::new(values, Some(nulls)))))
    }

    /// `CASE` or `coalesce`: each row takes its value from the first branch that accepts it.
    fn choice(&self, expr: &BoundExpr) -> Result<Value> {
        let is_case = matches!(expr.op(), Op::Case);
        let mut open = BooleanBuffer::new_set(self.len);
        let mut taken = Vec::new();
        for branch in expr.args().chunks(if is_case { 2 } else { 1 }) {
            let (mut rows, result) = match branch {
                [test, result] => {
                    let passed = self.evaluate_for(test, &open)?.into_booleans(self.len)?;
                    (&open & &rows_where(&passed, true), result)
                }
                _ => (open.clone(), &branch[0]),
            };
            let value = self.evaluate_for(result, &rows)?;
            if !is_case {
                rows = &rows & &value.valid_rows(self.len);
            }
            open = &open & &!&rows;
            taken.push((value, rows));
        }
        taken.push((null(expr), open));
        assemble(taken, self.len)
    }
}

fn null(expr: &BoundExpr) -> Value {
    Value::Scalar(new_null_array(expr.data_type(), 1))
}

/// Moves the values of a subset back to its `rows`, with nulls between them.
fn spread(value: Value, rows: &BooleanBuffer) -> Result<Value> {
    let Value::Rows(array) = value else { return Ok(value) };
    let mut positions = 0_u64..;
    let positions: UInt64Array =
        rows.iter().map(|is_set| if is_set { positions.next() } else { None }).collect();
    Ok(Value::Rows(take(&array, &positions, None)?))
}

/// Joins values that each hold for their own share of the rows.
fn assemble(mut parts: Vec<(Value, BooleanBuffer)>, len: usize) -> Result<Value> {
    parts.retain(|(_, rows)| rows.has_true());
    if let [(only, _)] = parts.as_slice() {
        return Ok(only.clone());
    }
    let mut sources = vec![(0, 0); len];
    for (part, (value, rows)) in parts.iter().enumerate() {
        rows.set_indices().for_each(|row| sources[row] = (part, value.position(row)));
    }
    let arrays: Vec<&dyn Array> = parts.iter().map(|(value, _)| value.array().as_ref()).collect();
    Ok(Value::Rows(interleave(&arrays, &sources)?))
}
