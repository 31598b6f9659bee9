//! JSON documents as columns. Values stay raw until their type is known, so no digit is lost.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, ListArray, MapArray, NullArray, RecordBatch, StringArray,
    StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType as ArrowType;
use parquet::variant::json_to_variant;
use prodelta_core::{DataType, Error, ErrorKind, Result, Schema};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::text::{self, in_column, not_of_type};
use crate::rows::convert::convert_to;
use crate::rows::rules::default_values;
use crate::rows::{NEEDS_MAPPING, not_in_table};

/// The fields of an object in their order, with any that is repeated.
pub(super) struct Object<'a>(pub(super) Vec<(Text<'a>, &'a RawValue)>);

/// A string that is copied only if it has escapes.
#[derive(serde::Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let fields = std::iter::from_fn(|| map.next_entry().transpose());
                fields.collect::<Result<_, _>>().map(Object)
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

/// The documents in a batch of an input.
pub(super) fn documents(batch: &RecordBatch) -> impl Iterator<Item = &[u8]> {
    batch.column(0).as_binary::<i64>().iter().flatten()
}

/// The columns of `schema` for a batch of documents. A field that a document lacks gets its default.
pub(super) fn decode(batch: &RecordBatch, schema: &Schema, now_us: i64) -> Result<Vec<ArrayRef>> {
    let objects = documents(batch).map(|document| {
        let refuse = |it| Error::wrap(ErrorKind::Invalid, it).prefixed("it is not a JSON object");
        serde_json::from_slice(document).map(Some).map_err(refuse)
    });
    let fields = transpose(objects.collect::<Result<_>>()?, schema)?;
    let columns = fields.iter().zip(&schema.fields).map(|(values, field)| {
        let parsed = column(values, &field.data_type).map_err(in_column(&field.name))?;
        if values.iter().all(Option::is_some) {
            return Ok(parsed);
        }
        let Some(default) = default_values(field, now_us, values.len())? else { return Ok(parsed) };
        let is_given: BooleanArray = values.iter().map(|value| Some(value.is_some())).collect();
        Ok(zip(&is_given, &parsed, &default)?)
    });
    columns.collect()
}

/// For each field of `schema`, its value in each of `objects`.
fn transpose<'a>(
    objects: Vec<Option<Object<'a>>>,
    schema: &Schema,
) -> Result<Vec<Vec<Option<&'a RawValue>>>> {
    let mut fields = vec![vec![None; objects.len()]; schema.fields.len()];
    for (row, object) in objects.into_iter().enumerate() {
        for (Text(name), value) in object.into_iter().flat_map(|object| object.0) {
            match schema.index_of(&name) {
                Some(at) if fields[at][row].replace(value).is_none() => {}
                Some(_) => return Err(Error::invalid(format!("field `{name}` is given twice"))),
                None if is_blank(value) => {}
                None => return Err(unknown_field(&name)),
            }
        }
    }
    Ok(fields)
}

fn unknown_field(name: &str) -> Error {
    let hint = match name.contains(NEEDS_MAPPING) {
        true => {
            "To add such a name, merge the schema (`merge_schema`) of a table with column mapping."
        }
        false => "To add it, merge the schema (`merge_schema`).",
    };
    // The usual hint lists the columns, but only those of the documents are known here.
    not_in_table(name, &Schema::default()).with_new_hint(hint).with_option("merge_schema")
}

fn column(values: &[Option<&RawValue>], to: &DataType) -> Result<ArrayRef> {
    let given = || values.iter().map(|value| value.filter(|value| value.get() != "null"));
    let nulls = || Some(NullBuffer::from_iter(given().map(|value| value.is_some())));
    Ok(match (to, to.to_arrow()) {
        (DataType::Void, _) => match given().flatten().find(|value| !is_blank(value)) {
            Some(value) => return Err(not_of_type(value.get(), to)),
            None => Arc::new(NullArray::new(values.len())),
        },
        (DataType::Variant, _) => {
            let texts = StringArray::from_iter(given().map(|value| value.map(RawValue::get)));
            convert_to(&json_to_variant(&(Arc::new(texts) as ArrayRef))?.into(), to)?
        }
        (DataType::Struct(schema), ArrowType::Struct(fields)) => {
            let parts = transpose(parse_each(given(), to)?, schema)?;
            let parts = parts.iter().zip(&schema.fields).map(|(values, field)| {
                column(values, &field.data_type).map_err(in_column(&field.name))
            });
            let parts = parts.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields, parts, nulls(), values.len())?)
        }
        (DataType::Array { element, .. }, ArrowType::List(item)) => {
            let lists: Vec<Option<Vec<&RawValue>>> = parse_each(given(), to)?;
            let lengths = lists.iter().map(|list| list.as_ref().map_or(0, Vec::len));
            let items: Vec<_> = lists.iter().flatten().flatten().copied().map(Some).collect();
            let offsets = OffsetBuffer::from_lengths(lengths);
            Arc::new(ListArray::try_new(item, offsets, column(&items, element)?, nulls())?)
        }
        (DataType::Map { key, value, .. }, ArrowType::Map(entry, is_sorted))
            if let ArrowType::Struct(pair) = entry.data_type().clone() =>
        {
            let maps: Vec<Option<Object<'_>>> = parse_each(given(), to)?;
            let lengths = maps.iter().map(|map| map.as_ref().map_or(0, |map| map.0.len()));
            let entries = || maps.iter().flatten().flat_map(|map| &map.0);
            let keys = text::parse(entries().map(|(key, _)| Some(&*key.0)), key)?;
            let values = column(&Vec::from_iter(entries().map(|(_, it)| Some(*it))), value)?;
            let entries = StructArray::try_new(pair, vec![keys, values], None)?;
            let offsets = OffsetBuffer::from_lengths(lengths);
            Arc::new(MapArray::try_new(entry, offsets, entries, nulls(), is_sorted)?)
        }
        _ => {
            let texts = given().map(|value| value.map(|value| scalar(value, to)).transpose());
            let texts = texts.collect::<Result<Vec<_>>>()?;
            text::parse(texts.iter().map(Option::as_deref), to)?
        }
    })
}

fn parse_each<'a, T: Deserialize<'a>>(
    values: impl Iterator<Item = Option<&'a RawValue>>,
    to: &DataType,
) -> Result<Vec<Option<T>>> {
    let parse =
        |it: &'a RawValue| serde_json::from_str(it.get()).map_err(|_| not_of_type(it.get(), to));
    values.map(|value| value.map(parse).transpose()).collect()
}

/// The text of a string, a number or a boolean.
fn scalar<'a>(value: &'a RawValue, to: &DataType) -> Result<Cow<'a, str>> {
    let raw = value.get();
    let text = match raw.as_bytes().first() {
        Some(b'"') => serde_json::from_str(raw).ok().map(|Text(text)| text),
        Some(b'[' | b'{') => None,
        _ => Some(raw.into()),
    };
    text.ok_or_else(|| not_of_type(raw, to))
}

/// Whether `value` has nothing but nulls, at any depth. It then says nothing of its type.
fn is_blank(value: &RawValue) -> bool {
    fn has_only_nulls(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().all(has_only_nulls),
            Value::Object(fields) => fields.values().all(has_only_nulls),
            other => other.is_null(),
        }
    }
    serde_json::from_str(value.get()).is_ok_and(|value| has_only_nulls(&value))
}
