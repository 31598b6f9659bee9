//! A Parquet file on storage: data files and checkpoints are both read through this.
//!
//! Requests are made first and asynchronously. Decoding then runs on a blocking thread, and never
//! waits for the network.

mod batches;
mod cached;
mod flat;
mod hints;
mod row_group;
mod source;

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use object_store::ObjectStoreExt;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{
    ColumnChunkMask, FooterTail, PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder,
    ParquetMetaDataReader,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::{DecodeResult, arrow::parquet_to_arrow_schema};

pub use self::hints::Strings;
pub use self::row_group::RowGroupReader;
use self::source::Source;
use crate::storage::Location;
use crate::tasks::compute;
use crate::{Error, ErrorKind, Result};

/// The first request takes this much of a remote file's end: most footers, and small files whole.
const TAIL_BYTES: u64 = 128 << 10;
/// The footer's length and the magic bytes.
const TRAILER_BYTES: usize = 8;

/// A file whose footer has been read. Cheap to clone.
#[derive(Debug, Clone)]
pub struct ParquetFile {
    location: Location,
    source: Source,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    /// Reads the footer. `size` saves a request if it is right, and may be 0 for unknown.
    pub async fn open(location: Location, size: u64, strings: Strings) -> Result<Self> {
        let blame = unreadable(&location);
        let opened = match location.local_path() {
            Some(path) => compute(move || {
                Self::read_footer(location, Source::local(std::fs::File::open(path)?)?, strings)
            }),
            None => {
                let source = download_footer(&location, size).await.map_err(&blame)?;
                compute(move || Self::read_footer(location, source, strings))
            }
        };
        opened.await.map_err(blame)
    }

    /// Reads the footer of a `file` that is on no store. `location` only names it in errors.
    pub fn of_file(file: std::fs::File, location: Location, strings: Strings) -> Result<Self> {
        Self::read_footer(location, Source::local(file)?, strings)
    }

    fn read_footer(location: Location, source: Source, strings: Strings) -> Result<Self> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&source)?;
        check_offsets(&metadata, source.len())?;
        let parquet = metadata.file_metadata().schema_descr();
        // A writer's embedded Arrow schema is ignored: only the Parquet types are the file's own.
        let schema = hints::hinted(&parquet_to_arrow_schema(parquet, None)?, parquet, strings);
        Ok(Self { location, source, metadata: with_schema(metadata, Arc::new(schema))? })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn size(&self) -> u64 {
        self.source.len()
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// The types in which columns are decoded.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// Also reads the page statistics of the leaves `judged` and the page positions of the leaves
    /// `read`, where the file has them. A selection then skips whole pages unread.
    pub async fn with_page_index(self, judged: Vec<usize>, read: Vec<usize>) -> Result<Self> {
        let blame = unreadable(&self.location);
        let mut decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(
            self.size(),
            self.metadata().clone(),
        )?
        .with_page_index_policy(PageIndexPolicy::Optional)
        .with_column_index_mask(ColumnChunkMask::columns(judged))
        .with_offset_index_mask(ColumnChunkMask::columns(read));
        let DecodeResult::NeedsData(ranges) = decoder.try_decode().map_err(|e| blame(e.into()))?
        else {
            return Ok(self);
        };
        let source = self.source_with(&ranges).await.map_err(&blame)?;
        let indexed = compute(move || {
            for range in ranges {
                let bytes = source.get_bytes(range.start, (range.end - range.start) as usize)?;
                decoder.push_range(range, bytes)?;
            }
            let DecodeResult::Data(metadata) = decoder.try_decode()? else { return Ok(self) };
            check_pages(&metadata, self.size())?;
            Ok(Self { metadata: with_schema(metadata, self.schema().clone())?, ..self })
        });
        indexed.await.map_err(blame)
    }

    /// The top-level column that `leaf` belongs to.
    fn root_of(&self, leaf: usize) -> usize {
        self.metadata.parquet_schema().get_column_root_idx(leaf)
    }

    async fn source_with(&self, ranges: &[Range<u64>]) -> Result<Source> {
        if ranges.iter().all(|range| self.source.has(range)) {
            return Ok(self.source.clone());
        }
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size()) {
            return Err(Error::corrupt("an offset lies outside the file"));
        }
        let parts = self.location.store().get_ranges(self.location.path(), ranges).await?;
        Ok(Source::downloaded(self.size(), ranges.iter().map(|r| r.start).zip(parts).collect()))
    }
}

fn with_schema(metadata: ParquetMetaData, schema: SchemaRef) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_schema(schema);
    Ok(ArrowReaderMetadata::try_new(Arc::new(metadata), options)?)
}

async fn download_footer(location: &Location, logged_size: u64) -> Result<Source> {
    if logged_size > 0 {
        match download_footer_sized(location, logged_size).await {
            Err(error) if error.kind() != ErrorKind::NotFound => {}
            done => return done,
        }
    }
    download_footer_sized(location, location.store().head(location.path()).await?.size).await
}

async fn download_footer_sized(location: &Location, size: u64) -> Result<Source> {
    let too_short = || Error::corrupt("it is too short");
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
    Ok(Source::downloaded(size, vec![(start, tail)]))
}

/// The `parquet` crate panics on some impossible footers, and we allocate by their counts.
fn check_offsets(metadata: &ParquetMetaData, size: u64) -> Result<()> {
    let sound = metadata.row_groups().iter().all(|group| {
        (0..=i64::from(u32::MAX)).contains(&group.num_rows())
            && group.columns().iter().all(|column| {
                let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
                is_within(start, size)
                    && is_within(column.compressed_size(), size)
                    && column.num_values() >= group.num_rows()
            })
    });
    if sound { Ok(()) } else { Err(Error::corrupt("its footer has an impossible size")) }
}

/// Pages must follow each other, in rows and in bytes, for a selection to find them.
fn check_pages(metadata: &ParquetMetaData, size: u64) -> Result<()> {
    for (number, group) in metadata.row_groups().iter().enumerate() {
        let index = metadata.page_index_for_row_group(number);
        for pages in (0..group.num_columns()).filter_map(|leaf| index.page_locations(leaf)) {
            let sound = pages.first().is_none_or(|page| page.first_row_index == 0)
                && pages.is_sorted_by_key(|page| page.first_row_index)
                && pages.is_sorted_by_key(|page| page.offset)
                && pages.iter().all(|page| {
                    page.first_row_index <= group.num_rows()
                        && is_within(page.offset, size)
                        && is_within(page.compressed_page_size.into(), size)
                });
            if !sound {
                return Err(Error::corrupt("its page index has an impossible position"));
            }
        }
    }
    Ok(())
}

fn is_within(bytes: i64, size: u64) -> bool {
    u64::try_from(bytes).is_ok_and(|bytes| bytes <= size)
}

/// Names the file, and blames its bytes for whatever the decoder could not do.
fn unreadable(location: &Location) -> impl Fn(Error) -> Error + Send + use<> {
    let location = location.clone();
    move |error| {
        match error.kind() {
            ErrorKind::Invalid | ErrorKind::Corrupt | ErrorKind::Internal => {
                Error::corrupt(format!("the Parquet file is damaged: {}", error.message()))
                    .with_hint("Restore it from a backup, or read a version that does not use it.")
            }
            _ => error,
        }
        .with_file(&location)
    }
}
