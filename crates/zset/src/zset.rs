//! Rows with signed multiplicities.

use std::iter::{self, repeat_n, zip};
use std::num::NonZeroUsize;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::SchemaRef;
use prodelta_core::arrays::assemble;
use prodelta_core::{Error, Result};

use crate::batch::{conform, take_rows};
use crate::compare::group_rows;

/// Rows with a weight each: how many copies came (positive) or went (negative).
///
/// A table is a Z-set whose weights are all 1, and a change is what must be added to one state to
/// get another. An update is the old row at -1 and the new row at +1. Cloning copies no rows.
///
/// Two rows are the same if all their values are: null equals null, NaN equals NaN, -0.0 equals
/// 0.0, maps are unordered, and variants compare by value.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow::array::{Int64Array, RecordBatch};
/// use prodelta_zset::ZSet;
///
/// let ids = |ids: Vec<i64>| {
///     RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(ids)) as _)])
/// };
/// let old = ZSet::from_rows(ids(vec![1, 2])?, 1);
/// let new = ZSet::from_rows(ids(vec![2, 3])?, 1);
///
/// let change = old.negate().add(&new)?.consolidate()?;
/// assert_eq!(change.rows(), &ids(vec![1, 3])?);
/// assert_eq!(change.weights(), [-1, 1]);
/// # Ok::<(), prodelta_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct ZSet {
    rows: RecordBatch,
    /// One per row, and never `i64::MIN`, so that every set has a negation.
    weights: ScalarBuffer<i64>,
}

impl ZSet {
    /// Rows with their weights. Fails unless there is one weight per row, within ±`i64::MAX`.
    pub fn new(rows: RecordBatch, weights: Vec<i64>) -> Result<Self> {
        if weights.len() != rows.num_rows() {
            let (weights, rows) = (weights.len(), rows.num_rows());
            return Err(Error::invalid(format!("there are {weights} weights for {rows} rows")));
        }
        if weights.contains(&i64::MIN) {
            return Err(overflow(i64::MIN.into()));
        }
        Ok(Self { rows, weights: weights.into() })
    }

    /// Rows that all have the same weight.
    pub fn from_rows(rows: RecordBatch, weight: i32) -> Self {
        Self { weights: vec![i64::from(weight); rows.num_rows()].into(), rows }
    }

    /// No rows.
    pub fn empty(schema: SchemaRef) -> Self {
        Self::from_rows(RecordBatch::new_empty(schema), 0)
    }

    /// The rows. Until the set is [consolidated](Self::consolidate), some may be equal.
    pub fn rows(&self) -> &RecordBatch {
        &self.rows
    }

    /// The weight of each row.
    pub fn weights(&self) -> &[i64] {
        &self.weights
    }

    pub(crate) fn weight_buffer(&self) -> &ScalarBuffer<i64> {
        &self.weights
    }

    /// The number of rows, whatever their weights.
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// Whether there are no rows. Rows that would cancel still count.
    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// The sum, not yet consolidated: these rows and then those of `other`.
    /// Fails unless `other` has the same column names and fits this set's schema.
    pub fn add(&self, other: &Self) -> Result<Self> {
        let (ours, theirs) = (self.column_names(), other.column_names());
        if ours != theirs {
            let (ours, theirs) = (ours.join(", "), theirs.join(", "));
            return Err(Error::invalid(format!("cannot add rows of ({theirs}) to ({ours})")));
        }
        let schema = self.rows.schema_ref();
        let rows = concat_batches(schema, [&self.rows, &conform(&other.rows, schema)?])?;
        Ok(Self { rows, weights: [self.weights(), other.weights()].concat().into() })
    }

    /// The opposite change.
    #[must_use]
    pub fn negate(&self) -> Self {
        Self { rows: self.rows.clone(), weights: self.weights.iter().map(|w| -w).collect() }
    }

    /// The first of each group of equal rows, with the sum of their weights, unless that is zero.
    /// Fails if a sum is beyond ±`i64::MAX`.
    pub fn consolidate(&self) -> Result<Self> {
        let Some(Net { columns, weights }) = net_weights(self.rows.columns(), &self.weights)?
        else {
            return Ok(self.clone());
        };
        let rows = assemble(self.rows.schema_ref(), columns, weights.len())?;
        Ok(Self { rows, weights: weights.into() })
    }

