//! Rows as a Parquet file.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::variant::VariantType;
use prodelta::Result;

use super::cells::is_variant;

/// A row group is held in memory until it is whole.
const ROW_GROUP_BYTES: usize = 64 << 20;

pub(super) struct ParquetWriter(ArrowWriter<Vec<u8>>);

impl ParquetWriter {
    pub(super) fn new(schema: &Arc<Schema>) -> Result<Self> {
        let annotated = Schema::new(schema.fields().iter().map(annotate).collect::<Fields>());
        let options = ArrowWriterOptions::new()
            .with_properties(
                WriterProperties::builder().set_compression(Compression::SNAPPY).build(),
            )
            .with_parquet_schema(ArrowSchemaConverter::new().convert(&annotated)?)
            .with_skip_arrow_metadata(true);
        Ok(Self(ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?))
    }

    pub(super) fn write(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<()> {
        self.0.write(batch)?;
        if self.0.memory_size() > ROW_GROUP_BYTES {
            self.0.flush()?;
        }
        Ok(out.write_all(&std::mem::take(self.0.inner_mut()))?)
    }

    pub(super) fn finish(self, out: &mut impl Write) -> Result<()> {
        Ok(out.write_all(&self.0.into_inner()?)?)
    }
}

/// Gives variants their Parquet logical type.
fn annotate(field: &FieldRef) -> FieldRef {
    let plain = field.as_ref().clone();
    Arc::new(match field.data_type() {
        variant if is_variant(variant) => plain.with_extension_type(VariantType),
        DataType::Struct(fields) => {
            plain.with_data_type(DataType::Struct(fields.iter().map(annotate).collect()))
        }
        DataType::List(item) => plain.with_data_type(DataType::List(annotate(item))),
        DataType::Map(pair, sorted) => plain.with_data_type(DataType::Map(annotate(pair), *sorted)),
        _ => plain,
    })
}
