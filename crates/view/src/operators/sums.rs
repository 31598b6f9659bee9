//! `count`, `sum` and `avg` by group, and `DISTINCT`, which is a grouping without functions.

use std::iter::zip;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal256Array, Float64Array, Int64Array, UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_arrays;
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, SchemaRef, i256,
};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::compute;
use prodelta_core::{Error, Result};
use prodelta_zset::{ZSet, group_rows};

use super::float_sum::FloatSum;
use super::linear::{converted, each};
use super::{by_key, difference};
use crate::graph::{Changes, Operator, Pass};
use crate::state::ArrangementLayout;

const WIDE_DIGITS: u8 = 76;

/// Keeps one row of running totals for each group.
///
/// An input row has the group key, and then one column for each measure. A row of totals has the
/// key, the group's row count, and for each measure the count of its non-null values and, unless
/// the measure is a count, their sum.
pub(crate) struct Sums {
    pub(crate) totals: ArrangementLayout,
    pub(crate) measures: Vec<Measure>,
    /// Whether there is a row even without input, as in an aggregate without `GROUP BY`.
    pub(crate) is_global: bool,
    pub(crate) schema: SchemaRef,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Count,
    Sum,
    Average,
}

impl Measure {
    /// The types of this measure's totals for values of type `of`, or `None` if it cannot take that
    /// type.
    pub(crate) fn total_types(self, of: &DataType) -> Option<Vec<DataType>> {
        let sum = match of {
            _ if self == Self::Count => return Some(vec![DataType::Int64]),
            DataType::Float64 => DataType::Binary,
            DataType::Decimal128(_, scale) => DataType::Decimal256(WIDE_DIGITS, *scale),
            whole if whole.is_integer() && self == Self::Sum => {
                DataType::Decimal256(WIDE_DIGITS, 0)
            }
            _ => return None,
        };
        Some(vec![DataType::Int64, sum])
    }
}

impl Operator for Sums {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let (sums, state) = (self.clone(), pass.state.of(&self.totals));
        let partial = each(inputs, pass, move |set| sums.partial(&set));
        let start = (self.is_global && pass.old_sources.is_none()).then(|| self.zeros());
        let parts = by_key(stream::iter(start).chain(partial).boxed(), &self.totals, pass);
        let changes = parts.and_then(move |partial| {
            let (sums, state) = (self.clone(), state.clone());
            async move {
                let old = state.look_up(partial.rows()).await?;
                let (kept, output) = compute(move || sums.step(&old, &partial)).await?;
                state.append(kept).await.map(|()| output)
            }
        });
        changes.boxed()
    }

    fn layouts(&self) -> Vec<&ArrangementLayout> {
        vec![&self.totals]
    }
}

impl Sums {
    fn width(&self) -> usize {
        self.totals.key.columns.len()
    }

    /// Adds `partial` to the `old` totals. Returns the change of the stored totals and that of the
    /// output.
    fn step(&self, old: &ZSet, partial: &ZSet) -> Result<(ZSet, ZSet)> {
        let all = ZSet::concat(&self.totals.schema, &[old.clone(), partial.clone()])?;
        let new = self.folded(&all, all.rows().columns()[self.width()..].to_vec())?;
        let counts = new.rows().column(self.width()).as_primitive::<Int64Type>();
        let exists = |row| self.is_global || counts.value(row) != 0;
        let new = new.filter(&BooleanBuffer::collect_bool(new.len(), exists))?;
        Ok((difference(old, &new)?, difference(&self.output(old)?, &self.output(&new)?)?))
    }

    /// The totals of one batch of input changes.
    fn partial(&self, set: &ZSet) -> Result<ZSet> {
        let ones = |valid: BooleanBuffer| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(valid.iter().map(i64::from)))
        };
        let all = BooleanBuffer::new_set(set.len());
        let mut terms = vec![ones(all.clone())];
        for (values, measure) in zip(&set.rows().columns()[self.width()..], &self.measures) {
            terms
                .push(ones(values.logical_nulls().map_or(all.clone(), |valid| valid.into_inner())));
            terms.extend((*measure != Measure::Count).then(|| values.clone()));
        }
        self.folded(set, terms)
    }

    fn zeros(&self) -> Result<ZSet> {
        let totals = self.totals.schema.fields().iter().map(|field| {
            let none: ArrayRef = Arc::new(Int64Array::from(Vec::<i64>::new()));
            total(&none, &[], &[], 1, field.data_type())
        });
        Ok(ZSet::from_rows(assemble(&self.totals.schema, totals.collect::<Result<_>>()?, 1)?, 1))
    }

    /// One row for each key of `set`, with the weighted sums of `terms`.
    fn folded(&self, set: &ZSet, terms: Vec<ArrayRef>) -> Result<ZSet> {
        let keys = self.totals.key.of(set.rows());
        let groups = group_rows(&keys, set.len())?;
        let count = groups.first_rows.len();
        let mut columns = take_arrays(&keys, &UInt32Array::from(groups.first_rows), None)?;
        for (values, field) in zip(terms, &self.totals.schema.fields()[self.width()..]) {
            columns.push(total(
                &values,
                set.weights(),
                &groups.group_of,
                count,
                field.data_type(),
            )?);
        }
        Ok(ZSet::from_rows(assemble(&self.totals.schema, columns, count)?, 1))
    }

    fn output(&self, totals: &ZSet) -> Result<ZSet> {
        let mut columns = self.totals.key.of(totals.rows());
        let mut rest = &totals.rows().columns()[self.width() + 1..];
        for (&measure, field) in zip(&self.measures, &self.schema.fields()[self.width()..]) {
            columns.push(match measure {
                Measure::Count => rest[0].clone(),
                _ => finished(measure, rest[0].as_primitive(), &rest[1], field.data_type())?,
            });
            rest = &rest[if measure == Measure::Count { 1 } else { 2 }..];
        }
        totals.with_columns(&self.schema, columns)
    }
}

