//! `sequence`, of integers, dates or timestamps.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self as ArrowType, Date32, Int64};
use arrow::datatypes::Int64Type;
use prodelta_core::schema::{list_of, utc_timestamp};
use prodelta_core::{Error, Result};

use super::call::expected;
use super::timestamp::months_later;
use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::{argument, unify};
use crate::calendar::MICROS_PER_DAY;
use crate::eval::{Args, Picks, check_generated};
use crate::syntax::Interval;
use crate::types::is_datetime;

pub(super) const FUNCTIONS: &[Function] = &[Function(&["sequence"], 2..=3, sequence)];

#[derive(Clone, Copy)]
enum Step {
    /// This much, toward the end.
    Toward(i64),
    /// The third argument.
    Given,
    Micros(i64),
    Months(i64),
}

fn sequence(call: Call) -> Result<BoundExpr> {
    let (args, element) = unify(call.args)?;
    let step = match (call.interval, args.len()) {
        (None, 2) if element.is_integer() => Step::Toward(1),
        (None, _) if element.is_integer() => Step::Given,
        (None, 2) if is_datetime(&element) => Step::Toward(MICROS_PER_DAY),
        (Some(interval), 2) if is_datetime(&element) => match interval {
            Interval::Months(0) | Interval::Days(0) | Interval::Micros(0) => {
                return Err(Error::invalid("the step must not be zero"));
            }
            Interval::Months(months) => Step::Months(months.into()),
            Interval::Days(days) => Step::Micros(i64::from(days).saturating_mul(MICROS_PER_DAY)),
            Interval::Micros(_) if element == Date32 => {
                return Err(Error::unsupported("dates need a step of whole days or months"));
            }
            Interval::Micros(micros) => Step::Micros(micros),
        },
        _ => return Err(expected("integers, or dates or timestamps and an INTERVAL", &element)),
    };
    let wide = match &element {
        Date32 => utc_timestamp(),
        ArrowType::Timestamp(..) => element.clone(),
        _ => Int64,
    };
    let (parameters, list) = ([wide.clone()], list_of(wide.clone()));
    let wide = Call::of(args).typed(&parameters, list, move |args| generate(args, step, &wide))?;
    argument(wide, &list_of(element))
}

fn generate(args: &Args, step: Step, element: &ArrowType) -> Result<ArrayRef> {
    let bounds = (0..args.values().len()).map(|index| Ok(cast(&args.array(index)?, &Int64)?));
    let bounds = bounds.collect::<Result<Vec<_>>>()?;
    let at = |index: usize, row| bounds[index].as_primitive::<Int64Type>().value(row);
    // The start, the end, the step, and the most elements that the row can have.
    let plan = |row| {
        let (start, end) = (at(0, row), at(1, row));
        let (amount, least_unit) = match step {
            Step::Toward(unit) => (if start <= end { unit } else { -unit }, 1),
            Step::Given => (at(2, row), 1),
            Step::Micros(micros) => (micros, 1),
            Step::Months(months) => (months, 28 * i128::from(MICROS_PER_DAY)),
        };
        let span = i128::from(end) - i128::from(start);
        if span != 0 && span.signum() != i128::from(amount.signum()) {
            return Err(Error::invalid(
                "sequence(): the step does not lead from the start to the end",
            ));
        }
        let steps = span.checked_div(i128::from(amount) * least_unit).unwrap_or(0);
        Ok((start, end, amount, usize::try_from(steps + 1).unwrap_or(usize::MAX)))
    };
    let sizes = args
        .complete_rows()
        .set_indices()
        .try_fold(0_usize, |sum, row| plan(row).map(|plan| sum.saturating_add(plan.3)));
    check_generated(sizes?)?;
    let mut values = Vec::new();
    let picks = Picks::new(args, |row, picks| {
        let ((start, end, amount, most), first) = (plan(row)?, values.len());
        let nth = |n: i64| match step {
            Step::Months(_) => months_later(start, amount * n),
            _ => Some(start.wrapping_add(amount.wrapping_mul(n))),
        };
        let is_within = |value: &i64| (start.min(end)..=start.max(end)).contains(value);
        values.extend((0..most as i64).map_while(nth).take_while(is_within));
        picks.extend(0, first..values.len());
        Ok(true)
    })?;
    let values: ArrayRef = Arc::new(Int64Array::from(values));
    picks.wrap(args.data_type(), cast(&values, element)?)
}
