//! Constraints, invariants and generation expressions, which each row must satisfy.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, nullif};
use arrow::datatypes::{DataType as ArrowType, TimestampMicrosecondType};
use prodelta_core::{DataType, Field, Result};
use prodelta_expr::{BoundExpr, padded};
use prodelta_zset::equal_rows;

/// A test of rows that have just the columns that it reads.
#[derive(Debug)]
pub(super) enum Predicate {
    /// The expression is true, and not null.
    Holds(BoundExpr),
    /// The column at `at` equals `value`, or both are null.
    Generated { at: usize, field: Box<Field>, value: BoundExpr, is_partition: bool },
}

impl Predicate {
    /// The rows that fail in UTC.
    pub(super) fn failing(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        without(rows, &self.passing(rows)?)
    }

    /// Those of the `failing` rows that fail in every time zone. A writer evaluates the expression
    /// in its session's zone, which the table does not record.
    pub(super) fn failing_in_any_zone(&self, mut failing: RecordBatch) -> Result<RecordBatch> {
        const QUARTER_HOUR_US: i64 = 15 * 60 * 1_000_000;
        // Offsets from UTC run from -12 to +14 hours.
        for quarters in -48..=56 {
            let shifts = failing.columns().iter().map(|c| shifted(c, quarters * QUARTER_HOUR_US));
            let columns = shifts.collect::<Result<Vec<_>>>()?;
            let is_moved = |(new, old): (&ArrayRef, &ArrayRef)| !Arc::ptr_eq(new, old);
            if failing.num_rows() == 0 || !columns.iter().zip(failing.columns()).any(is_moved) {
                break;
            }
            let local = RecordBatch::try_new(failing.schema(), columns)?;
            failing = without(&failing, &self.passing(&local)?)?;
        }
        Ok(failing)
    }

    fn passing(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        match self {
            Self::Holds(predicate) => predicate.matches(rows),
            Self::Generated { at, field, value, is_partition } => {
                let mut computed = padded(value.evaluate(rows)?, field)?;
                if *is_partition && field.data_type == DataType::String {
                    // The log stores an empty partition value as null.
                    let lengths = computed.as_string_view().lengths();
                    let empty: BooleanArray = lengths.map(|length| Some(length == 0)).collect();
                    computed = nullif(&computed, &empty)?;
                }
                equal_rows(&[rows.column(*at).clone()], &[computed], rows.num_rows())
            }
        }
    }
}

fn without(rows: &RecordBatch, dropped: &BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::new(!dropped, None))?)
}

/// `values` with each instant `micros` later, or the same array if it has none.
fn shifted(values: &ArrayRef, micros: i64) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        ArrowType::Timestamp(_, Some(zone)) => {
            let instants = values.as_primitive::<TimestampMicrosecondType>();
            let later = instants.unary::<_, TimestampMicrosecondType>(|t| t.saturating_add(micros));
            Arc::new(later.with_timezone(zone.clone()))
        }
        ArrowType::Struct(fields) => {
            let old = values.as_struct().columns();
            let new = old.iter().map(|part| shifted(part, micros)).collect::<Result<Vec<_>>>()?;
            match new.iter().zip(old).all(|(new, old)| Arc::ptr_eq(new, old)) {
                true => values.clone(),
                false => {
                    Arc::new(StructArray::try_new(fields.clone(), new, values.nulls().cloned())?)
                }
            }
        }
        _ => values.clone(),
    })
}
