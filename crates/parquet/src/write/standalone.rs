//! A Parquet file that belongs to no table.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::variant::VariantType;
use prodelta_core::arrays::assemble;
use prodelta_core::schema::is_variant;
use prodelta_core::{Error, MemoryBudget, Reservation, Result, Runtime};

use super::BatchEncoder;

/// A row group is held in memory until it is whole.
const MAX_ROW_GROUP_BYTES: usize = 64 << 20;

/// Writes rows as a Parquet file, with the checksums and bounds that a table's files have.
#[derive(Debug)]
pub struct ParquetWriter {
    budget: MemoryBudget,
    memory: Reservation,
    encoder: BatchEncoder,
    schema: SchemaRef,
}

impl ParquetWriter {
    /// A file of rows with `schema`. Fails if Parquet has no type for one of its columns.
    pub fn new(schema: &Schema, runtime: &Runtime) -> Result<Self> {
        let fields = schema.fields().iter().map(storable).collect::<Result<Fields>>()?;
        let schema = Arc::new(Schema::new(fields));
        let stored = ArrowSchemaConverter::new().convert(&schema)?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let (encoder, budget) =
            (BatchEncoder::new(schema.clone(), &stored, properties)?, runtime.budget());
        Ok(Self { memory: budget.reserve(0), budget, encoder, schema })
    }

    /// Adds rows, and writes any row group that they complete to `out`. It blocks.
    pub fn write(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<()> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns =
            columns.map(|(values, field)| cast_with_options(values, field.data_type(), &strict));
        let columns = columns.collect::<Result<_, _>>()?;
        self.encoder.write(&assemble(&self.schema, columns, batch.num_rows())?)?;
        // A row group is copied while it is closed.
        self.memory = self.budget.reserve(2 * self.encoder.memory_size());
        if self.memory.bytes() > self.budget.limit_bytes().min(2 * MAX_ROW_GROUP_BYTES) {
            self.encoder.end_row_group()?;
        }
        Ok(out.write_all(&std::mem::take(self.encoder.unsent()))?)
    }

    /// Writes the rest of the file to `out`.
    pub fn finish(mut self, out: &mut impl Write) -> Result<()> {
        Ok(out.write_all(&self.encoder.finish()?)?)
    }
}

/// `field` in a type that Parquet can name. A query can give others, which would become bare numbers.
fn storable(field: &FieldRef) -> Result<FieldRef> {
    let plain = field.as_ref().clone();
    let data_type = match field.data_type() {
        variant if is_variant(variant) => {
            return Ok(Arc::new(plain.with_extension_type(VariantType)));
        }
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(storable).collect::<Result<_>>()?)
        }
        DataType::List(item) => DataType::List(storable(item)?),
        DataType::Map(pair, sorted) => DataType::Map(storable(pair)?, *sorted),
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        DataType::Duration(_) => {
            return Err(Error::unsupported(format!(
                "Parquet has no type for the duration `{}`",
                field.name()
            ))
            .with_hint("Cast it to a number or to text."));
        }
        other => other.clone(),
    };
    Ok(Arc::new(plain.with_data_type(data_type)))
}
