//! A Parquet file that belongs to no table.

use std::io::Write;
use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use futures::{Stream, TryStreamExt, future};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use parquet::variant::VariantType;
use prodelta_core::arrays::spelled_out_bytes;
use prodelta_core::schema::is_variant;
use prodelta_core::{Error, Reservation, Result, Runtime};

use super::{Chunk, ColumnJob, FileEncoder, FileFormat, close_column};

/// Each thread holds a row group of about this many batches.
const BATCHES_PER_ROW_GROUP: usize = 4;

/// Writes rows as a Parquet file, with the checksums and bounds that a table's files have.
#[derive(Debug)]
pub struct ParquetWriter {
    runtime: Runtime,
    format: Arc<FileFormat>,
    file: FileEncoder,
    open: RowGroup,
}

#[derive(Debug)]
struct RowGroup {
    batches: Vec<RecordBatch>,
    memory: Reservation,
}

impl ParquetWriter {
    /// A file of rows with `schema`. Fails if Parquet has no type for one of its columns.
    pub fn new(schema: &Schema, runtime: &Runtime) -> Result<Self> {
        let fields = schema.fields().iter().map(storable).collect::<Result<Fields>>()?;
        let format = FileFormat::new(Arc::new(Schema::new(fields)), Compression::SNAPPY, None)?;
        let (file, open) = (format.start_file()?, RowGroup::new(runtime));
        Ok(Self { runtime: runtime.clone(), format: Arc::new(format), file, open })
    }

    /// Adds `rows`, and writes the row groups that they complete to `out`. They are encoded on the
    /// runtime's threads.
    pub async fn write(
        &mut self,
        rows: impl Stream<Item = Result<RecordBatch>> + Send,
        out: &mut impl Write,
    ) -> Result<()> {
        let Self { runtime, format, file, open } = self;
        let max_bytes = BATCHES_PER_ROW_GROUP * runtime.batch_bytes();
        let full = rows.try_filter_map(|batch| {
            open.memory.grow(spelled_out_bytes(&batch));
            open.batches.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
            let is_full = open.memory.bytes() >= max_bytes;
            future::ok(is_full.then(|| std::mem::replace(open, RowGroup::new(runtime))))
        });
        let format = format.clone();
        let mut encoded = runtime.map(full, move |mut rows| rows.encode(&format));
        while let Some(chunks) = encoded.try_next().await? {
            append(file, chunks, out)?;
        }
        Ok(())
    }

    /// Writes the rest of the file to `out`. It blocks.
    pub fn finish(mut self, out: &mut impl Write) -> Result<()> {
        append(&mut self.file, self.open.encode(&self.format)?, out)?;
        Ok(out.write_all(&self.file.finish()?.1)?)
    }
}

fn append(file: &mut FileEncoder, row_group: Vec<Chunk>, out: &mut impl Write) -> Result<()> {
    if row_group.is_empty() {
        return Ok(());
    }
    Ok(file.append(row_group)?.iter().try_for_each(|bytes| out.write_all(bytes))?)
}

impl RowGroup {
    fn new(runtime: &Runtime) -> Self {
        Self { batches: Vec::new(), memory: runtime.budget().reserve(0) }
    }

    fn encode(&mut self, format: &FileFormat) -> Result<Vec<Chunk>> {
        let (batches, mut chunks) = (take(&mut self.batches), Vec::new());
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let fields = format.stored_schema.fields().iter().filter(|_| !batches.is_empty());
        for (column, field) in fields.enumerate() {
            let arrays = batches.iter().map(|batch| batch.column(column));
            let arrays = arrays.map(|values| cast_with_options(values, field.data_type(), &strict));
            let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
            chunks.extend(match is_table_column(field) {
                true => ColumnJob::encoding(column, arrays).run(format)?,
                false => encode_any_type(format, column, &arrays)?,
            });
        }
        Ok(chunks)
    }
}

/// Whether a table's column could be just so, which is all that our own encoder takes.
fn is_table_column(field: &FieldRef) -> bool {
    let in_a_table = prodelta_core::DataType::from_arrow(field.data_type());
    // Outside a table, no schema would say that a bare number is an interval.
    let in_a_table = in_a_table.ok().filter(|it| !it.contains(&|part| part.is_interval()));
    field.is_nullable() && in_a_table.is_some_and(|it| it.to_arrow() == *field.data_type())
}

/// Encodes a column with the `parquet` crate, which is slower.
fn encode_any_type(format: &FileFormat, column: usize, arrays: &[ArrayRef]) -> Result<Vec<Chunk>> {
    let field = &format.stored_schema.fields()[column];
    let stored = format.parquet_schema.root_schema().get_fields()[column].clone();
    let root = Type::group_type_builder("scratch").with_fields(vec![stored.clone()]).build()?;
    let properties = WriterProperties::builder().set_compression(format.codec).build();
    let scratch = SerializedFileWriter::new(Vec::new(), Arc::new(root), Arc::new(properties))?;
    let schema = Arc::new(Schema::new([field.clone()]));
    let mut writers =
        ArrowRowGroupWriterFactory::try_new(&scratch, schema)?.create_column_writers(0)?;
    for values in arrays {
        let mut leaves = writers.iter_mut().zip(compute_leaves(field, values)?);
        leaves.try_for_each(|(writer, leaf)| writer.write(&leaf))?;
    }
    close_column(stored, writers)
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
