use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, RecordBatch, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::Field;
use prodelta_core::ErrorKind;

use super::model::{random_rows, random_schema, to_batch, to_rows};
use super::{Hashing, batch_of, for_each_seed, longs, strings};
use crate::batch::take_rows;
use crate::memory::SpillFile;
use crate::{Spill, compact, retained_bytes};

/// 100 bytes each.
fn long_strings(rows: usize) -> ArrayRef {
    strings((0..rows).map(|row| format!("{row:0100}")))
}

#[test]
fn compacting_keeps_the_rows_and_frees_the_rest() {
    for_each_seed(60, Hashing::Real, |rng| {
        let schema = random_schema(rng, 2);
        let rows = random_rows(rng, &schema, 20, 1500);
        let slice = to_batch(rng, &schema, &rows).slice(701, 3);
        let compacted = compact(&slice).unwrap();
        assert_eq!(to_rows(&compacted), rows[701..704]);
        assert!(retained_bytes(&compacted) < 6000, "{}", retained_bytes(&compacted));
    });
}

#[test]
fn nested_views_are_counted_and_released() {
    let field_of = |array: &ArrayRef| Arc::new(Field::new("x", array.data_type().clone(), true));
    let text = long_strings(10_000);
    let structs: ArrayRef = Arc::new(StructArray::from(vec![(field_of(&text), text)]));
    let offsets = OffsetBuffer::from_lengths([2; 5000]);
    let batch =
        batch_of([Arc::new(ListArray::new(field_of(&structs), offsets, structs, None)) as _]);

    for few in [batch.slice(40, 2), take_rows(&batch, vec![40, 41]).unwrap()] {
        assert!(retained_bytes(&few) >= 1_000_000);
        let compacted = compact(&few).unwrap();
        assert!(retained_bytes(&compacted) < 2000);
        assert_eq!(compacted, few);
    }
}

#[test]
fn dense_batches_are_not_copied() {
    let numbers = longs(0..10_000);
    let repeats = take_rows(&batch_of([long_strings(100)]), vec![7; 10_000]).unwrap();
    let batch = batch_of([numbers.clone(), numbers, repeats.column(0).clone()]);
    assert_eq!(retained_bytes(&batch.project(&[0, 1]).unwrap()), 80_000);

    let mut spill = Spill::new(batch.schema()).unwrap();
    spill.push(&batch).unwrap();
    for dense in [batch, spill.into_reader().next().unwrap().unwrap()] {
        let compacted = compact(&dense).unwrap();
        assert!((0..3).all(|i| Arc::ptr_eq(compacted.column(i), dense.column(i))));
    }
}

#[test]
fn a_buffer_that_is_listed_many_times_is_spilled_once() {
    let batch = batch_of([long_strings(1000)]);
    let slices: Vec<RecordBatch> = (0..100).map(|i| batch.slice(10 * i, 10)).collect();
    let joined = concat_batches(batch.schema_ref(), &slices).unwrap();
    let stored = SpillFile::new(None).unwrap().append(&joined).unwrap();
    assert!(stored.bytes < 130_000, "{stored:?}");
}

#[test]
fn a_spill_can_be_read_again_and_again() {
    for_each_seed(100, Hashing::Real, |rng| {
        let columns = rng.usize(..4);
        let schema = random_schema(rng, columns);
        let batches = [30, 0, 1].map(|len| random_rows(rng, &schema, 10, len));
        let mut spill = Spill::new(schema.clone()).unwrap();
        for rows in &batches {
            spill.push(&to_batch(rng, &schema, rows)).unwrap();
        }
        let mut readers = [spill.reader(), spill.into_reader()];
        for rows in &batches {
            for reader in &mut readers {
                assert_eq!(&to_rows(&reader.next().unwrap().unwrap()), rows);
            }
        }
        assert!(readers[0].next().is_none());
    });
}

#[test]
fn a_spill_refuses_another_schema() {
    let mut spill = Spill::new(batch_of([longs([1])]).schema()).unwrap();
    assert_eq!(spill.push(&batch_of([strings(["1"])])).unwrap_err().kind(), ErrorKind::Invalid);
}
