//! Values that are parsed one at a time, from JSON, CSV or variants, on their way into a column.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BinaryViewArray, BooleanArray, ListArray, MapArray,
    PrimitiveArray, StringViewArray, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Fields, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use prodelta_core::{Error, Result};

use crate::eval::{Args, check_elements};

#[derive(Clone, Default)]
pub(crate) enum Cell {
    #[default]
    Null,
    Boolean(bool),
    /// An integer, an unscaled decimal, days or microseconds.
    Whole(i128),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
    /// An array's elements, a struct's fields, a map's entries as structs, or a variant's metadata
    /// and value.
    Parts(Vec<Self>),
}

impl Args {
    /// Builds the result from what `parse` makes of each string in the first argument.
    pub(crate) fn map_cells(&self, parse: impl Fn(&str) -> Result<Cell>) -> Result<ArrayRef> {
        let texts = self.text(0)?;
        Self::check_text_size(
            (0..self.len()).filter_map(|row| texts.get(row)).map(str::len).sum(),
        )?;
        let cells = (0..self.len()).map(|row| texts.get(row).map_or(Ok(Cell::Null), &parse));
        column(cells.collect::<Result<_>>()?, self.data_type())
    }
}

/// The column of `cells`, each of which must suit the type `to`.
pub(crate) fn column(cells: Vec<Cell>, to: &ArrowType) -> Result<ArrayRef> {
    let size = |cell: &Cell| match cell {
        Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    Args::check_text_size(cells.iter().map(size).sum())?;
    let whole = |cell: &Cell| if let Cell::Whole(n) = cell { Some(*n) } else { None };
    let real = |cell: &Cell| if let Cell::Real(x) = cell { Some(*x) } else { None };
    let all = cells.iter();
    Ok(match to {
        ArrowType::Boolean => Arc::new(BooleanArray::from_iter(
            all.map(|cell| if let Cell::Boolean(flag) = cell { Some(*flag) } else { None }),
        )),
        ArrowType::Int8 => numbers::<Int8Type>(to, all.map(|cell| Some(whole(cell)? as i8))),
        ArrowType::Int16 => numbers::<Int16Type>(to, all.map(|cell| Some(whole(cell)? as i16))),
        ArrowType::Int32 => numbers::<Int32Type>(to, all.map(|cell| Some(whole(cell)? as i32))),
        ArrowType::Date32 => numbers::<Date32Type>(to, all.map(|cell| Some(whole(cell)? as i32))),
        ArrowType::Int64 => numbers::<Int64Type>(to, all.map(|cell| Some(whole(cell)? as i64))),
        ArrowType::Timestamp(..) => {
            numbers::<TimestampMicrosecondType>(to, all.map(|cell| Some(whole(cell)? as i64)))
        }
        ArrowType::Decimal128(..) => numbers::<Decimal128Type>(to, all.map(whole)),
        ArrowType::Float32 => numbers::<Float32Type>(to, all.map(|cell| Some(real(cell)? as f32))),
        ArrowType::Float64 => numbers::<Float64Type>(to, all.map(real)),
        ArrowType::Utf8View => Arc::new(StringViewArray::from_iter(
            all.map(|cell| if let Cell::Text(text) = cell { Some(text) } else { None }),
        )),
        ArrowType::BinaryView => Arc::new(BinaryViewArray::from_iter(all.map(Cell::bytes))),
        // The parts of a variant, which take no nulls.
        ArrowType::Binary => Arc::new(BinaryArray::from_iter_values(
            all.map(|cell| cell.bytes().unwrap_or_default()),
        )),
        ArrowType::Struct(fields) => Arc::new(structs(cells, fields)?),
        ArrowType::List(field) => {
            let (offsets, nulls, elements) = flatten(cells)?;
            Arc::new(ListArray::try_new(
                field.clone(),
                offsets,
                column(elements, field.data_type())?,
                nulls,
            )?)
        }
        ArrowType::Map(field, _) if let ArrowType::Struct(pair) = field.data_type() => {
            let (offsets, nulls, entries) = flatten(cells)?;
            Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                structs(entries, pair)?,
                nulls,
                false,
            )?)
        }
        ArrowType::Null => new_null_array(to, cells.len()),
        _ => return Err(Error::internal(format!("cannot build a column of {to}"))),
    })
}

impl Cell {
    fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    fn into_parts(self) -> Vec<Self> {
        if let Self::Parts(parts) = self { parts } else { Vec::new() }
    }
}

fn numbers<T: ArrowPrimitiveType>(
    to: &ArrowType,
    values: impl Iterator<Item = Option<T::Native>>,
) -> ArrayRef {
    Arc::new(values.collect::<PrimitiveArray<T>>().with_data_type(to.clone()))
}

fn nulls(cells: &[Cell]) -> Option<NullBuffer> {
    Some(NullBuffer::from_iter(cells.iter().map(|cell| !matches!(cell, Cell::Null))))
        .filter(|nulls| nulls.null_count() > 0)
}

fn flatten(cells: Vec<Cell>) -> Result<(OffsetBuffer<i32>, Option<NullBuffer>, Vec<Cell>)> {
    let (nulls, rows) = (nulls(&cells), Vec::from_iter(cells.into_iter().map(Cell::into_parts)));
    check_elements(rows.iter().map(Vec::len).sum())?;
    Ok((
        OffsetBuffer::from_lengths(rows.iter().map(Vec::len)),
        nulls,
        rows.into_iter().flatten().collect(),
    ))
}

fn structs(cells: Vec<Cell>, fields: &Fields) -> Result<StructArray> {
    let (nulls, len) = (nulls(&cells), cells.len());
    let mut rows = Vec::from_iter(cells.into_iter().map(|cell| cell.into_parts().into_iter()));
    let columns = fields.iter().map(|field| {
        column(
            rows.iter_mut().map(|row| row.next().unwrap_or_default()).collect(),
            field.data_type(),
        )
    });
    Ok(StructArray::try_new_with_length(
        fields.clone(),
        columns.collect::<Result<_>>()?,
        nulls,
        len,
    )?)
}
