//! Carrying the columns of a row group over to a new file, without decoding them to arrays.

use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use parquet::column::writer::ColumnCloseResult;
use prodelta_core::{Error, Result};

use super::columns::{Source, leaves_by_root};
use super::leaf::ChunkFormat;
use super::transcode::{AS_BYTES, Transcoder, Transcoding, transcoder};
use super::{Chunk, ColumnJob, FileFormat};
use crate::header::Header;
use crate::read::decode::{Pages, not_utf8};
use crate::seal::is_sealed;
use crate::{Calendar, ParquetFile, RowGroupReader};

/// The columns of a row group that a new file can take over, with only some of its rows.
#[derive(Debug)]
pub struct CopiedRowGroup {
    file: ParquetFile,
    row_group: usize,
    kept: BooleanBuffer,
    /// For each column of the new file, the old Parquet columns that it is copied from, and how.
    columns: Vec<Option<(Range<usize>, Method)>>,
}

#[derive(Debug, Clone, Copy)]
enum Method {
    /// The chunks are taken byte for byte, with their statistics. Only our own are trusted so far.
    Verbatim,
    Transcode(Transcoder),
}

#[derive(Debug)]
pub(super) struct CopiedColumn {
    reader: Arc<RowGroupReader>,
    leaves: Range<usize>,
    kept: BooleanBuffer,
    method: Method,
}

impl ParquetFile {
    /// Also reads what a [`CopiedRowGroup`] needs to take chunks as they are.
    pub async fn for_copying(self) -> Result<Self> {
        let leaves =
            Vec::from_iter(0..self.metadata().file_metadata().schema_descr().num_columns());
        match is_sealed(self.metadata()) {
            true => self.with_page_index(leaves.clone(), leaves).await,
            false => Ok(self),
        }
    }
}

impl CopiedRowGroup {
    /// Plans to copy the `kept` rows of a row group of `file`. For each column of `format`, `roots`
    /// has the column of `file` that holds exactly its values, if one does.
    pub fn plan(
        format: &FileFormat,
        file: &ParquetFile,
        row_group: usize,
        kept: BooleanBuffer,
        roots: &[Option<usize>],
    ) -> Self {
        let footer = file.metadata();
        let (old, new) = (footer.file_metadata().schema_descr(), &format.parquet_schema);
        let (group, index) =
            (footer.row_group(row_group), footer.page_index_for_row_group(row_group));
        let is_allowed =
            format.page_rows.is_none() && Calendar::of(footer.file_metadata()).is_gregorian();
        let is_untouched = is_sealed(footer) && kept.count_set_bits() == kept.len();
        let old_leaves = leaves_by_root(old);
        let method = |column: usize, root: usize| {
            let (from, to) = (old_leaves[root].clone(), &format.leaves[column]);
            if !is_allowed
                || from.is_empty()
                || format.bloom_leaves.iter().any(|it| to.contains(it))
            {
                return None;
            }
            let is_usable = |leaf: usize| {
                discriminant(&group.column(leaf).compression()) == discriminant(&format.codec)
                    && index.offset_index(leaf).is_some()
            };
            if is_untouched
                && old.get_column_root(from.start) == new.get_column_root(to.start)
                && from.clone().all(is_usable)
            {
                return Some((from, Method::Verbatim));
            }
            let (stored, data_type) =
                (group.column(from.start).column_type(), file.schema().field(root).data_type());
            let is_alike = !data_type.is_nested()
                && data_type == format.stored_schema.field(column).data_type()
                && stored == new.column(to.start).physical_type()
                && Pages::open(file, row_group, from.start).is_some();
            Some((from, Method::Transcode(transcoder(stored, data_type).filter(|_| is_alike)?)))
        };
        let columns = roots.iter().enumerate().map(|(column, root)| method(column, (*root)?));
        Self { columns: columns.collect(), file: file.clone(), row_group, kept }
    }

