//! A Parquet file on storage: data files and checkpoints are both read through this.
//!
//! Requests are made first and asynchronously. Decoding then runs on a blocking thread, and never
//! waits for the network.

mod as_written;
mod batch_size;
mod batches;
mod bloom;
mod buffer_pool;
mod cached;
mod cross_check;
pub(crate) mod decode;
mod download;
mod hints;
mod limits;
mod mistyped;
mod row_group;
mod source;
mod standalone;
mod statistics;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use object_store::ObjectStoreExt;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::{
    ColumnChunkMask, FileMetaData, FooterTail, PageIndexPolicy, ParquetMetaData,
    ParquetMetaDataBuilder, ParquetMetaDataOptions, ParquetMetaDataPushDecoder,
    ParquetMetaDataReader,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescPtr;
use prodelta_core::panics::in_decoder;
use prodelta_core::storage::Location;
use prodelta_core::tasks::compute;
use prodelta_core::{Error, ErrorKind, Result};

pub use self::bloom::{BloomProbe, BloomSearch};
pub use self::hints::Strings;
pub use self::row_group::RowGroupReader;
use self::source::FileBytes;
pub use self::standalone::ParquetReader;
pub use self::statistics::{LeafStatistics, StatisticsReader};
use crate::annotations::without_text;
use crate::seal;

/// The first request takes this much of a remote file's end: most footers, and small files whole.
const TAIL_BYTES: u64 = 128 << 10;
/// The footer's length and the magic bytes.
const TRAILER_BYTES: usize = 8;

/// A file whose footer has been read. Cheap to clone.
#[derive(Debug, Clone)]
pub struct ParquetFile {
    location: Location,
    source: FileBytes,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    /// Reads the footer. `size` saves a request if it is right, and may be 0 for unknown.
    pub async fn open(location: Location, size: u64, strings: Strings) -> Result<Self> {
        let in_context = unreadable(&location);
        let opened = match location.local_path() {
            Some(path) => compute(move || {
                let source = FileBytes::local_or_whole(std::fs::File::open(path)?, TAIL_BYTES)?;
                Self::read_footer(location, source, strings)
            }),
            None => {
                let source = download_footer(&location, size).await.map_err(&in_context)?;
                compute(move || Self::read_footer(location, source, strings))
            }
        };
        opened.await.map_err(in_context)
    }

    fn read_footer(location: Location, source: FileBytes, strings: Strings) -> Result<Self> {
        let footer = footer_of(&source)?;
        seal::check_footer(&footer)?;
        limits::check_depth(&footer)?;
        let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
        let decode = |footer: &[u8]| {
            in_decoder(|| {
                ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))
            })
        };
        let metadata = decode(&footer)
            .or_else(|error| decode(&mistyped::without_mistyped_fields(&footer).ok_or(error)?))?;
        limits::check_footer(&metadata, source.len())?;
        Ok(Self { location, source, metadata: for_decoding(with_true_total(metadata), strings)? })
    }

    /// The same file with its text decoded as bytes, which need not be UTF-8.
    fn with_text_as_bytes(self) -> Result<Self> {
        let file = self.metadata().file_metadata();
        let file = changed(file, file.num_rows(), without_text(file.schema_descr())?.into());
        let mut old = self.metadata().clone().into_builder();
        let new = ParquetMetaDataBuilder::new(file)
            .set_row_groups(old.take_row_groups())
            .set_page_index(old.take_page_index());
        Ok(Self { metadata: for_decoding(new.build(), Strings::Views)?, ..self })
    }

    /// Where the file is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.source.len()
    }

    /// The footer.
    pub fn metadata(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// The types in which columns are decoded.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// Also reads the page statistics of the leaves `pruned` and the page positions of the leaves
    /// `read`, where the file has them. A selection then skips whole pages unread.
    pub async fn with_page_index(self, mut pruned: Vec<usize>, read: Vec<usize>) -> Result<Self> {
        let in_context = unreadable(&self.location);
        if seal::is_sealed(self.metadata()) {
            // The statistics of a list's pages count their values, which `cross_check` needs.
            let columns = self.metadata.parquet_schema().columns();
            pruned.extend(read.iter().filter(|&&leaf| columns[leaf].max_rep_level() > 0));
        }
        let mut decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(
            self.size(),
            self.metadata().clone(),
        )?
        .with_page_index_policy(PageIndexPolicy::Optional)
        .with_column_index_mask(ColumnChunkMask::columns(pruned))
        .with_offset_index_mask(ColumnChunkMask::columns(read));
        let DecodeResult::NeedsData(ranges) =
            in_decoder(|| decoder.try_decode()).map_err(&in_context)?
        else {
            return Ok(self);
        };
        let source = self.download(&ranges).await.map_err(&in_context)?;
        let indexed = compute(move || {
            for range in ranges {
                let bytes = source.get_bytes(range.start, (range.end - range.start) as usize)?;
                seal::check_page_index(&bytes, range.start, self.metadata())?;
                decoder.push_range(range, bytes)?;
            }
            let DecodeResult::Data(metadata) = in_decoder(|| decoder.try_decode())? else {
                return Ok(self);
            };
            limits::check_page_index(&metadata, self.size())?;
            Ok(Self { metadata: with_schema(metadata, self.schema().clone())?, ..self })
        });
        indexed.await.map_err(in_context)
    }

    /// The top-level column that `leaf` belongs to.
    pub(crate) fn root_of(&self, leaf: usize) -> usize {
        self.metadata.parquet_schema().get_column_root_idx(leaf)
    }
}

