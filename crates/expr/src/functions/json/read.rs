//! `from_json`.
//!
//! A value that does not fit its type makes the nearest enclosing field null, or else the whole
//! result. Malformed JSON gives a struct of nulls, or null for any other type.

use arrow::datatypes::DataType::{
    self as ArrowType, Date32, Float32, Float64, Int8, Int16, Int32, Int64, Utf8View,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prodelta_core::schema::is_variant;
use prodelta_core::{Error, Result};

use crate::calendar::MICROS_PER_SECOND;
use crate::cell::Cell;
use crate::functions::Call;
use crate::functions::call::expected;
use crate::functions::options::{Options, RecordReader, read_decimal};
use crate::json::{Dialect, Json, Surrogates, is_space, non_finite, unpaired};
use crate::types::{is_datetime, map_parts, struct_fields};
use crate::{BoundExpr, variant};

pub(super) fn bind(mut call: Call) -> Result<BoundExpr> {
    call.require(0, &Utf8View)?;
    let options = Options::of(&mut call, 2)?;
    let reader = RecordReader::new(&mut call, options)?;
    if !reader.result.is_nested() {
        return Err(expected(
            "the schema of a struct, an array, a map or a variant",
            &reader.result,
        ));
    }
    if !has_text_keys(&reader.result) {
        return Err(Error::invalid("the keys of a map must be strings"));
    }
    call.typed(&[Utf8View], reader.result.clone(), move |args| {
        args.map_cells(|text| read(&reader, text))
    })
}

fn has_text_keys(data_type: &ArrowType) -> bool {
    match (data_type, map_parts(data_type)) {
        (ArrowType::List(element), _) => has_text_keys(element.data_type()),
        (ArrowType::Struct(fields), _) => {
            fields.iter().all(|field| has_text_keys(field.data_type()))
        }
        (_, parts) => parts.is_none_or(|(key, value)| *key == Utf8View && has_text_keys(value)),
    }
}

fn read(reader: &RecordReader, text: &str) -> Result<Cell> {
    if text.chars().all(is_space) {
        return Ok(Cell::Null);
    }
    let mut conversion = Conversion { reader, is_partial: false };
    let cell = match (Json::parse(text, Dialect::Record)?, &reader.result) {
        (Some(Json::Null), to) if !is_variant(to) => None,
        // One object stands for an array of it.
        (Some(object @ Json::Object(_)), to @ ArrowType::List(element))
            if struct_fields(element.data_type()).is_some() =>
        {
            conversion.convert(&Json::Array(vec![object]), to)?
        }
        (Some(json), to) => conversion.convert(&json, to)?,
        (None, _) => None,
    };
    if cell.is_none() || conversion.is_partial {
        reader.malformed(text)?;
    }
    Ok(cell
        .or_else(|| struct_fields(&reader.result).map(|_| Cell::Parts(Vec::new())))
        .unwrap_or_default())
}

struct Conversion<'a> {
    reader: &'a RecordReader,
    /// Whether a field has been left null because its value does not fit.
    is_partial: bool,
}

impl Conversion<'_> {
    /// Gives nothing if the value does not fit.
    fn convert(&mut self, json: &Json, to: &ArrowType) -> Result<Option<Cell>> {
        Ok(match (json, to) {
            _ if is_variant(to) => variant::from_json(json)?,
            (Json::Null, _) => Some(Cell::Null),
            (Json::Unpaired, _) => return Err(unpaired()),
            (Json::Text(text), Utf8View) => Some(Cell::Text(text.to_string())),
            (_, Utf8View) => Some(Cell::Text(json.to_text(Surrogates::Escaped)?)),
            (Json::Array(items), ArrowType::List(element)) => {
                let cells = items.iter().map(|item| self.convert(item, element.data_type()));
                cells.collect::<Result<Option<_>>>()?.map(Cell::Parts)
            }
            (Json::Object(entries), _) if let Some((_, to)) = map_parts(to) => {
                let cells = entries.iter().map(|(key, value)| {
                    Ok(self
                        .convert(value, to)?
                        .map(|value| Cell::Parts(vec![Cell::Text(key.to_string()), value])))
                });
                cells.collect::<Result<Option<_>>>()?.map(Cell::Parts)
            }
            (Json::Object(entries), ArrowType::Struct(fields)) => {
                let mut cells = vec![Cell::Null; fields.len()];
                for (key, value) in entries {
                    let Some(at) = fields.iter().rposition(|field| field.name() == key) else {
                        continue;
                    };
                    match self.convert(value, fields[at].data_type())? {
                        Some(cell) => cells[at] = cell,
                        None => self.is_partial = true,
                    }
                }
                Some(Cell::Parts(cells))
            }
            _ => self.scalar(json, to),
        })
    }

    fn scalar(&self, json: &Json, to: &ArrowType) -> Option<Cell> {
        let within = |digits: &str, least: i64, most: i64| {
            digits
                .parse()
                .ok()
                .filter(|n| (least..=most).contains(n))
                .map(|n: i64| Cell::Whole(n.into()))
        };
        match (json, to) {
            (Json::Boolean(flag), ArrowType::Boolean) => Some(Cell::Boolean(*flag)),
            // Spark's parser takes an unsigned byte too, and wraps it around.
            (Json::Integer(digits), Int8) => within(digits, i8::MIN.into(), u8::MAX.into()),
            (Json::Integer(digits), Int16) => within(digits, i16::MIN.into(), i16::MAX.into()),
            (Json::Integer(digits), Int32) => within(digits, i32::MIN.into(), i32::MAX.into()),
            (Json::Integer(digits), Int64) => within(digits, i64::MIN, i64::MAX),
            (Json::Integer("-0"), Float32 | Float64) => Some(Cell::Real(0.0)),
            (Json::Integer(text) | Json::Real(text), Float32) => {
                text.parse::<f32>().ok().map(|x| Cell::Real(x.into()))
            }
            (Json::Integer(text) | Json::Real(text), Float64) => text.parse().ok().map(Cell::Real),
            (Json::Text(name), Float32 | Float64) => non_finite(name).map(Cell::Real),
            (Json::Integer(text) | Json::Real(text), ArrowType::Decimal128(..)) => {
                read_decimal(text, to)
            }
            (Json::Text(text), ArrowType::Decimal128(..)) => read_decimal(text, to),
            (Json::Integer(seconds), ArrowType::Timestamp(_, Some(_))) => Some(Cell::Whole(
                seconds.parse::<i64>().ok()?.checked_mul(MICROS_PER_SECOND)?.into(),
            )),
            (Json::Text(text), _) if is_datetime(to) => self.reader.time(text, to).or_else(|| {
                // Old versions of Spark wrote a date as its number of days.
                within(text, i32::MIN.into(), i32::MAX.into())
                    .filter(|_| *to == Date32 && !self.reader.has_pattern(to))
            }),
            (Json::Text(text), ArrowType::BinaryView) => {
                STANDARD.decode(text.replace(is_space, "")).ok().map(Cell::Bytes)
            }
            _ => None,
        }
    }
}
