//! Putting encoded row groups into files, and the files into the store.

use std::mem::take;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::file::writer::SerializedFileWriter;
use prodelta_log::actions::{DataFile, StringPairs};
use prodelta_log::storage::encode_path;
use prodelta_log::tasks::compute;
use prodelta_log::{Error, Result};

use super::encode::{Chunk, writer_properties};
use super::format::Content;
use super::lane::Workshop;
use super::partition::folders;
use super::upload::Upload;

/// A larger file is uploaded in parts of this size, as it is written.
const PART_BYTES: usize = 8 << 20;

/// The files of one partition, of which the last may be open.
pub(super) struct Series {
    workshop: Arc<Workshop>,
    partition: StringPairs,
    finished: Vec<DataFile>,
    open: Option<OpenFile>,
}

struct OpenFile {
    path: String,
    /// Its buffer holds what has not been sent yet.
    parquet: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
}

impl Series {
    pub(super) fn new(workshop: &Arc<Workshop>, partition: StringPairs) -> Self {
        Self { workshop: workshop.clone(), partition, finished: Vec::new(), open: None }
    }

    pub(super) async fn append(mut self, row_group: Vec<Chunk>) -> Result<Self> {
        let mut file = self.open.take().map_or_else(|| self.start(), Ok)?;
        let appended = compute(move || {
            file.parquet.inner_mut().reserve(row_group.iter().map(Chunk::size).sum());
            let mut writer = file.parquet.next_row_group()?;
            row_group.into_iter().try_for_each(|chunk| chunk.append_to(&mut writer))?;
            writer.close()?;
            file.parquet.flush()?;
            Ok(file)
        });
        let mut file = appended.await?;
        if file.parquet.bytes_written() as u64 >= self.workshop.format.target_size {
            return self.complete(file).await;
        }
        file.upload.drain(file.parquet.inner_mut()).await?;
        Ok(Self { open: Some(file), ..self })
    }

    pub(super) async fn finish(mut self) -> Result<Vec<DataFile>> {
        match self.open.take() {
            Some(file) => Ok(self.complete(file).await?.finished),
            None => Ok(self.finished),
        }
    }

    fn start(&self) -> Result<OpenFile> {
        let Workshop { storage, format, new_files, .. } = &*self.workshop;
        let (root, stem) = match format.content {
            Content::Changes => ("_change_data/", "cdc"),
            _ => ("", "part"),
        };
        let codec = match format.codec {
            Compression::SNAPPY => ".snappy",
            Compression::ZSTD(_) => ".zstd",
            Compression::GZIP(_) => ".gz",
            _ => "",
        };
        let id = storage.context().new_id();
        let path = format!("{root}{}{stem}-{id}{codec}.parquet", folders(&self.partition));
        let location = storage.file(&path)?;
        new_files.note(&location);
        let properties = Arc::new(writer_properties(format).build());
        let schema = format.parquet_schema.root_schema_ptr();
        let parquet = SerializedFileWriter::new(Vec::new(), schema, properties)?;
        Ok(OpenFile { path, parquet, upload: Upload::new(location, PART_BYTES) })
    }

    async fn complete(mut self, mut file: OpenFile) -> Result<Self> {
        let Workshop { storage, format, .. } = &*self.workshop;
        let footer = file.parquet.finish()?;
        let mut rest = take(file.parquet.inner_mut());
        mark_orders_as_type_defined(&mut rest, format.parquet_schema.num_columns())?;
        file.upload.finish(rest).await?;
        let is_data = format.content != Content::Changes;
        self.finished.push(DataFile {
            path: encode_path(&file.path),
            partition_values: self.partition.clone(),
            size: file.parquet.bytes_written() as u64,
            time_ms: storage.context().now_ms(),
            stats: is_data.then(|| format.statistics.of_footer(&footer)),
            ..DataFile::default()
        });
        Ok(self)
    }
}

/// The `parquet` crate marks float columns `IEEE_754_TOTAL_ORDER`, which makes Polars 1.33 refuse
/// the file and older readers ignore its bounds. Without NaN the bounds hold in either order.
///
/// The footer ends with three bytes of Thrift for each column's order, a stop byte, the footer's
/// length and `PAR1`.
pub(crate) fn mark_orders_as_type_defined(file_end: &mut [u8], columns: usize) -> Result<()> {
    const TYPE_DEFINED: u8 = 0x1c;
    const TOTAL_ORDER: u8 = 0x2c;
    const AFTER_ORDERS: usize = 9;
    let unexpected = || Error::internal("the Parquet footer does not end with the column orders");
    let start = file_end.len().checked_sub(AFTER_ORDERS + 3 * columns).ok_or_else(unexpected)?;
    for order in file_end[start..].as_chunks_mut::<3>().0.iter_mut().take(columns) {
        let [kind @ (TYPE_DEFINED | TOTAL_ORDER), 0, 0] = order else { return Err(unexpected()) };
        *kind = TYPE_DEFINED;
    }
    Ok(())
}
