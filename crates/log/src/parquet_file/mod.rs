//! A Parquet file on storage: data files and checkpoints are both read through this.
//!
//! Requests are made first and asynchronously. Decoding then runs on a blocking thread, and never
//! waits for the network.

mod hints;
mod source;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use object_store::ObjectStoreExt;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::metadata::{
    ColumnChunkMask, FooterTail, PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder,
    ParquetMetaDataReader,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::{DecodeResult, arrow::parquet_to_arrow_schema};

pub use self::hints::Strings;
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
            Ok(Self { metadata: with_schema(metadata, self.schema().clone())?, ..self })
        });
        indexed.await.map_err(blame)
    }

    /// Gets ready to decode `leaves` of one row group, or only the rows in `selection`.
    pub async fn fetch(
        &self,
        row_group: usize,
        leaves: &[usize],
        selection: Option<RowSelection>,
    ) -> Result<RowGroupReader> {
        let pages = self.metadata().page_index_for_row_group(row_group);
        let mut ranges = Vec::new();
        for &leaf in leaves.iter().filter(|_| self.location.local_path().is_none()) {
            let (start, length) = self.metadata().row_group(row_group).column(leaf).byte_range();
            match (&selection, pages.page_locations(leaf)) {
                // With many short runs the decoder reads through pages that it could skip.
                (Some(selection), Some(pages)) if skips_pages(selection) && !pages.is_empty() => {
                    let dictionary = start..pages[0].offset.cast_unsigned();
                    ranges.extend(Some(dictionary).filter(|range| !range.is_empty()));
                    ranges.extend(selection.scan_ranges(pages));
                }
                _ => ranges.push(start..start + length),
            }
        }
        let source = self.source_with(&ranges).await.map_err(unreadable(&self.location))?;
        let file = Self { source, ..self.clone() };
        Ok(RowGroupReader { file, row_group, leaves: leaves.to_vec(), selection })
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

/// Some columns of a row group, ready to be decoded without waiting for the network.
#[derive(Debug, Clone)]
pub struct RowGroupReader {
    file: ParquetFile,
    row_group: usize,
    leaves: Vec<usize>,
    selection: Option<RowSelection>,
}

impl RowGroupReader {
    /// The rows, in order. Nothing is decoded until the first is asked for.
    pub fn batches(self, batch_rows: usize) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let blame = unreadable(&self.file.location);
        let reader = std::iter::once_with(move || {
            let ParquetFile { source, metadata, .. } = self.file;
            let columns = ProjectionMask::leaves(metadata.parquet_schema(), self.leaves);
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source, metadata)
                .with_row_groups(vec![self.row_group])
                .with_projection(columns)
                .with_batch_size(batch_rows);
            if let Some(selection) = self.selection {
                use parquet::arrow::arrow_reader::RowSelectionPolicy::{Mask, Selectors};
                let policy = if skips_pages(&selection) { Selectors } else { Mask };
                builder = builder.with_row_selection(selection).with_row_selection_policy(policy);
            }
            builder.build()
        });
        let batches = reader.flat_map(|built| {
            let (reader, failure) = built.map_or_else(|e| (None, Some(e)), |r| (Some(r), None));
            reader.into_iter().flatten().chain(failure.map(|error| Err(error.into())))
        });
        batches.map(move |batch| batch.map_err(|error| blame(error.into())))
    }
}

/// Whether the runs of `selection` are long enough to skip over. Otherwise it is faster to decode
/// every row and filter.
fn skips_pages(selection: &RowSelection) -> bool {
    const SHORTEST_MEAN_RUN: usize = 32;
    let most_runs = selection.total_row_count() / SHORTEST_MEAN_RUN;
    match selection.as_mask() {
        Some(mask) => mask.set_slices().nth(most_runs / 2).is_none(),
        None => selection.iter().nth(most_runs).is_none(),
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
    let inside = |offset: i64| u64::try_from(offset).is_ok_and(|offset| offset <= size);
    let sound = metadata.row_groups().iter().all(|group| {
        (0..=i64::from(u32::MAX)).contains(&group.num_rows())
            && group.columns().iter().all(|column| {
                inside(column.dictionary_page_offset().unwrap_or(column.data_page_offset()))
                    && inside(column.compressed_size())
                    && column.num_values() >= group.num_rows()
            })
    });
    if sound { Ok(()) } else { Err(Error::corrupt("its footer has an impossible size")) }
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
