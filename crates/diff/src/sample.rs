//! A few changes to show. Those with the lowest keys are kept, so that a report is repeatable.

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, concat_batches, lexsort_to_indices, take_record_batch};
use arrow::datatypes::DataType;
use prodelta_core::Result;
use prodelta_zset::{Paired, compact};

use crate::layout::DiffLayout;

/// The `rows` changes of each kind that have the lowest keys.
pub(crate) fn lowest(layout: &DiffLayout, pairs: &Paired, rows: usize) -> Result<Paired> {
    let ordering = if layout.key.is_empty() { &layout.shown } else { &layout.key };
    let pick = |from: &RecordBatch, by: &RecordBatch| {
        let columns = ordering.iter().map(|&at| by.column(at));
        let columns =
            columns.filter(|c| !c.data_type().is_nested() && c.data_type() != &DataType::Null);
        let columns: Vec<_> =
            columns.map(|values| SortColumn { values: values.clone(), options: None }).collect();
        let rows = rows.min(from.num_rows());
        match columns.is_empty() || rows == 0 {
            true => compact(&from.slice(0, rows)),
            false => compact(&take_record_batch(from, &lexsort_to_indices(&columns, Some(rows))?)?),
        }
    };
    Ok(Paired {
        deleted: pick(&pairs.deleted, &pairs.deleted)?,
        inserted: pick(&pairs.inserted, &pairs.inserted)?,
        before: pick(&pairs.before, &pairs.after)?,
        after: pick(&pairs.after, &pairs.after)?,
    })
}

/// The [`lowest`] of two samples.
pub(crate) fn merged(layout: &DiffLayout, a: &Paired, b: &Paired, rows: usize) -> Result<Paired> {
    let both = |a: &RecordBatch, b| concat_batches(a.schema_ref(), [a, b]);
    let all = Paired {
        deleted: both(&a.deleted, &b.deleted)?,
        inserted: both(&a.inserted, &b.inserted)?,
        before: both(&a.before, &b.before)?,
        after: both(&a.after, &b.after)?,
    };
    lowest(layout, &all, rows)
}

/// At most `rows` changes in all, shared as evenly as the kinds allow.
pub(crate) fn shared_out(sample: &Paired, rows: usize) -> Paired {
    let have = [&sample.after, &sample.inserted, &sample.deleted].map(RecordBatch::num_rows);
    let rounds = 0..have.into_iter().max().unwrap_or(0);
    let turns = rounds.flat_map(|round| (0..have.len()).filter(move |&kind| round < have[kind]));
    let mut taken = [0; 3];
    turns.take(rows).for_each(|kind| taken[kind] += 1);
    let [modified, added, deleted] = taken;
    Paired {
        deleted: sample.deleted.slice(0, deleted),
        inserted: sample.inserted.slice(0, added),
        before: sample.before.slice(0, modified),
        after: sample.after.slice(0, modified),
    }
}
