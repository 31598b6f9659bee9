//! The memory that a batch keeps alive, and releasing what it does not need.
//!
//! A slice keeps its whole parent alive, and so does a string taken from a view array.

use std::ptr::NonNull;
use std::slice;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, RecordBatch, StringViewArray,
    UInt64Array, make_array,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType};
use hashbrown::HashSet;
use prodelta_core::Result;
use prodelta_core::arrays::assemble;

/// Unused bytes up to this amount are not worth a copy.
const SLACK_BYTES_PER_COLUMN: usize = 1024;

/// The size of all allocations that `batch` keeps alive, each counted once.
pub fn retained_bytes(batch: &RecordBatch) -> usize {
    Allocations::of_arrays(batch.columns()).retained_bytes
}

/// The same rows, copied out of oversized buffers so that those can be freed.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    // Test the columns together: they may share one allocation, of which each uses only a little.
    if !is_sparse(batch.columns()) {
        return Ok(batch.clone());
    }
    let columns = batch.columns().iter().map(compact_array).collect::<Result<_>>()?;
    assemble(batch.schema_ref(), columns, batch.num_rows())
}

pub(crate) fn compact_array(array: &ArrayRef) -> Result<ArrayRef> {
    if !is_sparse(slice::from_ref(array)) {
        return Ok(array.clone());
    }
    let array = make_array(compact_views(array.to_data())?);
    if !is_sparse(slice::from_ref(&array)) {
        return Ok(array);
    }
    // `take` copies everything except the data buffers of views, so compact those again after it.
    let copy = take(&array, &UInt64Array::from_iter_values(0..array.len() as u64), None)?;
    Ok(make_array(compact_views(copy.to_data())?))
}

fn compact_views(data: ArrayData) -> Result<ArrayData> {
    let is_sparse = |buffers, used| wasteful(Allocations::of_buffers(buffers).cost(), used);
    Ok(match data.data_type() {
        DataType::Utf8View => {
            let views = StringViewArray::from(data.clone());
            let sparse = is_sparse(&data.buffers()[1..], views.total_buffer_bytes_used());
            if sparse { views.gc().into() } else { data }
        }
        DataType::BinaryView => {
            let views = BinaryViewArray::from(data.clone());
            let sparse = is_sparse(&data.buffers()[1..], views.total_buffer_bytes_used());
            if sparse { views.gc().into() } else { data }
        }
        _ if data.child_data().is_empty() => data,
        _ => {
            let children = data.child_data().iter().cloned().map(compact_views);
            let children = children.collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
    })
}

fn is_sparse(arrays: &[ArrayRef]) -> bool {
    let needed: usize = arrays.iter().map(|array| needed_bytes(array)).sum();
    wasteful(Allocations::of_arrays(arrays).cost(), needed + SLACK_BYTES_PER_COLUMN * arrays.len())
}

fn wasteful(cost_bytes: usize, needed_bytes: usize) -> bool {
    cost_bytes > needed_bytes + needed_bytes / 2
}

/// About what `array` would retain once compacted.
fn needed_bytes(array: &dyn Array) -> usize {
    let validity = array.nulls().map_or(0, |nulls| nulls.len().div_ceil(8));
    let views = |buffers: &[Buffer], used: usize| {
        // Views may share bytes, as those decoded from a dictionary do.
        let bytes = used.min(Allocations::of_buffers(buffers).retained_bytes);
        validity + array.len() * size_of::<u128>() + bytes
    };
    let sequences = |offsets: &OffsetBuffer<i32>, items: &dyn Array| {
        let (first, last) = (offsets[0].as_usize(), offsets[array.len()].as_usize());
        validity
            + offsets.len() * size_of::<i32>()
            + needed_bytes(&items.slice(first, last - first))
    };
    match array.data_type() {
        DataType::Utf8View => {
            let array = array.as_string_view();
            views(array.data_buffers(), array.total_buffer_bytes_used())
        }
        DataType::BinaryView => {
            let array = array.as_binary_view();
            views(array.data_buffers(), array.total_buffer_bytes_used())
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            sequences(lists.offsets(), lists.values())
        }
        DataType::Map(..) => sequences(array.as_map().offsets(), array.as_map().entries()),
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter();
            validity + fields.map(|field| needed_bytes(field)).sum::<usize>()
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
    }
}

#[derive(Default)]
struct Allocations {
    seen: HashSet<NonNull<u8>>,
    retained_bytes: usize,
    /// Counts a buffer each time that it is listed. Concatenated view arrays list a shared buffer
    /// many times, and a spill writes it that often.
    listed_bytes: usize,
}

impl Allocations {
    fn of_arrays(arrays: &[ArrayRef]) -> Self {
        let mut allocations = Self::default();
        arrays.iter().for_each(|array| allocations.add_array(&array.to_data()));
        allocations
    }

    fn of_buffers(buffers: &[Buffer]) -> Self {
        let mut allocations = Self::default();
        buffers.iter().for_each(|buffer| allocations.add_buffer(buffer));
        allocations
    }

    fn add_array(&mut self, data: &ArrayData) {
        let validity = data.nulls().map(|nulls| nulls.buffer());
        data.buffers().iter().chain(validity).for_each(|buffer| self.add_buffer(buffer));
        data.child_data().iter().for_each(|child| self.add_array(child));
    }

    fn add_buffer(&mut self, buffer: &Buffer) {
        self.listed_bytes += buffer.len();
        if self.seen.insert(buffer.data_ptr()) {
            self.retained_bytes += buffer.capacity().max(buffer.len());
        }
    }

    /// The size in memory or when spilled, whichever is larger.
    fn cost(&self) -> usize {
        self.retained_bytes.max(self.listed_bytes)
    }
}
