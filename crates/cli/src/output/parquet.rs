//! Rows as a Parquet file.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::variant::VariantType;
use prodelta::{Error, Result};
use prodelta_write::files::BatchEncoder;

use super::cells::is_variant;

/// A row group is held in memory until it is whole.
const ROW_GROUP_BYTES: usize = 64 << 20;

pub(super) struct ParquetWriter {
    encoder: BatchEncoder,
    schema: SchemaRef,
}

impl ParquetWriter {
    pub(super) fn new(schema: &Schema) -> Result<Self> {
        let fields = schema.fields().iter().map(storable).collect::<Result<Fields>>()?;
        let schema = Arc::new(Schema::new(fields));
        let stored = ArrowSchemaConverter::new().convert(&schema)?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        Ok(Self { encoder: BatchEncoder::new(schema.clone(), &stored, properties)?, schema })
    }

    pub(super) fn write(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<()> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns =
            columns.map(|(values, field)| cast_with_options(values, field.data_type(), &strict));
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let columns = columns.collect::<Result<_, _>>()?;
        self.encoder.write(&RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns,
            &rows,
        )?)?;
        if self.encoder.memory_size() > ROW_GROUP_BYTES {
            self.encoder.end_row_group()?;
        }
        Ok(out.write_all(&std::mem::take(self.encoder.unsent()))?)
    }

    pub(super) fn finish(mut self, out: &mut impl Write) -> Result<()> {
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
