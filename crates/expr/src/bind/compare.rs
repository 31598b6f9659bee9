//! Comparisons and `IN`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{concat, filter};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type};
use prodelta_core::{Error, Result};

use super::coerce::{fit_to_decimal, unify};
use crate::bound::Op;
use crate::cast::{CastMode, cast};
use crate::eval::{self, Value, ValueSet, power_of_ten};
use crate::padding::pad_alike;
use crate::syntax::Comparison;
use crate::types::{is_decimal, is_lossless, is_ordered, type_name};
use crate::{BoundExpr, Literal};

pub(crate) fn compare(
    comparison: Comparison,
    left: BoundExpr,
    right: BoundExpr,
) -> Result<BoundExpr> {
    let decimal_first = is_decimal(left.data_type()) && right.data_type().is_integer();
    if left.as_constant().is_some() && (right.uses_columns() || decimal_first) {
        return compare(comparison.mirrored(), right, left);
    }
    let right = whole_limit(comparison, &left, &right).unwrap_or(right);
    let left = fit_to_decimal(left, right.data_type())?;
    let right = fit_to_decimal(right, left.data_type())?;
    let (sides, common) = unify(vec![left, right])?;
    let mut sides = pad_alike(sides);
    require_order(&common)?;
    if let [left, right] = sides.as_slice()
        && let Some(constant) = right.as_constant()
    {
        if right.is_null_constant() {
            return Ok(match comparison {
                Comparison::NullSafeEq => BoundExpr::predicate(Op::IsNull, vec![left.clone()]),
                _ => BoundExpr::null(&ArrowType::Boolean),
            });
        }
        let (narrow, exact) = narrow(left, constant)?;
        if !exact.is_empty() {
            sides = vec![narrow, BoundExpr::constant(exact)];
        }
    }
    Ok(BoundExpr::predicate(Op::Compare(comparison), sides))
}

/// Rewrites a comparison of an integer with a fraction: `< 1.5` becomes `< 2`. This needs no cast,
/// and is exact.
fn whole_limit(
    comparison: Comparison,
    subject: &BoundExpr,
    limit: &BoundExpr,
) -> Option<BoundExpr> {
    let limit = limit.as_constant().filter(|_| subject.data_type().is_integer())?;
    let limit = limit.as_primitive_opt::<Decimal128Type>()?;
    let (unscaled, one) = (limit.iter().next()??, power_of_ten(limit.scale().cast_unsigned())?);
    let whole = match comparison {
        Comparison::LtEq | Comparison::Gt => unscaled.div_euclid(one),
        Comparison::Lt | Comparison::GtEq => -(-unscaled).div_euclid(one),
        _ => return None,
    };
    Literal::decimal(whole, 0).ok().map(BoundExpr::literal)
}

pub(crate) fn require_order(data_type: &ArrowType) -> Result<()> {
    if is_ordered(data_type) {
        return Ok(());
    }
    Err(Error::invalid(format!("values of type {} cannot be compared", type_name(data_type))))
}

/// `args[0] IN (args[1..])`
pub(super) fn is_in(args: Vec<BoundExpr>) -> Result<BoundExpr> {
    let (args, common) = unify(args)?;
    let args = pad_alike(args);
    require_order(&common)?;
    let Some((subject, items)) = args.split_first() else { return Ok(BoundExpr::literal(false)) };
    let (mut constants, mut tests) = (Vec::<&dyn Array>::new(), Vec::new());
    for item in items {
        match item.as_constant() {
            Some(value) if !item.is_null_constant() => constants.push(value),
            _ => tests.push(compare(Comparison::Eq, subject.clone(), item.clone())?),
        }
    }
    if !constants.is_empty() {
        let (subject, values) = narrow(subject, &concat(&constants)?)?;
        let set = Arc::new(ValueSet::new(&values)?);
        tests.insert(0, BoundExpr::predicate(Op::In(set), vec![subject]));
    }
    Ok(BoundExpr::any(tests))
}

/// Moves a widening cast from `subject` to `constants`, and drops those that it cannot equal.
pub(crate) fn narrow(subject: &BoundExpr, constants: &ArrayRef) -> Result<(BoundExpr, ArrayRef)> {
    match (subject.op(), subject.args()) {
        (Op::Cast(CastMode::Strict), [inner])
            if is_lossless(inner.data_type(), subject.data_type()) =>
        {
            let narrowed = cast(constants, inner.data_type(), CastMode::Try)?;
            let restored = Value::Rows(cast(&narrowed, subject.data_type(), CastMode::Try)?);
            let original = Value::Rows(constants.clone());
            let exact = eval::compare(Comparison::Eq, &restored, &original, constants.len())?;
            Ok((inner.clone(), filter(&narrowed, &exact)?))
        }
        _ => Ok((subject.clone(), constants.clone())),
    }
}
