//! Choosing the decoders of a column and its nested fields.

use arrow::datatypes::{
    BinaryViewType, DataType, Date32Type, Decimal128Type, FieldRef, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, StringViewType, TimeUnit, TimestampMicrosecondType,
};
use parquet::basic::Type as Stored;
use parquet::schema::types::ColumnDescriptor;

use super::column::{Gather, Gatherer, Unrepeated};
use super::lists::ListDecoder;
use super::numbers::{Numbers, big_endian};
use super::repeated::Repeated;
use super::structs::StructDecoder;
use super::text::Text;
use super::{ColumnDecoder, Opened, Pages};
use crate::read::row_group::{RowGroupReader, has_long_runs};

/// The decoder of the `leaves` of one top-level column. `None` if the `parquet` crate must decode
/// them.
pub(in crate::read) fn open(reader: &RowGroupReader, leaves: &[usize]) -> Option<Opened> {
    let root = reader.file.root_of(*leaves.first()?);
    let opener = Opener { reader, leaves, parents: 0, level: 0, element_level: None };
    opener.open(&reader.file.schema().fields()[root])
}

/// A place in the schema.
#[derive(Clone, Copy)]
struct Opener<'a> {
    reader: &'a RowGroupReader,
    /// The wanted leaves below it.
    leaves: &'a [usize],
    /// How many of Parquet's groups lie around it.
    parents: usize,
    /// The definition level at which none of those is null.
    level: usize,
    /// Within a list or a map, the lowest definition level of an element.
    element_level: Option<usize>,
}

impl Opener<'_> {
    fn open(self, field: &FieldRef) -> Option<Opened> {
        let level = self.level + usize::from(field.is_nullable());
        match field.data_type() {
            DataType::Struct(fields) => {
                let columns = self.reader.file.metadata().file_metadata().schema_descr().columns();
                let parents = self.parents + 1;
                let name = |leaf: &usize| columns[*leaf].path().parts().get(parents);
                let children = self.leaves.chunk_by(|a, b| name(a) == name(b)).map(|leaves| {
                    let mut named = fields.iter().filter(|it| Some(it.name()) == name(&leaves[0]));
                    let child = named.next().filter(|_| named.next().is_none())?;
                    Self { leaves, parents, level, ..self }.open(child)
                });
                Some(StructDecoder::of(field, level, children.collect::<Option<_>>()?))
            }
            // A list has a repeated group around its element. A map's entry is that group.
            DataType::List(element) => self.open_list(field, level, element, 2),
            DataType::Map(entry, _) => self.open_list(field, level, entry, 1),
            data_type => {
                let [leaf] = *self.leaves else { return None };
                Some((field.clone(), Self { level, ..self }.open_leaf(leaf, data_type)?))
            }
        }
    }

    /// `field` is not null at `level`, and its `element` lies below so many more `groups`.
    fn open_list(
        self,
        field: &FieldRef,
        level: usize,
        element: &FieldRef,
        groups: usize,
    ) -> Option<Opened> {
        // Every page of a list is read here, where the `parquet` crate can skip some.
        if self.element_level.is_some() || self.reader.selection.as_ref().is_some_and(has_long_runs)
        {
            return None;
        }
        let (parents, element_level) = (self.parents + groups, Some(level + 1));
        let elements = Self { parents, level: level + 1, element_level, ..self }.open(element)?;
        ListDecoder::of(field, level, elements)
    }

    fn open_leaf(self, leaf: usize, to: &DataType) -> Option<Box<dyn ColumnDecoder>> {
        let RowGroupReader { file, row_group, .. } = self.reader;
        let group = file.metadata().row_group(*row_group);
        let (column, pages) =
            (group.column(leaf).column_descr(), Pages::open(file, *row_group, leaf)?);
        let values = gatherer(column, to, pages.max_level())?;
        let Some(element_level) = self.element_level else {
            return (column.max_rep_level() == 0)
                .then(|| Box::new(Unrepeated::new(pages, values)) as _);
        };
        // Legacy lists have fewer groups, and some writers declare a map's keys optional.
        let is_standard = column.path().parts().len() == self.parents + 1
            && usize::from(pages.max_level()) == self.level;
        let rows = group.num_rows() as u32;
        is_standard.then(|| Box::new(Repeated::new(pages, values, element_level as u8, rows)) as _)
    }
}

/// What turns the values of `column` into arrays of the type `to`.
fn gatherer(column: &ColumnDescriptor, to: &DataType, max_level: u8) -> Option<Box<dyn Gather>> {
    macro_rules! numbers {
        ($type:ty, $convert:expr) => {
            Gatherer::boxed(Numbers::<$type, _, _>::new(to, $convert), max_level)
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
            Gatherer::boxed(Text::<StringViewType>::new(), max_level)
        }
        (Stored::BYTE_ARRAY, DataType::BinaryView) => {
            Gatherer::boxed(Text::<BinaryViewType>::new(), max_level)
        }
        _ => return None,
    })
}
