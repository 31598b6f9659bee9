//! Giving structs and JSON the table's types. Neither has dates or decimals of its own.

mod infer;
mod json;
pub(super) mod structs;
mod text;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use prodelta_core::arrays::{assemble, map_nested};
use prodelta_core::tasks::compute;
use prodelta_core::{DataType, Field, Result, Schema};

use super::{Input, convert};

/// What the batches of an input hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    /// The rows.
    Arrow,
    /// The rows, with dates, times and decimals as text.
    Structs,
    /// One column, with a JSON object for each row.
    Json,
}

/// Which fields of JSON documents become columns, besides the table's. Any other is an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NewFields {
    None,
    /// Those whose names need no column mapping.
    Unmapped,
    Any,
}

/// Turns the batches of one input into rows.
#[derive(Debug)]
pub(crate) struct Decoder {
    /// The columns of the rows.
    pub(crate) schema: Schema,
    /// The columns of the batches.
    given: Schema,
    encoding: Encoding,
    now_us: i64,
}

impl Decoder {
    /// A decoder for a table with the `known` columns.
    pub(crate) async fn new(
        input: &mut Input,
        known: &Schema,
        new_fields: NewFields,
        now_ms: i64,
    ) -> Result<Self> {
        let (given, encoding) = (Schema::for_rows_of(&input.arrow_schema())?, input.encoding());
        given.check_unique_names()?;
        let schema = match encoding {
            Encoding::Arrow => given.clone(),
            Encoding::Structs => with_parsed_fields(&given, known),
            Encoding::Json => {
                let (batches, known) = (input.held().to_vec(), known.clone());
                let documents = move || {
                    let documents = batches.iter().flat_map(json::documents);
                    Ok(infer::columns(documents, &known, new_fields))
                };
                compute(documents).await?
            }
        };
        Ok(Self { schema, given, encoding, now_us: now_ms.saturating_mul(1000) })
    }

    /// Gives JSON those of `fields` that none of its documents has.
    pub(crate) fn expect(&mut self, fields: Vec<Field>) {
        for field in fields.into_iter().filter(|_| self.encoding == Encoding::Json) {
            if self.schema.field(&field.name).is_none() {
                self.schema.fields.push(field);
            }
        }
    }

    pub(crate) fn decode(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = match self.encoding {
            Encoding::Arrow => return Ok(batch.clone()),
            Encoding::Json => json::decode(batch, &self.schema, self.now_us)?,
            Encoding::Structs => {
                let fields = self.given.fields.iter().zip(&self.schema.fields);
                let columns =
                    batch.columns().iter().zip(fields).map(|(values, (given, wanted))| {
                        parse_within(&convert(values, given)?, &wanted.data_type)
                            .map_err(text::in_column(&wanted.name))
                    });
                columns.collect::<Result<_>>()?
            }
        };
        assemble(&Arc::new(self.schema.to_arrow()), columns, batch.num_rows())
    }
}

/// `given`, with the `known` type wherever it has text for a date, a time or a decimal.
fn with_parsed_fields(given: &Schema, known: &Schema) -> Schema {
    let (mut schema, names) = (given.clone(), known.name_index());
    for field in &mut schema.fields {
        if let Some(at) = names.find(&field.name) {
            parse_as(&mut field.data_type, &known.fields[at].data_type);
        }
    }
    schema
}

fn parse_as(given: &mut DataType, known: &DataType) {
    use DataType::{Array, Date, Decimal, Map, String, Struct, Timestamp, TimestampNtz};
    match (given, known) {
        (given @ String, Date | Timestamp | TimestampNtz | Decimal { .. }) => {
            *given = known.clone()
        }
        (Struct(given), Struct(known)) => *given = with_parsed_fields(given, known),
        (Array { element, .. }, Array { element: known, .. }) => parse_as(element, known),
        (Map { key, value, .. }, Map { key: known_key, value: known_value, .. }) => {
            parse_as(key, known_key);
            parse_as(value, known_value);
        }
        _ => {}
    }
}

/// The canonical `values`, with text parsed wherever `to` has another type.
fn parse_within(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let target = to.to_arrow();
    match values.as_string_view_opt() {
        _ if *values.data_type() == target => Ok(values.clone()),
        Some(texts) => text::parse(texts.iter(), to),
        None => {
            map_nested(values, &target, |at, _, parts| parse_within(&parts[at], to.parts()[at]))
        }
    }
}