    /// The positions of the new file's columns that cannot be copied, and must be encoded.
    pub fn others(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|column| self.columns[*column].is_none()).collect()
    }

    /// The stored size of the columns that are copied.
    pub fn bytes(&self) -> usize {
        let group = self.file.metadata().row_group(self.row_group);
        self.leaves().map(|leaf| group.column(leaf).compressed_size() as usize).sum()
    }

    /// About the memory that the columns would take as arrays: those that are copied, and all.
    pub fn decoded_bytes(&self) -> (usize, usize) {
        /// A view, or a wide number.
        const VALUE_BYTES: i64 = 16;
        let group = self.file.metadata().row_group(self.row_group);
        let bytes = |leaf: usize| {
            let chunk = group.column(leaf);
            chunk.num_values().saturating_mul(VALUE_BYTES).max(chunk.uncompressed_size()) as usize
        };
        let copied = self.leaves().map(bytes).fold(0, usize::saturating_add);
        (copied, (0..group.num_columns()).map(bytes).fold(0, usize::saturating_add))
    }

    fn leaves(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().flatten().flat_map(|(leaves, _)| leaves.clone())
    }

    /// Downloads the columns of a remote file, and gives the jobs that copy them.
    pub async fn fetch(self) -> Result<Vec<ColumnJob>> {
        let leaves = Vec::from_iter(self.leaves());
        let reader = Arc::new(self.file.fetch(self.row_group, &leaves, None).await?);
        let jobs = self.columns.into_iter().enumerate().filter_map(|(column, source)| {
            let ((leaves, method), kept) = (source?, self.kept.clone());
            let copied = CopiedColumn { reader: reader.clone(), leaves, kept, method };
            Some(ColumnJob { column, source: Source::File(copied) })
        });
        Ok(jobs.collect())
    }
}

impl CopiedColumn {
    pub(super) fn run(self, column: usize, format: &FileFormat) -> Result<Vec<Chunk>> {
        let chunks = self.leaves.clone().zip(format.leaves[column].clone()).map(|(from, to)| {
            self.reader.copy_leaf(from, |reader| match self.method {
                Method::Verbatim => verbatim(reader, from),
                Method::Transcode(transcode) => {
                    let job = || self.transcoding(reader, from, format.chunk_format(to));
                    transcode(job()?).or_else(|error| {
                        match error.message() == not_utf8().message() {
                            true => AS_BYTES(job()?),
                            false => Err(error),
                        }
                    })
                }
            })
        });
        chunks.collect()
    }

    fn transcoding(
        &self,
        RowGroupReader { file, row_group, .. }: &RowGroupReader,
        leaf: usize,
        mut format: ChunkFormat,
    ) -> Result<Transcoding<'_>> {
        let pages = Pages::open(file, *row_group, leaf);
        let pages = pages.ok_or_else(|| Error::internal("a column cannot be copied after all"))?;
        let codec = file.metadata().row_group(*row_group).column(leaf).compression();
        let reuses_pages =
            pages.max_level() == 1 && discriminant(&codec) == discriminant(&format.codec);
        // Other writers overshoot the usual size a little, which must not leave a sliver of a page.
        format.page_rows *= 2;
        Ok(Transcoding { pages, kept: &self.kept, format, reuses_pages })
    }
}

/// The chunk of `leaf` as it is. Damage must be found now, while the old file still exists.
fn verbatim(reader: &RowGroupReader, leaf: usize) -> Result<Chunk> {
    let (bytes, footer) = (reader.stored(leaf)?, reader.file.metadata());
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let damaged = || Error::corrupt("a page has no valid header");
        let header = Header::parse(rest).filter(|it| it.checksum.is_some()).ok_or_else(damaged)?;
        header
            .check(&rest.split_off(..header.page_bytes()).ok_or_else(damaged)?[header.length..])?;
    }
    let (group, index) =
        (footer.row_group(reader.row_group), footer.page_index_for_row_group(reader.row_group));
    let (old, mut offset_index) = (group.column(leaf), index.offset_index(leaf).cloned());
    let start = old.byte_range().0.cast_signed();
    let places = offset_index.iter_mut().flat_map(|index| &mut index.page_locations);
    places.for_each(|page| page.offset -= start);
    let metadata = (old.clone().into_builder())
        .set_dictionary_page_offset(old.dictionary_page_offset().map(|_| 0))
        .set_data_page_offset(old.data_page_offset() - start);
    let close = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: group.num_rows().cast_unsigned(),
        metadata: metadata.build()?,
        bloom_filter: None,
        column_index: index.column_index(leaf).cloned(),
        offset_index,
    };
    Ok(Chunk { pages: vec![bytes], close })
}