/// The weighted sum of `values` in each of `count` groups, as type `to`. The values are either
/// input or earlier totals.
fn total(
    values: &ArrayRef,
    weights: &[i64],
    group_of: &[u32],
    count: usize,
    to: &DataType,
) -> Result<ArrayRef> {
    let terms = (0..).zip(zip(group_of, weights)).filter(|(row, _)| values.is_valid(*row));
    let terms = terms.map(|(row, (&group, &weight))| (row, group as usize, weight));
    if *to == DataType::Binary {
        let mut sums = vec![FloatSum::default(); count];
        if let Some(floats) = values.as_primitive_opt::<Float64Type>() {
            terms.for_each(|(row, group, weight)| sums[group].add(floats.value(row), weight));
        } else if let Some(stored) = values.as_binary_opt::<i32>() {
            terms
                .for_each(|(row, group, weight)| sums[group].add_stored(stored.value(row), weight));
        }
        return Ok(Arc::new(BinaryArray::from_iter_values(sums.iter().map(FloatSum::to_bytes))));
    }
    if *to == DataType::Int64 {
        let (mut sums, counts) = (vec![0_i128; count], values.as_primitive::<Int64Type>());
        for (row, group, weight) in terms {
            sums[group] =
                sums[group].saturating_add(i128::from(counts.value(row)) * i128::from(weight));
        }
        let sums = sums.into_iter().map(i64::try_from).collect::<Result<Vec<_>, _>>();
        return Ok(Arc::new(Int64Array::from(
            sums.map_err(|error| overflow("a count").with_source(error))?,
        )));
    }
    // 2^63 values of 128 bits cannot overflow.
    let mut sums = vec![i256::ZERO; count];
    let mut add = |group: usize, value: i256, weight: i64| {
        sums[group] = sums[group].wrapping_add(value.wrapping_mul(weight.into()));
    };
    if let Some(stored) = values.as_primitive_opt::<Decimal256Type>() {
        terms.for_each(|(row, group, weight)| add(group, stored.value(row), weight));
    } else {
        let whole = values
            .data_type()
            .is_integer()
            .then(|| converted(values, &DataType::Decimal128(38, 0)));
        let numbers = whole.transpose()?.unwrap_or(values.clone());
        let numbers = numbers.as_primitive::<Decimal128Type>();
        terms.for_each(|(row, group, weight)| {
            add(group, i256::from_i128(numbers.value(row)), weight)
        });
    }
    Ok(Arc::new(Decimal256Array::from(sums).with_data_type(to.clone())))
}

/// A sum or an average in the type `to`. It is null where there is no value.
fn finished(
    measure: Measure,
    counts: &Int64Array,
    sums: &ArrayRef,
    to: &DataType,
) -> Result<ArrayRef> {
    let divisors = counts.values().iter().map(|&count| match measure {
        _ if count == 0 => None,
        Measure::Average => Some(count),
        _ => Some(1),
    });
    let DataType::Decimal256(_, scale) = *sums.data_type() else {
        let floats = zip(sums.as_binary::<i32>(), divisors).map(|(stored, divisor)| {
            let mut sum = FloatSum::default();
            sum.add_stored(stored?, 1);
            Some(sum.rounded() / divisor? as f64 + 0.0)
        });
        return Ok(Arc::new(Float64Array::from_iter(floats)));
    };
    let wanted_scale = if let DataType::Decimal128(_, wanted) = *to { wanted } else { scale };
    let factor = i256::from(10).wrapping_pow((wanted_scale - scale).max(0) as u32);
    // Like DataFusion, this cuts an average off after its last digit.
    let results = zip(sums.as_primitive::<Decimal256Type>().values(), divisors)
        .map(|(sum, divisor)| Some(sum.wrapping_mul(factor).wrapping_div(divisor?.into())));
    let results = Decimal256Array::from_iter(results)
        .with_data_type(DataType::Decimal256(WIDE_DIGITS, wanted_scale));
    converted(&(Arc::new(results) as ArrayRef), to)
        .map_err(|error| overflow(&format!("a sum of type {to}")).with_source(error))
}

fn overflow(what: &str) -> Error {
    Error::invalid(format!("{what} overflows")).with_hint("Cast the values to a wider type.")
}