    /// The same change with only the weights -1 and +1, in sets of at most `max_rows` rows:
    /// a row of weight -3 comes three times at -1.
    pub fn expand(
        &self,
        max_rows: NonZeroUsize,
    ) -> impl Iterator<Item = Result<Self>> + Send + use<> {
        let set = self.clone();
        let (mut row, mut copies_done) = (0, 0);
        iter::from_fn(move || {
            let first = row;
            let (mut rows, mut signs) = (Vec::new(), Vec::new());
            while row < set.len() && rows.len() < max_rows.get() {
                let Ok(offset) = u32::try_from(row - first) else { break };
                let weight = set.weights[row];
                let room = (max_rows.get() - rows.len()) as u64;
                let copies = room.min(weight.unsigned_abs() - copies_done);
                rows.extend(repeat_n(offset, copies as usize));
                signs.extend(repeat_n(weight.signum(), copies as usize));
                copies_done += copies;
                if copies_done == weight.unsigned_abs() {
                    (row, copies_done) = (row + 1, 0);
                }
            }
            let rest = set.rows.slice(first, set.len() - first);
            (!rows.is_empty()).then(|| Self::new(take_rows(&rest, rows)?, signs))
        })
    }

    fn column_names(&self) -> Vec<&str> {
        self.rows.schema_ref().fields().iter().map(|field| field.name().as_str()).collect()
    }
}

impl ZSet {
    /// The sum of `parts`, not yet consolidated. They all have `schema`.
    pub fn concat(schema: &SchemaRef, parts: &[Self]) -> Result<Self> {
        if let [only] = parts {
            return Ok(only.clone());
        }
        let rows = concat_batches(schema, parts.iter().map(Self::rows))?;
        Ok(Self { rows, weights: parts.iter().flat_map(Self::weights).copied().collect() })
    }

    /// `length` rows from `start` on, without a copy. It panics if there are fewer.
    #[must_use]
    pub fn slice(&self, start: usize, length: usize) -> Self {
        Self { rows: self.rows.slice(start, length), weights: self.weights.slice(start, length) }
    }

    /// The rows at these positions, in that order.
    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let weights = rows.iter().map(|&row| self.weights[row as usize]).collect();
        Ok(Self { rows: take_rows(&self.rows, rows)?, weights })
    }

    /// The rows whose bit is set.
    pub fn filter(&self, kept: &BooleanBuffer) -> Result<Self> {
        match kept.count_set_bits() == self.len() {
            true => Ok(self.clone()),
            false => self.take(kept.set_indices_u32().collect()),
        }
    }

    /// Other `columns` with the same weights.
    pub fn with_columns(&self, schema: &SchemaRef, columns: Vec<ArrayRef>) -> Result<Self> {
        Ok(Self { rows: assemble(schema, columns, self.len())?, weights: self.weights.clone() })
    }
}

/// Distinct rows, and their weights, none of which is zero.
pub(crate) struct Net {
    pub columns: Vec<ArrayRef>,
    pub weights: Vec<i64>,
}

/// Consolidates rows, or returns `None` if they are consolidated already.
pub(crate) fn net_weights(columns: &[ArrayRef], weights: &[i64]) -> Result<Option<Net>> {
    let groups = group_rows(columns, weights.len())?;
    if groups.first_rows.len() == weights.len() && !weights.contains(&0) {
        return Ok(None);
    }
    // Wide sums make overflow independent of the order of the rows.
    let mut sums = vec![0_i128; groups.first_rows.len()];
    for (group, &weight) in zip(groups.group_of, weights) {
        sums[group as usize] += i128::from(weight);
    }
    let (mut rows, mut weights) = (Vec::new(), Vec::new());
    for (row, sum) in zip(groups.first_rows, sums).filter(|&(_, sum)| sum != 0) {
        let weight = i64::try_from(sum).ok().filter(|&weight| weight != i64::MIN);
        weights.push(weight.ok_or_else(|| overflow(sum))?);
        rows.push(row);
    }
    Ok(Some(Net { columns: take_arrays(columns, &UInt32Array::from(rows), None)?, weights }))
}

fn overflow(weight: i128) -> Error {
    Error::invalid(format!("the weight of a row overflows: {weight} is beyond ±{}", i64::MAX))
}
