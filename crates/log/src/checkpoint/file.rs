//! One Parquet file of a checkpoint, uploaded while it is encoded.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use prodelta_core::Result;
use prodelta_core::storage::{Location, Upload};
use prodelta_core::tasks::compute;
use prodelta_parquet::BatchEncoder;

/// Readers decode a row group on each core, and hold as much as we do here.
const ROW_GROUP_ROWS: usize = 65_536;
const ROW_GROUP_BYTES: usize = 32 << 20;
/// A file up to this size is written with one request.
const PART_BYTES: usize = 16 << 20;

pub(super) struct CheckpointFile {
    encoder: BatchEncoder,
    upload: Upload,
    rows: usize,
}

impl CheckpointFile {
    pub(super) fn new(location: Location, schema: SchemaRef) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        for unique in [["add", "path"], ["add", "stats"], ["remove", "path"]] {
            let column = ColumnPath::new(unique.map(str::to_owned).into());
            properties = properties.set_column_dictionary_enabled(column, false);
        }
        let parquet = ArrowSchemaConverter::new().convert(&schema)?;
        let encoder = BatchEncoder::new(schema, &parquet, properties)?;
        Ok(Self { encoder, upload: Upload::new(location, PART_BYTES), rows: 0 })
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) async fn write(mut self, batch: RecordBatch) -> Result<Self> {
        self.rows += batch.num_rows();
        self.encode(move |encoder| {
            encoder.write(&batch)?;
            if encoder.memory_size() >= ROW_GROUP_BYTES { encoder.end_row_group() } else { Ok(()) }
        })
        .await
    }

    /// Ends the row group, so that a reader of other kinds of action can skip it.
    pub(super) async fn end_section(self) -> Result<Self> {
        self.encode(BatchEncoder::end_row_group).await
    }

    /// Returns the file's size, or `None` if another writer has finished one of this name.
    ///
    /// That one stays: a reader that has seen its footer must go on finding the same bytes.
    pub(super) async fn finish(mut self) -> Result<Option<u64>> {
        let finished = compute(move || self.encoder.finish().map(|rest| (self, rest)));
        let (Self { encoder, upload, .. }, rest) = finished.await?;
        Ok(upload.finish_unless_taken(rest).await?.then_some(encoder.size()))
    }

    async fn encode(
        mut self,
        work: impl FnOnce(&mut BatchEncoder) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let mut file = compute(move || work(&mut self.encoder).map(|()| self)).await?;
        file.upload.drain(file.encoder.unsent()).await?;
        Ok(file)
    }
}
