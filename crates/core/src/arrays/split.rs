//! Sizing batches by the bytes of their values.
//!
//! Text that a file keeps in a dictionary is decoded to views of one buffer, so a batch can be
//! small in memory and huge once a function, a file format or a cast spells its values out.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{ArrowNativeType, DataType};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::Result;

/// About the bytes that `batch` takes when no two rows share any.
pub fn spelled_out_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| array_bytes(column)).sum()
}

/// The rows of `batch` in order, in slices of at most `max_bytes` spelled out, or of one row.
pub fn split_by_bytes(batch: RecordBatch, max_bytes: usize) -> Vec<RecordBatch> {
    let (rows, bytes) = (batch.num_rows(), spelled_out_bytes(&batch));
    if bytes <= max_bytes || rows <= 1 {
        return vec![batch];
    }
    let step = rows.div_ceil(bytes.div_ceil(max_bytes.max(1)));
    let slices = (0..rows).step_by(step).map(|start| batch.slice(start, step.min(rows - start)));
    // Where rows differ in size, a slice can still be too large.
    slices.flat_map(|slice| split_by_bytes(slice, max_bytes)).collect()
}

/// The rows of `batches` in batches of at most `max_bytes`, or of one row.
///
/// A value that rows share in memory counts for each of them, as it does once the batch is printed,
/// stored or cast.
pub fn split_batches<'a>(
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'a,
    max_bytes: usize,
) -> BoxStream<'a, Result<RecordBatch>> {
    let slices = move |batch| stream::iter(split_by_bytes(batch, max_bytes)).map(Ok);
    batches.map_ok(slices).try_flatten().boxed()
}

fn array_bytes(array: &dyn Array) -> usize {
    let rows = array.len();
    let views = |views: &[u128], has_buffers: bool| {
        // The low 32 bits of a view are its length. Without buffers, all values are inline.
        let lengths = views.iter().map(|view| *view as u32 as usize);
        size_of_val(views) + if has_buffers { lengths.sum() } else { 0 }
    };
    let items = |items: &dyn Array, first: usize, end: usize| {
        rows * size_of::<i32>() + array_bytes(&items.slice(first, end - first))
    };
    match array.data_type() {
        fixed if let Some(width) = fixed.primitive_width() => rows * width,
        DataType::Utf8View => {
            let texts = array.as_string_view();
            views(texts.views(), !texts.data_buffers().is_empty())
        }
        DataType::BinaryView => {
            let bytes = array.as_binary_view();
            views(bytes.views(), !bytes.data_buffers().is_empty())
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|c| array_bytes(c)).sum(),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            items(list.values(), list.offsets()[0].as_usize(), list.offsets()[rows].as_usize())
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            items(list.values(), list.offsets()[0].as_usize(), list.offsets()[rows].as_usize())
        }
        DataType::Map(..) => {
            let map = array.as_map();
            items(map.entries(), map.offsets()[0].as_usize(), map.offsets()[rows].as_usize())
        }
        DataType::Dictionary(..) => {
            let values = array.as_any_dictionary().values();
            rows * array_bytes(values).div_ceil(values.len().max(1))
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => {
            array.to_data().get_slice_memory_size().unwrap_or(rows)
        }
        // A slice of the other layouts does not know which of their values it uses.
        _ => rows,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, ListArray, StringViewArray, UInt32Array};
    use arrow::buffer::OffsetBuffer;
    use arrow::compute::{concat_batches, take};
    use arrow::datatypes::Field;

    use super::*;

    #[test]
    fn shared_text_is_split_by_its_length_at_any_depth() {
        let distinct = StringViewArray::from_iter_values(["x".repeat(1000), String::new()]);
        let picks = UInt32Array::from_iter_values((0..1000).map(|row| u32::from(row >= 100)));
        let texts = take(&distinct, &picks, None).unwrap();
        let item = Arc::new(Field::new_list_field(DataType::Utf8View, true));
        let lists = ListArray::new(item, OffsetBuffer::from_lengths([2; 500]), texts.clone(), None);
        for column in [texts, Arc::new(lists) as ArrayRef] {
            let batch = RecordBatch::try_from_iter([("c", column)]).unwrap();
            assert!((116_000..120_000).contains(&spelled_out_bytes(&batch)));
            let slices = split_by_bytes(batch.clone(), 10_000);
            assert!(slices.len() < 40 && slices.iter().all(|s| spelled_out_bytes(s) <= 10_000));
            assert_eq!(concat_batches(&batch.schema(), &slices).unwrap(), batch);
            assert_eq!(split_by_bytes(batch.clone(), 0).len(), batch.num_rows());
        }
    }
}
