//! A decoder for the commonest columns: numbers and text in at most one list or map, in the plain
//! and dictionary encodings. The `parquet` crate decodes all other columns.
//!
//! It is faster than that crate because it produces only the wanted rows, in their final type,
//! reuses its buffers, and lets text arrays refer only to the part of a page that they use.

mod column;
mod lists;
mod nulls;
mod numbers;
mod open;
mod pages;
mod repeated;
mod runs;
mod structs;
#[cfg(test)]
mod tests;
mod text;

use arrow::array::ArrayRef;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::FieldRef;
use prodelta_core::{Error, Result};

pub(crate) use self::nulls::PageNulls;
pub(super) use self::open::open;
pub(crate) use self::pages::{DataPage, Encoded, Pages};
pub(crate) use self::text::value_at;

/// One column or nested field of a row group.
pub(super) trait ColumnDecoder: Send {
    /// The values of `rows`, which ascend within a call and from one call to the next.
    fn read(&mut self, rows: &[u32]) -> Result<Decoded>;
}

pub(super) struct Decoded {
    pub(super) values: ArrayRef,
    /// The nulls on the way to the values, for each definition level from 1 on. Those of a list and
    /// around it have a bit for each row, and those within it a bit for each element.
    nulls: Vec<Option<NullBuffer>>,
    /// Within a list or a map, where each row starts among the values.
    offsets: Option<OffsetBuffer<i32>>,
}

/// A decoder, after the field that it gives.
pub(super) type Opened = (FieldRef, Box<dyn ColumnDecoder>);

pub(crate) fn cut_short() -> Error {
    Error::corrupt("a page has fewer values than it should")
}

pub(crate) fn no_dictionary() -> Error {
    Error::corrupt("a page has keys, but its column has no dictionary")
}

pub(crate) fn outside_dictionary() -> Error {
    Error::corrupt("a key lies outside its dictionary")
}

pub(crate) fn not_utf8() -> Error {
    Error::corrupt("a string is not UTF-8")
}

fn misplaced() -> Error {
    Error::corrupt("its pages and its footer disagree on its rows")
}

fn unlisted() -> Error {
    Error::corrupt("a page has an encoding that the footer does not list")
}

/// Whether the ascending `numbers` are consecutive.
fn is_run(numbers: &[u32]) -> bool {
    span(numbers) == numbers.len()
}

/// The length of the range from the first of the ascending `numbers` to the last, inclusive.
fn span(numbers: &[u32]) -> usize {
    numbers.last().map_or(0, |last| (last - numbers[0]) as usize + 1)
}
