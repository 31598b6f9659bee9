//! The values of a column as plain text or as JSON.

mod time;

use std::fmt;

use arrow::array::{
    Array, AsArray, BinaryArray, BinaryViewArray, RecordBatch, StringArray, StringViewArray,
    StructArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::variant::Variant;
use parquet_variant_json::VariantToJson;

use self::time::{write_date, write_timestamp};
use crate::{Error, ErrorKind, Result};

/// Spells the values of one column, as the command line's CSV and JSON have them.
pub struct Cells<'a> {
    values: Values<'a>,
    nulls: Option<NullBuffer>,
}

enum Values<'a> {
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Decimal {
        unscaled: &'a [i128],
        scale: usize,
    },
    /// Floats, small integers and booleans.
    Literal(ArrayFormatter<'a>),
    Text(&'a StringArray),
    TextView(&'a StringViewArray),
    Binary(&'a BinaryViewArray),
    Date(&'a [i32]),
    Timestamp {
        micros: &'a [i64],
        zoned: bool,
    },
    Variant {
        metadata: &'a BinaryArray,
        value: &'a BinaryArray,
    },
    /// Each field with its name as a JSON key.
    Struct(Vec<(Vec<u8>, Cells<'a>)>),
    List {
        offsets: &'a [i32],
        items: Box<Cells<'a>>,
    },
    Map {
        offsets: &'a [i32],
        keys: Box<Cells<'a>>,
        values: Box<Cells<'a>>,
    },
    Other(ArrayFormatter<'a>),
}

fn is_variant(data_type: &DataType) -> bool {
    *data_type == crate::DataType::Variant.to_arrow()
}

impl<'a> Cells<'a> {
    /// The values of `array`.
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let boxed = |array| Self::new(array).map(Box::new);
        let formatter = || ArrayFormatter::try_new(array, &FormatOptions::new());
        let values = match array.data_type() {
            DataType::Int32 => Values::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::Decimal128(_, scale @ 0..) => Values::Decimal {
                unscaled: array.as_primitive::<Decimal128Type>().values(),
                scale: scale.unsigned_abs().into(),
            },
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Utf8View => Values::TextView(array.as_string_view()),
            DataType::BinaryView => Values::Binary(array.as_binary_view()),
            DataType::Date32 => Values::Date(array.as_primitive::<Date32Type>().values()),
            DataType::Timestamp(TimeUnit::Microsecond, zone) => Values::Timestamp {
                micros: array.as_primitive::<TimestampMicrosecondType>().values(),
                zoned: zone.is_some(),
            },
            variant if is_variant(variant) => {
                let part = |index| array.as_struct().column(index).as_binary();
                Values::Variant { metadata: part(0), value: part(1) }
            }
            DataType::Struct(_) => return Self::of_struct(array.as_struct()),
            DataType::List(_) => {
                let list = array.as_list();
                Values::List { offsets: list.value_offsets(), items: boxed(list.values())? }
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (keys, values) = (boxed(map.keys())?, boxed(map.values())?);
                Values::Map { offsets: map.value_offsets(), keys, values }
            }
            other if other.is_numeric() || *other == DataType::Boolean => {
                Values::Literal(formatter()?)
            }
            _ => Values::Other(formatter()?),
        };
        Ok(Self { values, nulls: array.logical_nulls() })
    }

    /// The values of each column of `batch`.
    pub fn of_batch(batch: &'a RecordBatch) -> Result<Vec<Self>> {
        batch.columns().iter().map(|column| Self::new(column)).collect()
    }

    /// The values of `array` as objects, even if it has the fields of a variant.
    pub fn of_struct(array: &'a StructArray) -> Result<Self> {
        let fields = array.fields().iter().zip(array.columns()).map(|(field, column)| {
            let mut key = Vec::new();
            write_string(field.name(), &mut key)?;
            key.push(b':');
            Ok((key, Self::new(column)?))
        });
        let values = Values::Struct(fields.collect::<Result<_>>()?);
        Ok(Self { values, nulls: array.nulls().cloned() })
    }

    /// Whether the value is null.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Whether a value's text may be empty or hold any character.
    pub fn is_free_text(&self) -> bool {
        use Values::{Date, Decimal, Int32, Int64, Literal, Timestamp};
        !matches!(
            self.values,
            Int32(_) | Int64(_) | Decimal { .. } | Literal(_) | Date(_) | Timestamp { .. }
        )
    }

    /// The value for people to read.
    pub fn display(&self, row: usize) -> Result<String> {
        if self.is_null(row) {
            return Ok("NULL".to_owned());
        }
        let mut text = Vec::new();
        self.write_text(row, &mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// Writes a value that is not null. A nested one is JSON.
    pub fn write_text(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        match &self.values {
            Values::Int32(values) => out.extend(itoa::Buffer::new().format(values[row]).as_bytes()),
            Values::Int64(values) => out.extend(itoa::Buffer::new().format(values[row]).as_bytes()),
            Values::Decimal { unscaled, scale } => write_decimal(unscaled[row], *scale, out),
            Values::Literal(formatter) => {
                let start = out.len();
                formatter.value(row).write(&mut Utf8(out))?;
                if out[start..].ends_with(b"inf") {
                    out.truncate(out.len() - b"inf".len());
                    out.extend(b"Infinity");
                }
            }
            Values::Other(formatter) => formatter.value(row).write(&mut Utf8(out))?,
            Values::Text(values) => out.extend(values.value(row).as_bytes()),
            Values::TextView(values) => out.extend(values.value(row).as_bytes()),
            Values::Binary(values) => write_hex(values.value(row), out),
            Values::Date(days) => write_date(days[row].into(), out),
            Values::Timestamp { micros, zoned } => {
                write_timestamp(micros[row], out);
                out.extend(zoned.then_some(b'Z'));
            }
            Values::Variant { metadata, value } => {
                let variant = Variant::try_new(metadata.value(row), value.value(row));
                write_variant(
                    &variant.map_err(|e| {
                        Error::wrap(ErrorKind::Corrupt, e).prefixed("a variant is damaged")
                    })?,
                    out,
                )?;
            }
            Values::Struct(fields) => write_joined(b"{}", fields, out, |(key, cells), out| {
                out.extend(key);
                cells.write_json(row, out)
            })?,
            Values::List { offsets, items } => {
                let rows = offsets[row] as usize..offsets[row + 1] as usize;
                write_joined(b"[]", rows, out, |item, out| items.write_json(item, out))?;
            }
            Values::Map { offsets, keys, values } => {
                let rows = offsets[row] as usize..offsets[row + 1] as usize;
                write_joined(b"{}", rows, out, |entry, out| {
                    write_string(&keys.display(entry)?, out)?;
                    out.push(b':');
                    values.write_json(entry, out)
                })?;
            }
        }
        Ok(())
    }

    /// Writes a value as JSON.
    pub fn write_json(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.is_null(row) {
            out.extend(b"null");
            return Ok(());
        }
        match &self.values {
            Values::Text(values) => write_string(values.value(row), out),
            Values::TextView(values) => write_string(values.value(row), out),
            Values::Other(_) => write_string(&self.display(row)?, out),
            Values::Binary(_) | Values::Date(_) | Values::Timestamp { .. } => {
                out.push(b'"');
                self.write_text(row, out).map(|()| out.push(b'"'))
            }
            Values::Literal(_) => {
                let start = out.len();
                self.write_text(row, out).map(|()| quote_non_finite(start, out))
            }
            _ => self.write_text(row, out),
        }
    }
}

impl fmt::Debug for Cells<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cells").finish_non_exhaustive()
    }
}

/// JSON has no such numbers, and null would lose them.
fn quote_non_finite(start: usize, out: &mut Vec<u8>) {
    if matches!(&out[start..], b"NaN" | b"Infinity" | b"-Infinity") {
        out.insert(start, b'"');
        out.push(b'"');
    }
}

fn write_variant(variant: &Variant<'_, '_>, out: &mut Vec<u8>) -> Result<()> {
    match (variant, variant.as_f64()) {
        (Variant::Object(object), _) => {
            write_joined(b"{}", object.iter(), out, |(key, value), out| {
                write_string(key, out)?;
                out.push(b':');
                write_variant(&value, out)
            })
        }
        (Variant::List(list), _) => {
            write_joined(b"[]", list.iter(), out, |item, out| write_variant(&item, out))
        }
        (Variant::Float(_) | Variant::Double(_), Some(number)) if !number.is_finite() => {
            write_string(&number.to_string().replace("inf", "Infinity"), out)
        }
        _ => Ok(variant.to_json(out)?),
    }
}

fn write_joined<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(brackets[0]);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}

fn write_string(text: &str, out: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(out, text).map_err(|error| Error::wrap(ErrorKind::Internal, error))
}

fn write_decimal(unscaled: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend((unscaled < 0).then_some(b'-'));
    out.extend(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.extend(std::iter::repeat_n(b'0', scale - fraction.len()));
        out.extend(fraction);
    }
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

struct Utf8<'a>(&'a mut Vec<u8>);

impl fmt::Write for Utf8<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
