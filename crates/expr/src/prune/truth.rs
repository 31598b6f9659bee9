//! The outcomes that a predicate may have in each container.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::comparison::starts_with;
use prodelta_core::{Error, Result};

use super::{Range, Verdict};
use crate::bound::Op;
use crate::eval::{Value, ValueSet, comparator, compare, nan_rows, rows_where, uniform};
use crate::syntax::Comparison;

/// Each buffer says where that outcome may occur for some row.
pub(super) struct Truth {
    yes: BooleanBuffer,
    no: BooleanBuffer,
    null: BooleanBuffer,
    error: BooleanBuffer,
}

impl Truth {
    pub(super) fn always(len: usize) -> Self {
        let never = uniform(false, len);
        Self { yes: uniform(true, len), no: never.clone(), null: never.clone(), error: never }
    }

    pub(super) fn verdict(self) -> Verdict {
        let otherwise = &(&self.no | &self.null) | &self.error;
        Verdict { must_match: &self.yes & &!&otherwise, may_match: self.yes }
    }

    pub(super) fn not(self) -> Self {
        Self { yes: self.no, no: self.yes, ..self }
    }

    pub(super) fn and(self, next: &Self) -> Self {
        let reaches_next = &self.yes | &self.null;
        Self {
            null: &(&self.null & &next.yes) | &(&reaches_next & &next.null),
            error: &self.error | &(&reaches_next & &next.error),
            yes: &self.yes & &next.yes,
            no: &self.no | &next.no,
        }
    }

    pub(super) fn of_booleans(range: &Range) -> Result<Self> {
        let may_be = |bound: &Value, wanted: bool| {
            let excluded = rows_where(&bound.clone().into_booleans(range.len())?, !wanted);
            Ok::<_, Error>(&range.value & &!&excluded)
        };
        Ok(Self::of_value_test(range, may_be(&range.max, true)?, may_be(&range.min, false)?))
    }

    pub(super) fn into_range(self) -> Range {
        let bound = |bits| Value::Rows(Arc::new(BooleanArray::new(bits, None)));
        Range {
            value: &self.yes | &self.no,
            nan: uniform(false, self.yes.len()),
            min: bound(!&self.no),
            max: bound(self.yes),
            null: self.null,
            error: self.error,
        }
    }

    pub(super) fn of_test(op: &Op, operands: &[Range]) -> Result<Self> {
        match (op, operands) {
            (Op::IsNull, [range]) => Ok(Self {
                null: uniform(false, range.len()),
                ..Self::of_value_test(range, range.null.clone(), range.not_null())
            }),
            (Op::Compare(comparison), [left, right]) => {
                Self::of_comparison(*comparison, left, right)
            }
            (Op::In(set), [range]) => Self::of_membership(range, set),
            (Op::StartsWith, [text, prefix]) => Self::of_prefix(text, prefix),
            _ => Err(Error::internal(format!("{op:?} cannot be used for pruning"))),
        }
    }

    /// A test that is null wherever its one operand is.
    fn of_value_test(range: &Range, yes: BooleanBuffer, no: BooleanBuffer) -> Self {
        Self { yes, no, null: range.null.clone(), error: range.error.clone() }
    }

    fn of_comparison(comparison: Comparison, left: &Range, right: &Range) -> Result<Self> {
        let len = left.len();
        let values = &left.value & &right.value;
        let may = |comparison, low, high| {
            Ok::<_, Error>(&values & &!&certainly(comparison, low, high, len)?)
        };
        let less = &may(Comparison::GtEq, &left.min, &right.max)? | &(&left.value & &right.nan);
        let greater = &may(Comparison::GtEq, &right.min, &left.max)? | &(&left.nan & &right.value);
        let overlap = &may(Comparison::Gt, &left.min, &right.max)?
            & &may(Comparison::Gt, &right.min, &left.max)?;
        let equal = &overlap | &(&left.nan & &right.nan);

        let (mut yes, mut no) = (uniform(false, len), uniform(false, len));
        for (order, may) in
            [(Ordering::Less, less), (Ordering::Equal, equal), (Ordering::Greater, greater)]
        {
            let outcome = if comparison.accepts(order) { &mut yes } else { &mut no };
            *outcome = &*outcome | &may;
        }
        let error = &left.error | &right.error;
        if comparison != Comparison::NullSafeEq {
            return Ok(Self { yes, no, null: &left.null | &right.null, error });
        }
        let one_null = &(&left.null & &right.not_null()) | &(&left.not_null() & &right.null);
        let yes = &yes | &(&left.null & &right.null);
        Ok(Self { yes, no: &no | &one_null, null: uniform(false, len), error })
    }

    fn of_membership(range: &Range, set: &ValueSet) -> Result<Self> {
        let (members, len) = (set.sorted(), range.len());
        // NaN sorts last, and is not within any bounds.
        let has_nan = nan_rows(members).has_true();
        let positions: Vec<usize> = (0..members.len() - usize::from(has_nan)).collect();
        let against_min = comparator(members, range.min.array())?;
        let against_max = comparator(members, range.max.array())?;
        let has_max = range.max.valid_rows(len);
        let within = BooleanBuffer::collect_bool(len, |row| {
            // An unknown minimum is null, which sorts first.
            let (min, max) = (range.min.position(row), range.max.position(row));
            let first = positions.partition_point(|member| against_min(*member, min).is_lt());
            first < positions.len() && (!has_max.value(row) || against_max(first, max).is_le())
        });
        let only_a_member = &within & &certainly(Comparison::Eq, &range.min, &range.max, len)?;
        let (yes, no) = (&range.value & &within, &range.value & &!&only_a_member);
        Ok(match has_nan {
            true => Self::of_value_test(range, &yes | &range.nan, no),
            false => Self::of_value_test(range, yes, &no | &range.nan),
        })
    }

    fn of_prefix(text: &Range, prefix: &Range) -> Result<Self> {
        let len = text.len();
        let starts = |bound: &Value| {
            let answer = starts_with(bound, &prefix.min)?;
            Ok::<_, Error>(known_true(answer, bound.is_scalar() && prefix.min.is_scalar(), len))
        };
        // The strings with one prefix are an unbroken run in the order of all strings.
        let (min_starts, max_starts) = (starts(&text.min)?, starts(&text.max)?);
        let below = certainly(Comparison::Lt, &text.max, &prefix.min, len)?;
        let above = &certainly(Comparison::Gt, &text.min, &prefix.min, len)? & &!&min_starts;
        let one_prefix = certainly(Comparison::Eq, &prefix.min, &prefix.max, len)?;
        let values = &text.value & &prefix.value;
        Ok(Self {
            yes: &values & &!&(&one_prefix & &(&below | &above)),
            no: &values & &!&(&one_prefix & &(&min_starts & &max_starts)),
            null: &text.null | &prefix.null,
            error: &text.error | &prefix.error,
        })
    }
}

/// Where both bounds are known and the comparison holds.
fn certainly(
    comparison: Comparison,
    left: &Value,
    right: &Value,
    len: usize,
) -> Result<BooleanBuffer> {
    let is_scalar = left.is_scalar() && right.is_scalar();
    let answer = compare(comparison, left, right, if is_scalar { 1 } else { len })?;
    Ok(known_true(answer, is_scalar, len))
}

fn known_true(answer: BooleanArray, is_scalar: bool, len: usize) -> BooleanBuffer {
    let bits = rows_where(&answer, true);
    if is_scalar { uniform(bits.has_true(), len) } else { bits }
}
