//! Rows as an Arrow IPC stream.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, ListArray, MapArray, RecordBatch,
    RecordBatchOptions, StructArray,
};
use arrow::buffer::Buffer;
use arrow::datatypes::{ByteViewType, DataType, Schema};
use arrow::ipc::writer::StreamEncoder;
use prodelta::Result;

/// The start of a message that never comes. Readers take a stream that merely stops for whole.
pub(super) const BROKEN_OFF: &[u8] = b"\xff\xff\xff\xff\x08\0\0\0";

/// Writes the batches' own buffers, without copying them.
pub(super) struct IpcWriter(StreamEncoder);

impl IpcWriter {
    pub(super) fn new(schema: &Schema) -> Result<Self> {
        Ok(Self(StreamEncoder::try_new(schema)?))
    }

    pub(super) fn write(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<()> {
        write_buffers(&self.0.encode(batch)?, out)
    }

    pub(super) fn finish(self, out: &mut impl Write) -> Result<()> {
        write_buffers(&self.0.finish()?, out)
    }
}

fn write_buffers(buffers: &[Buffer], out: &mut impl Write) -> Result<()> {
    Ok(buffers.iter().try_for_each(|buffer| out.write_all(buffer))?)
}

/// Sheds unused bytes. Views point into whole Parquet pages, and IPC writes every page named.
pub(super) fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(compact_array).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
}

fn compact_array(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => compact_views(array.as_string_view()),
        DataType::BinaryView => compact_views(array.as_binary_view()),
        DataType::Struct(_) => Arc::new(compact_struct(array.as_struct())?),
        DataType::List(_) => {
            let (field, offsets, values, nulls) = array.as_list().clone().into_parts();
            Arc::new(ListArray::try_new(field, offsets, compact_array(&values)?, nulls)?)
        }
        DataType::Map(..) => {
            let (field, offsets, entries, nulls, sorted) = array.as_map().clone().into_parts();
            Arc::new(MapArray::try_new(field, offsets, compact_struct(&entries)?, nulls, sorted)?)
        }
        _ => array.clone(),
    })
}

fn compact_struct(array: &StructArray) -> Result<StructArray> {
    let (fields, columns, nulls) = array.clone().into_parts();
    let columns = columns.iter().map(compact_array).collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields, columns, nulls, array.len())?)
}

fn compact_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> ArrayRef {
    // Waste is not worth a pass over the views unless it can be several times their size.
    let held: usize = array.data_buffers().iter().map(Buffer::len).sum();
    let is_sparse =
        held > 4 * array.views().inner().len() && held > 2 * array.total_buffer_bytes_used();
    Arc::new(if is_sparse { array.gc() } else { array.clone() })
}

#[cfg(test)]
mod tests {
    use arrow::array::StringViewArray;

    use super::*;

    #[test]
    fn only_a_sparse_column_is_copied() {
        let texts = StringViewArray::from_iter_values((0..100).map(|n| format!("{n:040}")));
        let buffer = |array: ArrayRef| array.as_string_view().data_buffers()[0].clone();
        assert!(buffer(compact_views(&texts.slice(0, 90))).ptr_eq(&texts.data_buffers()[0]));
        assert_eq!(buffer(compact_views(&texts.slice(7, 1))).as_slice(), texts.value(7).as_bytes());
    }
}
