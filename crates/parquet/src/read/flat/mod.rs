//! A decoder for the commonest columns: top-level numbers and text, in the plain and dictionary
//! encodings. The `parquet` crate reads their pages, and decodes all other columns.
//!
//! It is faster than that crate because it converts a dictionary only once, produces only the
//! wanted rows, and lets text arrays refer only to the part of a page that they use.

mod column;
mod numbers;
mod pages;
mod runs;
mod text;

use arrow::array::ArrayRef;
use arrow::datatypes::{
    BinaryViewType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type,
    Int64Type, StringViewType, TimeUnit, TimestampMicrosecondType,
};
use parquet::basic::{Encoding, Type as Stored};
use parquet::file::metadata::ColumnChunkMetaData;
use prodelta_core::{Error, Result};

use self::column::{ColumnDecoder, Values};
use self::numbers::Numbers;
use self::pages::Pages;
use self::text::Text;
use super::ParquetFile;

/// One column of a row group.
pub(super) trait FlatColumn: Send {
    /// The values of `rows`, which ascend within a call and from one call to the next.
    fn read(&mut self, rows: &[u32]) -> Result<ArrayRef>;
}

/// A decoder for column `leaf`, or `None` if the `parquet` crate must decode it.
pub(super) fn open(
    file: &ParquetFile,
    row_group: usize,
    leaf: usize,
) -> Result<Option<Box<dyn FlatColumn>>> {
    let chunk = file.metadata().row_group(row_group).column(leaf);
    if !is_simple(chunk) {
        return Ok(None);
    }
    let to = file.schema().field(file.root_of(leaf)).data_type();
    let place = ColumnChunkRef { file, row_group, leaf };
    match (chunk.column_type(), to) {
        (Stored::INT32, DataType::Int32) => {
            place.decoder(Numbers::<Int32Type, _, 4>::new(to, i32::from_le_bytes))
        }
        (Stored::INT32, DataType::Date32) => {
            place.decoder(Numbers::<Date32Type, _, 4>::new(to, i32::from_le_bytes))
        }
        (Stored::INT32, DataType::Decimal128(..)) => place
            .decoder(Numbers::<Decimal128Type, _, 4>::new(to, |b| i32::from_le_bytes(b).into())),
        (Stored::INT64, DataType::Int64) => {
            place.decoder(Numbers::<Int64Type, _, 8>::new(to, i64::from_le_bytes))
        }
        (Stored::INT64, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            place.decoder(Numbers::<TimestampMicrosecondType, _, 8>::new(to, i64::from_le_bytes))
        }
        (Stored::INT64, DataType::Decimal128(..)) => place
            .decoder(Numbers::<Decimal128Type, _, 8>::new(to, |b| i64::from_le_bytes(b).into())),
        (Stored::FLOAT, DataType::Float32) => {
            place.decoder(Numbers::<Float32Type, _, 4>::new(to, f32::from_le_bytes))
        }
        (Stored::DOUBLE, DataType::Float64) => {
            place.decoder(Numbers::<Float64Type, _, 8>::new(to, f64::from_le_bytes))
        }
        (Stored::BYTE_ARRAY, DataType::Utf8View) => place.decoder(Text::<StringViewType>::new()),
        (Stored::BYTE_ARRAY, DataType::BinaryView) => place.decoder(Text::<BinaryViewType>::new()),
        _ => Ok(None),
    }
}

/// Whether `chunk` is unrepeated and uses only encodings that are decoded here. A chunk known to
/// have nulls is left to the `parquet` crate, which is faster at placing values between nulls.
fn is_simple(chunk: &ColumnChunkMetaData) -> bool {
    let has = |encoding| chunk.encodings_mask().is_set(encoding);
    #[expect(deprecated, reason = "writers list it for the levels that a column does not have")]
    let known = chunk.encodings().all(|encoding| match encoding {
        Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => true,
        Encoding::RLE => true,
        Encoding::BIT_PACKED => chunk.column_descr().max_def_level() == 0 || has(Encoding::RLE),
        _ => false,
    });
    let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
    known && chunk.column_descr().max_rep_level() == 0 && nulls.unwrap_or(0) == 0
}

struct ColumnChunkRef<'a> {
    file: &'a ParquetFile,
    row_group: usize,
    leaf: usize,
}

impl ColumnChunkRef<'_> {
    fn decoder(&self, values: impl Values + 'static) -> Result<Option<Box<dyn FlatColumn>>> {
        let metadata = self.file.metadata();
        let group = metadata.row_group(self.row_group);
        let (chunk, rows) = (group.column(self.leaf), group.num_rows() as usize);
        let index = metadata.page_index_for_row_group(self.row_group);
        let places = index.page_locations(self.leaf).map(|pages| pages.to_vec());
        let pages = Pages::new(&self.file.source, chunk, rows, places)?;
        Ok(Some(Box::new(ColumnDecoder::new(pages, values))))
    }
}

fn cut_short() -> Error {
    Error::corrupt("a page has fewer values than it should")
}

fn unlisted(encoding: Encoding) -> Error {
    Error::corrupt(format!("a page uses {encoding}, which the footer does not list"))
}

/// Whether the ascending `numbers` are consecutive.
fn is_run(numbers: &[u32]) -> bool {
    span(numbers) == numbers.len()
}

/// The length of the range from the first of the ascending `numbers` to the last, inclusive.
fn span(numbers: &[u32]) -> usize {
    numbers.last().map_or(0, |last| (last - numbers[0]) as usize + 1)
}
