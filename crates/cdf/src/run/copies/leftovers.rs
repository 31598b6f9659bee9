//! Joining the rows that did not cancel into batches.
//!
//! A window often leaves only a few rows, and each batch has a fixed cost in every later stage.

use std::mem::take;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use prodelta_core::Result;
use prodelta_core::arrays::spelled_out_bytes;

use crate::run::labelled::{Change, Read};

/// A batch of this size is worth passing on.
const MIN_BYTES: usize = 128 << 10;

/// The rows of one side that wait for more.
pub(super) struct Leftovers {
    change: Change,
    waiting: Vec<RecordBatch>,
    bytes: usize,
}

impl Leftovers {
    pub(super) fn new(change: Change) -> Self {
        Self { change, waiting: Vec::new(), bytes: 0 }
    }

    /// Takes `rows`, and returns a batch if one is large enough now.
    pub(super) fn push(&mut self, rows: RecordBatch) -> Result<Option<Read>> {
        let bytes = spelled_out_bytes(&rows);
        if bytes >= MIN_BYTES {
            return Ok(Some(Read::Data(rows, self.change)));
        }
        self.waiting.push(rows);
        self.bytes += bytes;
        if self.bytes >= MIN_BYTES { self.flush() } else { Ok(None) }
    }

    /// The rows that wait, if any.
    pub(super) fn flush(&mut self) -> Result<Option<Read>> {
        self.bytes = 0;
        let waiting = take(&mut self.waiting);
        let Some(first) = waiting.first() else { return Ok(None) };
        Ok(Some(Read::Data(concat_batches(first.schema_ref(), &waiting)?, self.change)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;

    #[test]
    fn small_batches_are_joined_and_no_row_is_lost() {
        let enough = MIN_BYTES / size_of::<i64>();
        let (mut leftovers, mut given) = (Leftovers::new(Change::Delete), Vec::new());
        for rows in [3, enough, enough - 4, 1, 2, 5] {
            let column = Arc::new(Int64Array::from_value(0, rows)) as ArrayRef;
            let batch = RecordBatch::try_from_iter([("id", column)]).unwrap();
            given.extend(leftovers.push(batch).unwrap());
        }
        given.extend([(); 2].into_iter().flat_map(|()| leftovers.flush().unwrap()));
        let sizes = given.into_iter().map(|read| read.label().unwrap().rows.num_rows());
        assert_eq!(Vec::from_iter(sizes), [enough, enough, 7]);
    }
}
