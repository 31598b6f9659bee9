//! DataFusion's predicates as prodelta's, where the two mean exactly the same.

use arrow::datatypes::Schema;
use chrono::{DateTime, NaiveDate};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{BinaryExpr, Expr as Theirs, Operator};
use prodelta_expr::{Expr, Literal, Padding, col, lit};

/// Deeper predicates are left to DataFusion.
const MAX_DEPTH: usize = 32;

type Column<'a> = &'a dyn Fn(&str) -> Expr;

/// `predicate` is over the columns of `table`.
pub fn translate(predicate: &Theirs, table: &Schema) -> Option<Expr> {
    translate_with(predicate, table, &|name| col(name))
}

/// Like [`translate`], with `column` to spell the column of a name.
pub fn translate_with(predicate: &Theirs, table: &Schema, column: Column<'_>) -> Option<Expr> {
    let differs = predicate.exists(|part| Ok(would_be_padded(part, table))).ok()?;
    condition(predicate, column, MAX_DEPTH).filter(|_| !differs)
}

/// Whether `test` compares a `char(n)` with text of another length, which only a filter would pad.
fn would_be_padded(test: &Theirs, table: &Schema) -> bool {
    let sides = match test {
        Theirs::BinaryExpr(binary) => vec![&*binary.left, &*binary.right],
        Theirs::InList(test) => test.list.iter().chain([&*test.expr]).collect(),
        _ => return false,
    };
    let padding = sides
        .iter()
        .find_map(|side| Padding::of_marked(table.field_with_name(&side.try_as_col()?.name).ok()?));
    let Some(Padding::Char(width)) = padding else { return false };
    let mut texts = sides.iter().filter_map(|side| side.as_literal()?.try_as_str()?);
    texts.any(|text| text.chars().count() != width)
}

fn condition(predicate: &Theirs, column: Column<'_>, depth: usize) -> Option<Expr> {
    let inner = |predicate| condition(predicate, column, depth.checked_sub(1)?);
    let operand = |value: &Theirs| value.try_as_col().map(|it| column(&it.name));
    Some(match predicate {
        Theirs::Column(_) => operand(predicate)?,
        Theirs::Not(negated) => !inner(negated)?,
        Theirs::IsNull(value) => operand(value)?.is_null(),
        Theirs::IsNotNull(value) => operand(value)?.is_not_null(),
        Theirs::InList(test) => {
            let values = test.list.iter().map(constant).collect::<Option<Vec<_>>>()?;
            let is_in = operand(&test.expr)?.is_in(values);
            if test.negated { !is_in } else { is_in }
        }
        Theirs::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => inner(left)?.and(inner(right)?),
            Operator::Or => inner(left)?.or(inner(right)?),
            // The constant shows that the type is one whose order both agree on.
            _ => match (constant(left), constant(right)) {
                (None, Some(right)) => compare(operand(left)?, *op, right)?,
                (Some(left), None) => compare(left, *op, operand(right)?)?,
                _ => return None,
            },
        },
        _ => return None,
    })
}

fn compare(left: Expr, operator: Operator, right: Expr) -> Option<Expr> {
    Some(match operator {
        Operator::Eq => left.eq(right),
        Operator::NotEq => left.not_eq(right),
        Operator::Lt => left.lt(right),
        Operator::LtEq => left.lt_eq(right),
        Operator::Gt => left.gt(right),
        Operator::GtEq => left.gt_eq(right),
        Operator::IsNotDistinctFrom => left.null_safe_eq(right),
        Operator::IsDistinctFrom => !left.null_safe_eq(right),
        _ => return None,
    })
}

/// NaN is left out: DataFusion puts one whose sign is set below all numbers. A scan gives none.
pub fn constant(value: &Theirs) -> Option<Expr> {
    Some(match *value.as_literal()? {
        ScalarValue::Boolean(value) => lit(value?),
        ScalarValue::Int8(value) => lit(value?),
        ScalarValue::Int16(value) => lit(value?),
        ScalarValue::Int32(value) => lit(value?),
        ScalarValue::Int64(value) => lit(value?),
        ScalarValue::Float32(value) => lit(value.filter(|x| !x.is_nan())?),
        ScalarValue::Float64(value) => lit(value.filter(|x| !x.is_nan())?),
        ScalarValue::Decimal128(value, _, scale) => {
            lit(Literal::decimal(value?, scale.try_into().ok()?).ok()?)
        }
        ScalarValue::Date32(days) => lit(NaiveDate::from_epoch_days(days?)?),
        ScalarValue::TimestampMicrosecond(micros, ref zone) => {
            let time = DateTime::from_timestamp_micros(micros?)?;
            if zone.is_some() { lit(time) } else { lit(time.naive_utc()) }
        }
        ScalarValue::Utf8(ref text) | ScalarValue::Utf8View(ref text) => lit(text.as_ref()?),
        _ => return None,
    })
}
