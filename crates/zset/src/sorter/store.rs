//! Keeping a sorted run until it is merged, in narrow types. Memory that is touched for the first
//! time costs more than converting rows there and back.

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use prodelta_core::arrays::{spelled_out_bytes, unnamed_batch};
use prodelta_core::{Reservation, Result};

use super::merge::Run;
use crate::{Spill, compact, narrowed, retained_bytes, widened};

/// A smaller run stays as it is.
const MIN_NARROWED_BYTES: usize = 2 << 20;

/// `run` in memory. It is what `memory` has been reserved for.
pub(super) fn held(run: Run, mut memory: Reservation) -> Result<Run> {
    let mut run = run.peekable();
    let run: Run = match run.peek() {
        Some(Ok(first)) if memory.bytes() >= MIN_NARROWED_BYTES => {
            let schema = first.schema();
            let batches = run.map(|batch| compact(&narrowed(&batch?)?));
            let batches = batches.collect::<Result<Vec<_>>>()?;
            memory.shrink(memory.bytes().saturating_sub(batches.iter().map(retained_bytes).sum()));
            Box::new(batches.into_iter().map(move |batch| widened(&batch, &schema)))
        }
        _ => Box::new(run),
    };
    Ok(Box::new(run.inspect(move |_| {
        let _held_until_the_end = &memory;
    })))
}

/// `run` on disk.
pub(super) fn spilled(mut run: Run) -> Result<Run> {
    let Some(first) = run.next().transpose()? else { return Ok(run) };
    let (schema, mut spill) = (first.schema(), Spill::of_any_schema()?);
    for batch in std::iter::once(Ok(first)).chain(run) {
        spill.push(&with_offsets(narrowed(&batch?)?)?)?;
    }
    Ok(Box::new(spill.into_reader().map(move |batch| widened(&batch?, &schema))))
}

/// `rows` with offsets in place of the views of text, which are larger and slower to check when
/// they are read. Text that rows share would grow, and stays as it is.
fn with_offsets(rows: RecordBatch) -> Result<RecordBatch> {
    if spelled_out_bytes(&rows) > (2 * retained_bytes(&rows)).min(i32::MAX as usize) {
        return Ok(rows);
    }
    let columns = rows.columns().iter().map(|values| match values.data_type() {
        DataType::Utf8View => Ok(Some(cast(values, &DataType::Utf8)?)),
        _ => Ok(Some(values.clone())),
    });
    unnamed_batch(columns.collect::<Result<Vec<_>>>()?, rows.num_rows())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Decimal128Array, Int64Array, StringViewArray, UInt32Array};
    use arrow::compute::take;
    use prodelta_core::MemoryBudget;

    use super::*;

    /// Its numbers have up to `bits`, so that batches differ in their narrow types.
    fn batch(bits: u32) -> RecordBatch {
        let numbers = || (0..4000).map(|row| (row % 7 > 0).then_some((1 << bits) - row));
        let texts = |distinct: i64| -> ArrayRef {
            let text = |number: i64| format!("{:.*}", number as usize % 2 * 20, number as f64);
            Arc::new(StringViewArray::from_iter(numbers().map(|it| Some(text(it? % distinct)))))
        };
        let decimals = Decimal128Array::from_iter(numbers().map(|it| it.map(i128::from)));
        let columns: [(_, ArrayRef); 4] = [
            ("long", Arc::new(Int64Array::from_iter(numbers()))),
            ("decimal", Arc::new(decimals.with_precision_and_scale(20, 2).unwrap())),
            (
                "few",
                take(&texts(9), &UInt32Array::from_iter_values((0..4000).map(|row| row % 9)), None)
                    .unwrap(),
            ),
            ("many", texts(i64::MAX)),
        ];
        RecordBatch::try_from_iter(columns).unwrap()
    }

    #[test]
    fn a_run_comes_back_as_it_was_and_holds_less_meanwhile() {
        let batches = Vec::from_iter([12, 20, 40, 62].repeat(3).into_iter().map(batch));
        let run = || Box::new(batches.clone().into_iter().map(Ok));
        let (budget, bytes) =
            (MemoryBudget::new(usize::MAX), batches.iter().map(retained_bytes).sum());
        let in_memory = held(run(), budget.reserve(bytes)).unwrap();
        assert!((1..bytes * 3 / 4).contains(&budget.reserved_bytes()));
        for stored in [in_memory, spilled(run()).unwrap()] {
            assert_eq!(stored.collect::<Result<Vec<_>>>().unwrap(), batches);
        }
        assert_eq!(budget.reserved_bytes(), 0);
    }

    #[test]
    fn text_that_rows_share_is_not_spelled_out() {
        let long = StringViewArray::from_iter_values(["x".repeat(10_000)]);
        let shared = take(&long, &UInt32Array::from(vec![0; 1000]), None).unwrap();
        let rows = unnamed_batch([Some(shared)], 1000).unwrap();
        assert!(retained_bytes(&with_offsets(narrowed(&rows).unwrap()).unwrap()) < 40_000);
    }
}