fn for_decoding(metadata: ParquetMetaData, strings: Strings) -> Result<ArrowReaderMetadata> {
    let parquet = metadata.file_metadata().schema_descr();
    // A writer's embedded Arrow schema is ignored: only the Parquet types are the file's own.
    let natural = in_decoder(|| parquet_to_arrow_schema(parquet, None))?;
    let schema = hints::hinted(&natural, parquet, strings);
    with_schema(metadata, Arc::new(schema))
}

fn with_schema(metadata: ParquetMetaData, schema: SchemaRef) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_schema(schema);
    in_decoder(|| ArrowReaderMetadata::try_new(Arc::new(metadata), options))
}

/// Makes the footer's total of rows that of its row groups, by which other readers go. Some writers
/// leave it at 0, and the `parquet` crate then decodes nothing.
fn with_true_total(metadata: ParquetMetaData) -> ParquetMetaData {
    let (file, groups) = (metadata.file_metadata(), metadata.row_groups());
    let rows = groups.iter().map(|group| group.num_rows()).sum();
    if file.num_rows() == rows {
        return metadata;
    }
    ParquetMetaData::new(changed(file, rows, file.schema_descr_ptr()), groups.to_vec())
}

fn changed(file: &FileMetaData, rows: i64, schema: SchemaDescPtr) -> FileMetaData {
    FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        schema,
        file.column_orders().cloned(),
    )
}

async fn download_footer(location: &Location, logged_size: u64) -> Result<FileBytes> {
    if logged_size > 0 {
        match download_footer_sized(location, logged_size).await {
            Err(error) if error.kind() != ErrorKind::NotFound => {}
            done => return done,
        }
    }
    download_footer_sized(location, location.store().head(location.path()).await?.size).await
}

async fn download_footer_sized(location: &Location, size: u64) -> Result<FileBytes> {
    if size < TRAILER_BYTES as u64 {
        return Err(too_short());
    }
    let mut start = size.saturating_sub(TAIL_BYTES);
    let mut tail = location.read_range(start..size).await?;
    let trailer = tail.last_chunk().filter(|_| start + tail.len() as u64 == size);
    let footer = FooterTail::try_new(trailer.ok_or_else(too_short)?)?.metadata_length();
    if footer + TRAILER_BYTES > tail.len() {
        start = size.checked_sub((footer + TRAILER_BYTES) as u64).ok_or_else(too_short)?;
        tail = location.read_range(start..size).await?;
    }
    Ok(FileBytes::downloaded(size, vec![(start, tail)]))
}

/// The footer's own bytes.
fn footer_of(source: &FileBytes) -> Result<Bytes> {
    let end = source.len().checked_sub(TRAILER_BYTES as u64).ok_or_else(too_short)?;
    let trailer = source.get_bytes(end, TRAILER_BYTES)?;
    let trailer = FooterTail::try_new(trailer.last_chunk().ok_or_else(too_short)?)?;
    if trailer.is_encrypted_footer() {
        return Err(Error::unsupported("the Parquet file is encrypted"));
    }
    let length = trailer.metadata_length();
    Ok(source.get_bytes(end.checked_sub(length as u64).ok_or_else(too_short)?, length)?)
}

fn too_short() -> Error {
    Error::corrupt("it is too short")
}

/// Names the file, and blames its bytes for whatever the decoder refused. Our own bug stays ours.
fn unreadable(location: &Location) -> impl Fn(Error) -> Error + Send + use<> {
    let location = location.clone();
    move |error| {
        match error.kind() {
            ErrorKind::Invalid | ErrorKind::Corrupt => error
                .into_corrupt()
                .prefixed("the Parquet file is damaged")
                .with_new_hint("Restore it from a backup, or read a version that does not use it."),
            _ => error,
        }
        .with_file(&location)
    }
}
