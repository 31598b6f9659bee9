//! Delta types as Arrow types, and back.
//!
//! Each Delta type has one *canonical* Arrow type, which every crate reads, computes and returns.
//! As in Spark, everything in it is nullable except map keys: files do not always keep the
//! schema's promise.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType as ArrowType, Field as ArrowField, Fields, IntervalUnit,
    Schema as ArrowSchema, TimeUnit,
};

use super::views::with_leaves;
use super::{DataType, Field, Schema};
use crate::{Error, Result};

const VARIANT_EXTENSION: &str = "arrow.parquet.variant";
const EXTENSION_NAME: &str = "ARROW:extension:name";
/// Spark's mark on the `metadata` field. Unlike an extension name, it is part of the data type.
const VARIANT_MARK: &str = "variant";

/// The canonical type of `timestamp`.
pub fn utc_timestamp() -> ArrowType {
    ArrowType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// The canonical type of `variant`.
pub fn variant_type() -> ArrowType {
    let mark = HashMap::from([(VARIANT_MARK.to_owned(), "true".to_owned())]);
    ArrowType::Struct(Fields::from(vec![
        ArrowField::new("metadata", ArrowType::Binary, false).with_metadata(mark),
        ArrowField::new("value", ArrowType::Binary, false),
    ]))
}

/// Whether `data_type` is a variant rather than a plain struct.
pub fn is_variant(data_type: &ArrowType) -> bool {
    let marked = |field: &ArrowField| field.metadata().contains_key(VARIANT_MARK);
    matches!(data_type, ArrowType::Struct(fields)
        if fields.find("metadata").is_some_and(|(_, field)| marked(field)))
}

/// The canonical type of `array<element>`.
pub fn list_of(element: ArrowType) -> ArrowType {
    ArrowType::List(Arc::new(ArrowField::new("element", element, true)))
}

/// The canonical type of `map<key,value>`.
pub fn map_of(key: ArrowType, value: ArrowType) -> ArrowType {
    let pair = vec![ArrowField::new("key", key, false), ArrowField::new("value", value, true)];
    ArrowType::Map(Arc::new(ArrowField::new_struct("key_value", pair, false)), false)
}

impl DataType {
    /// The Arrow type in which values of this type are returned.
    pub fn to_arrow(&self) -> ArrowType {
        match self {
            Self::Boolean => ArrowType::Boolean,
            Self::Byte => ArrowType::Int8,
            Self::Short => ArrowType::Int16,
            Self::Integer => ArrowType::Int32,
            Self::Long => ArrowType::Int64,
            Self::Float => ArrowType::Float32,
            Self::Double => ArrowType::Float64,
            Self::Decimal { precision, scale } => {
                ArrowType::Decimal128(*precision, scale.cast_signed())
            }
            Self::String => ArrowType::Utf8View,
            Self::Binary | Self::Geometry { .. } | Self::Geography { .. } | Self::Unknown(_) => {
                ArrowType::BinaryView
            }
            Self::YearMonthInterval => ArrowType::Interval(IntervalUnit::YearMonth),
            Self::DayTimeInterval => ArrowType::Duration(TimeUnit::Microsecond),
            Self::Date => ArrowType::Date32,
            Self::Timestamp => utc_timestamp(),
            Self::TimestampNtz => ArrowType::Timestamp(TimeUnit::Microsecond, None),
            Self::Void => ArrowType::Null,
            Self::Variant => variant_type(),
            Self::Struct(inner) => ArrowType::Struct(inner.to_arrow().fields),
            Self::Array { element, .. } => list_of(element.to_arrow()),
            Self::Map { key, value, .. } => map_of(key.to_arrow(), value.to_arrow()),
        }
    }

    /// The narrowest Delta type that holds every value of an Arrow type, time units aside.
    pub fn from_arrow(data_type: &ArrowType) -> Result<Self> {
        use ArrowType as A;
        Ok(match data_type {
            A::Null => Self::Void,
            A::Boolean => Self::Boolean,
            A::Int8 => Self::Byte,
            A::Int16 | A::UInt8 => Self::Short,
            A::Int32 | A::UInt16 => Self::Integer,
            A::Int64 | A::UInt32 => Self::Long,
            A::UInt64 => Self::decimal(20, 0)?,
            A::Float16 | A::Float32 => Self::Float,
            A::Float64 => Self::Double,
            A::Decimal32(p, s) | A::Decimal64(p, s) | A::Decimal128(p, s) | A::Decimal256(p, s) => {
                Self::decimal((*p).into(), (*s).into())?
            }
            A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::String,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::Binary,
            A::Date32 | A::Date64 => Self::Date,
            A::Timestamp(_, Some(_)) => Self::Timestamp,
            A::Timestamp(_, None) => Self::TimestampNtz,
            A::Interval(IntervalUnit::YearMonth) => Self::YearMonthInterval,
            A::Duration(TimeUnit::Microsecond) => Self::DayTimeInterval,
            A::Dictionary(_, values) => Self::from_arrow(values)?,
            A::RunEndEncoded(_, values) => Self::from_arrow(values.data_type())?,
            A::Struct(_) if is_variant(data_type) => Self::Variant,
            A::Struct(fields) => Self::Struct(Schema::from_arrow_fields(fields)?),
            A::List(item)
            | A::LargeList(item)
            | A::ListView(item)
            | A::LargeListView(item)
            | A::FixedSizeList(item, _) => {
                Self::Array { element: Box::new(type_of(item)?), contains_null: true }
            }
            A::Map(entries, _) => match entries.data_type() {
                A::Struct(pair) if pair.len() == 2 => Self::Map {
                    key: Box::new(type_of(&pair[0])?),
                    value: Box::new(type_of(&pair[1])?),
                    value_contains_null: true,
                },
                _ => return Err(Error::invalid("a map's entries are not pairs")),
            },
            other => {
                return Err(Error::unsupported(format!("Delta has no type for Arrow's {other}"))
                    .with_hint("Cast the column to a number or to text."));
            }
        })
    }
}

fn type_of(field: &ArrowField) -> Result<DataType> {
    match field.metadata().get(EXTENSION_NAME) {
        Some(name) if name == VARIANT_EXTENSION => Ok(DataType::Variant),
        Some(name) if needs_extension(name, field.data_type()) => {
            Err(Error::unsupported(format!("Delta has no type for `{name}`")).with_hint(
                "Its stored values mean something else. Convert it to a date, a number or text.",
            ))
        }
        _ => DataType::from_arrow(field.data_type()),
    }
}

/// Whether the `storage` of the extension type `name` means nothing by itself, as the ordinal of a
/// pandas period does. Text, JSON, UUIDs, geometries and tensors stand for themselves.
fn needs_extension(name: &str, storage: &ArrowType) -> bool {
    match (name, storage) {
        (_, ArrowType::Dictionary(_, values)) => needs_extension(name, values),
        ("arrow.uuid", _) => false,
        ("pandas.interval", _) | (_, ArrowType::FixedSizeBinary(_)) => true,
        ("arrow.opaque", _) => !storage.is_string(),
        _ => storage.is_numeric(),
    }
}

impl Field {
    /// The Arrow field in which this column is returned.
    pub fn to_arrow(&self) -> ArrowField {
        ArrowField::new(&self.name, self.data_type.to_arrow(), true)
    }
}

impl Schema {
    /// The Arrow schema of a scan of every column.
    pub fn to_arrow(&self) -> ArrowSchema {
        ArrowSchema::new(self.fields.iter().map(Field::to_arrow).collect::<Fields>())
    }

    /// The Delta schema for data in `schema`.
    ///
    /// Every column is nullable: that one batch has no nulls says nothing about the next. Field
    /// metadata is left behind, as Parquet field IDs in a Delta schema make DuckDB read nulls.
    pub fn from_arrow(schema: &ArrowSchema) -> Result<Self> {
        Self::from_arrow_fields(schema.fields())
    }

    /// Like [`Self::from_arrow`], for rows that will be converted. A decimal that Delta lacks becomes
    /// the nearest that it has, into which each value must then fit.
    pub fn for_rows_of(schema: &ArrowSchema) -> Result<Self> {
        Self::from_arrow(&with_leaves(schema, |leaf| match *leaf {
            ArrowType::Decimal128(digits, scale) | ArrowType::Decimal256(digits, scale) => {
                const MIN_KEPT_SCALE: i16 = 18;
                let (max_digits, scale) = (i16::from(DECIMAL128_MAX_PRECISION), i16::from(scale));
                let whole = i16::from(digits) - scale;
                let scale = scale.clamp(0, (max_digits - whole).clamp(MIN_KEPT_SCALE, max_digits));
                ArrowType::Decimal128((whole + scale).min(max_digits) as u8, scale as i8)
            }
            _ => leaf.clone(),
        }))
    }

    fn from_arrow_fields(fields: &Fields) -> Result<Self> {
        let fields = fields.iter().map(|field| {
            let name = field.name();
            let in_column = |e: Error| e.prefixed(format!("column `{name}`")).with_column(name);
            Ok(Field::new(name, type_of(field).map_err(in_column)?))
        });
        Ok(Self::new(fields.collect::<Result<Vec<_>>>()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_types_map_back_to_themselves() {
        let schema = Schema::new([
            Field::new("v", DataType::Variant),
            Field::new("t", DataType::TimestampNtz),
            Field::new(
                "m",
                DataType::Map {
                    key: Box::new(DataType::String),
                    value: Box::new(DataType::Variant),
                    value_contains_null: true,
                },
            ),
        ]);
        assert_eq!(Schema::from_arrow(&schema.to_arrow()).unwrap(), schema);
    }

    #[test]
    fn unsigned_integers_get_room_for_every_value() {
        assert_eq!(DataType::from_arrow(&ArrowType::UInt32).unwrap(), DataType::Long);
        assert_eq!(DataType::from_arrow(&ArrowType::UInt64).unwrap().to_string(), "decimal(20,0)");
    }
}
