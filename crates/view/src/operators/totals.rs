//! The running totals of an aggregate function, which are exact, and its result from them.

use std::iter::zip;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal256Array, Float64Array, Int64Array,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, i256};
use prodelta_core::{Error, Result};

use super::float_sum::FloatSum;
use super::linear::converted;

const WIDE_DIGITS: u8 = 76;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Count,
    Sum,
    Average,
    /// `is_root` makes it the standard deviation.
    Variance {
        is_sample: bool,
        is_root: bool,
    },
}

/// What is added up for a total.
pub(super) enum Term {
    /// One for each row that is not null.
    Rows(Option<NullBuffer>),
    /// Input, or earlier totals.
    Values(ArrayRef),
    Squares(ArrayRef),
}

/// The weight and the group of each row.
pub(super) struct Grouping<'a> {
    pub(super) weights: &'a [i64],
    pub(super) group_of: &'a [u32],
    pub(super) groups: usize,
}

impl Measure {
    /// The types of its totals for values of type `of`, or `None` if it cannot take that type. They
    /// are, as far as it needs them: the count of the values, their sum, and that of their squares.
    pub(crate) fn total_types(self, of: &DataType) -> Option<Vec<DataType>> {
        let sum = match (self, of) {
            (Self::Count, _) => return Some(vec![DataType::Int64]),
            (_, DataType::Float64) => DataType::Binary,
            (Self::Sum | Self::Average, DataType::Decimal128(_, scale)) => {
                DataType::Decimal256(WIDE_DIGITS, *scale)
            }
            (Self::Sum, whole) if whole.is_integer() => DataType::Decimal256(WIDE_DIGITS, 0),
            _ => return None,
        };
        Some([DataType::Int64, sum.clone(), sum][..self.total_count()].to_vec())
    }

    pub(super) fn total_count(self) -> usize {
        match self {
            Self::Count => 1,
            Self::Sum | Self::Average => 2,
            Self::Variance { .. } => 3,
        }
    }

    /// Its results in the type `to`. All but a count are null where there are too few values.
    pub(super) fn result(self, totals: &[ArrayRef], to: &DataType) -> Result<ArrayRef> {
        let counts = totals[0].as_primitive::<Int64Type>().values().iter();
        let floats = |at: usize| {
            totals[at]
                .as_binary::<i32>()
                .iter()
                .map(|it| FloatSum::from_bytes(it.unwrap_or_default()))
        };
        let divisors = counts.clone().map(|&count| match self {
            _ if count == 0 => None,
            Self::Average => Some(count),
            _ => Some(1),
        });
        Ok(match self {
            Self::Count => totals[0].clone(),
            Self::Variance { is_sample, is_root } => {
                let results =
                    zip(counts, zip(floats(1), floats(2))).map(|(&count, (sum, squares))| {
                        let freedom = Some(count - i64::from(is_sample)).filter(|&it| it > 0)?;
                        let variance = sum.variance(&squares, count, freedom);
                        Some(if is_root { variance.sqrt() } else { variance })
                    });
                Arc::new(Float64Array::from_iter(results))
            }
            _ if let DataType::Decimal256(_, scale) = *totals[1].data_type() => {
                quotients(totals[1].as_primitive(), scale, divisors, to)?
            }
            _ => {
                let results = zip(floats(1), divisors)
                    .map(|(sum, by)| Some(sum.rounded() / by? as f64 + 0.0));
                Arc::new(Float64Array::from_iter(results))
            }
        })
    }
}

