//! A decoder for the commonest columns: numbers and text outside lists and maps, in the plain and
//! dictionary encodings. The `parquet` crate decodes all other columns.
//!
//! It is faster than that crate because it produces only the wanted rows, in their final type,
//! reuses its buffers, and lets text arrays refer only to the part of a page that they use.

mod column;
mod nulls;
mod numbers;
mod pages;
mod runs;
mod structs;
mod text;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    BinaryViewType, DataType, Date32Type, Decimal128Type, FieldRef, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, StringViewType, TimeUnit, TimestampMicrosecondType,
};
use parquet::basic::Type as Stored;
use prodelta_core::{Error, Result};

use self::column::{ColumnDecoder, Values};
pub(crate) use self::nulls::PageNulls;
use self::numbers::{Numbers, big_endian};
pub(crate) use self::pages::{DataPage, Encoded, Pages};
use self::structs::FlatStruct;
use self::text::Text;
pub(crate) use self::text::value_at;
use super::ParquetFile;

/// One column or struct field of a row group.
pub(super) trait FlatColumn: Send {
    /// The values of `rows`, which ascend within a call and from one call to the next.
    fn read(&mut self, rows: &[u32]) -> Result<Decoded>;
}

pub(super) struct Decoded {
    pub(super) values: ArrayRef,
    /// The nulls of each nullable field on the way to the values, from the top-level column on.
    nulls: Vec<Option<NullBuffer>>,
}

/// A decoder for the `leaves` of one top-level column, and the field that it gives. `None` if the
/// `parquet` crate must decode them.
pub(super) fn open(
    file: &ParquetFile,
    row_group: usize,
    leaves: &[usize],
) -> Option<(FieldRef, Box<dyn FlatColumn>)> {
    let root = file.root_of(*leaves.first()?);
    Opener { file, row_group, leaves }.open(&file.schema().fields()[root], 0, 0)
}

#[derive(Clone, Copy)]
struct Opener<'a> {
    file: &'a ParquetFile,
    row_group: usize,
    leaves: &'a [usize],
}

impl Opener<'_> {
    /// `field` lies below `parents` structs, of which `nullable` can be null.
    fn open(
        self,
        field: &FieldRef,
        parents: usize,
        nullable: usize,
    ) -> Option<(FieldRef, Box<dyn FlatColumn>)> {
        let DataType::Struct(fields) = field.data_type() else {
            let [leaf] = *self.leaves else { return None };
            return Some((field.clone(), self.open_leaf(leaf, field.data_type())?));
        };
        let columns = self.file.metadata().file_metadata().schema_descr().columns();
        let name = |leaf: &usize| columns[*leaf].path().parts().get(parents + 1);
        let depth = nullable + usize::from(field.is_nullable());
        let children = self.leaves.chunk_by(|a, b| name(a) == name(b)).map(|leaves| {
            let mut named = fields.iter().filter(|it| Some(it.name()) == name(&leaves[0]));
            let child = named.next().filter(|_| named.next().is_none())?;
            Self { leaves, ..self }.open(child, parents + 1, depth)
        });
        Some(FlatStruct::of(field, depth, children.collect::<Option<_>>()?))
    }

    fn open_leaf(self, leaf: usize, to: &DataType) -> Option<Box<dyn FlatColumn>> {
        fn decoder(pages: Pages, values: impl Values + 'static) -> Box<dyn FlatColumn> {
            Box::new(ColumnDecoder::new(pages, values))
        }
        let pages = Pages::open(self.file, self.row_group, leaf)?;
        macro_rules! numbers {
            ($type:ty, $convert:expr) => {
                decoder(pages, Numbers::<$type, _, _>::new(to, $convert))
            };
        }
        // Each width costs code, so only those of the usual precisions are here.
        macro_rules! decimals {
            ($width:expr; $($known:literal)*) => {
                match $width {
                    $($known => numbers!(Decimal128Type, big_endian::<$known>),)*
                    _ => return None,
                }
            };
        }
        let column = self.file.metadata().row_group(self.row_group).column(leaf).column_descr();
        Some(match (column.physical_type(), to) {
            (Stored::INT32, DataType::Int8) => numbers!(Int8Type, |b| i32::from_le_bytes(b) as i8),
            (Stored::INT32, DataType::Int16) => {
                numbers!(Int16Type, |b| i32::from_le_bytes(b) as i16)
            }
            (Stored::INT32, DataType::Int32) => numbers!(Int32Type, i32::from_le_bytes),
            (Stored::INT32, DataType::Date32) => numbers!(Date32Type, i32::from_le_bytes),
            (Stored::INT32, DataType::Decimal128(..)) => {
                numbers!(Decimal128Type, |b| i32::from_le_bytes(b).into())
            }
            (Stored::INT64, DataType::Int64) => numbers!(Int64Type, i64::from_le_bytes),
            (Stored::INT64, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
                numbers!(TimestampMicrosecondType, i64::from_le_bytes)
            }
            (Stored::INT64, DataType::Decimal128(..)) => {
                numbers!(Decimal128Type, |b| i64::from_le_bytes(b).into())
            }
            (Stored::FIXED_LEN_BYTE_ARRAY, DataType::Decimal128(..)) => {
                decimals!(column.type_length(); 4 5 6 7 8 9 11 13 16)
            }
            (Stored::FLOAT, DataType::Float32) => numbers!(Float32Type, f32::from_le_bytes),
            (Stored::DOUBLE, DataType::Float64) => numbers!(Float64Type, f64::from_le_bytes),
            (Stored::BYTE_ARRAY, DataType::Utf8View) => {
                decoder(pages, Text::<StringViewType>::new())
            }
            (Stored::BYTE_ARRAY, DataType::BinaryView) => {
                decoder(pages, Text::<BinaryViewType>::new())
            }
            _ => return None,
        })
    }
}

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