impl Grouping<'_> {
    /// The weighted sum of `term` in each group, as type `to`.
    pub(super) fn total(&self, term: &Term, to: &DataType) -> Result<ArrayRef> {
        let values = match term {
            Term::Rows(nulls) => return self.counts(nulls.as_ref(), |_| 1),
            Term::Values(values) | Term::Squares(values) => values,
        };
        match to {
            DataType::Int64 => {
                let counts = values.as_primitive::<Int64Type>();
                self.counts(None, |row| counts.value(row))
            }
            DataType::Binary => Ok(self.float_sums(values, matches!(term, Term::Squares(_)))),
            _ => Ok(Arc::new(self.wide_sums(values)?.with_data_type(to.clone()))),
        }
    }

    /// One sum for each group, to which `add` adds a row with its weight.
    fn fold<Sum: Clone + Default>(
        &self,
        nulls: Option<&NullBuffer>,
        add: impl Fn(&mut Sum, usize, i64),
    ) -> Vec<Sum> {
        let mut sums = vec![Sum::default(); self.groups];
        for (row, (&group, &weight)) in zip(self.group_of, self.weights).enumerate() {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                add(&mut sums[group as usize], row, weight);
            }
        }
        sums
    }

    fn counts(&self, nulls: Option<&NullBuffer>, count: impl Fn(usize) -> i64) -> Result<ArrayRef> {
        let sums = self.fold(nulls, |sum: &mut i128, row, weight| {
            *sum = sum.saturating_add(i128::from(count(row)) * i128::from(weight));
        });
        let sums = sums.into_iter().map(i64::try_from).collect::<Result<Vec<_>, _>>();
        Ok(Arc::new(Int64Array::from(
            sums.map_err(|error| overflow("a count").with_source(error))?,
        )))
    }

    fn float_sums(&self, values: &ArrayRef, are_squared: bool) -> ArrayRef {
        let (floats, stored) =
            (values.as_primitive_opt::<Float64Type>(), values.as_binary_opt::<i32>());
        let sums =
            self.fold(values.nulls(), |sum: &mut FloatSum, row, weight| match (floats, stored) {
                (Some(floats), _) if are_squared => sum.add_square(floats.value(row), weight),
                (Some(floats), _) => sum.add(floats.value(row), weight),
                (_, stored) => sum.add_stored(stored.map_or(&[], |it| it.value(row)), weight),
            });
        Arc::new(BinaryArray::from_iter_values(sums.iter().map(FloatSum::to_bytes)))
    }

    fn wide_sums(&self, values: &ArrayRef) -> Result<Decimal256Array> {
        // 2^63 values of 128 bits cannot overflow.
        let add = |sum: &mut i256, value: i256, weight: i64| {
            *sum = sum.wrapping_add(if weight == 1 {
                value
            } else {
                value.wrapping_mul(weight.into())
            });
        };
        if let Some(stored) = values.as_primitive_opt::<Decimal256Type>() {
            return Ok(self
                .fold(None, |sum, row, weight| add(sum, stored.value(row), weight))
                .into());
        }
        let numbers = match values.data_type().is_integer() {
            true => converted(values, &DataType::Decimal128(38, 0))?,
            false => values.clone(),
        };
        let numbers = numbers.as_primitive::<Decimal128Type>();
        let sums = self.fold(numbers.nulls(), |sum, row, weight| {
            add(sum, i256::from_i128(numbers.value(row)), weight)
        });
        Ok(sums.into())
    }
}

/// Like DataFusion, this cuts a quotient off after the last digit of `to`.
fn quotients(
    sums: &Decimal256Array,
    scale: i8,
    divisors: impl Iterator<Item = Option<i64>>,
    to: &DataType,
) -> Result<ArrayRef> {
    let wanted_scale = if let DataType::Decimal128(_, wanted) = *to { wanted } else { scale };
    let factor = i256::from(10).wrapping_pow((wanted_scale - scale).max(0) as u32);
    let results = zip(sums.values(), divisors)
        .map(|(sum, divisor)| Some(sum.wrapping_mul(factor).wrapping_div(divisor?.into())));
    let results = Decimal256Array::from_iter(results)
        .with_data_type(DataType::Decimal256(WIDE_DIGITS, wanted_scale));
    converted(&(Arc::new(results) as ArrayRef), to)
        .map_err(|error| overflow(&format!("a sum of type {to}")).with_source(error))
}

fn overflow(what: &str) -> Error {
    Error::invalid(format!("{what} overflows")).with_hint("Cast the values to a wider type.")
}
