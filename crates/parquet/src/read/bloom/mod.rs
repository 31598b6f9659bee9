//! Asking a file's bloom filters whether a row group may hold some values.
//!
//! A filter only ever saves work. One that is absent, unknown or damaged answers "maybe".

mod filter;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};
use parquet::file::metadata::ColumnChunkMetaData;
use prodelta_core::tasks::compute;
use prodelta_core::{DataType, Result};

use self::filter::{Filter, segment_count};
use super::{ParquetFile, unreadable};
use crate::bloom::{for_each_plain, hash, stored_checksums};
use crate::seal::DIGITS;
use crate::{Calendar, convert_primitive};

/// Values to seek in one Parquet column.
#[derive(Debug)]
pub struct BloomProbe {
    leaf: usize,
    /// Sorted, which is also the order of their blocks in any filter.
    hashes: Vec<u64>,
}

impl ParquetFile {
    /// Whether any row group has a bloom filter for the leaf at position `leaf`.
    pub fn has_bloom_filter(&self, leaf: usize) -> bool {
        let mut groups = self.metadata().row_groups().iter();
        groups.any(|group| group.column(leaf).bloom_filter_offset().is_some())
    }

    /// A probe for `values` of the table's `data_type`, in a leaf that is decoded as `stored`.
    /// `None` unless each of them is read from exactly one stored value.
    pub fn bloom_probe(
        &self,
        leaf: usize,
        stored: &ArrowType,
        values: &ArrayRef,
        data_type: &DataType,
    ) -> Option<BloomProbe> {
        let file = self.metadata().file_metadata();
        let is_rebased = values.data_type().is_temporal() && !Calendar::of(file).is_gregorian();
        if is_rebased || has_nan(values) {
            return None;
        }
        let narrow = match *stored {
            ArrowType::Decimal32(precision, scale) | ArrowType::Decimal64(precision, scale) => {
                cast(values, &ArrowType::Decimal128(precision, scale))
            }
            _ => cast(values, stored),
        };
        let narrow = narrow.ok().filter(|narrow| {
            convert_primitive(narrow, data_type).is_ok_and(|restored| *restored == **values)
        })?;
        let mut hashes = Vec::with_capacity(values.len());
        let column = file.schema_descr().column(leaf);
        for_each_plain(&narrow, &column, |bytes| hashes.push(hash(bytes)))?;
        hashes.sort_unstable();
        Some(BloomProbe { leaf, hashes })
    }
}

/// NaN equals every NaN, but another writer's filter has only the bits that it met.
fn has_nan(values: &ArrayRef) -> bool {
    match values.data_type() {
        ArrowType::Float32 => {
            values.as_primitive::<Float32Type>().iter().flatten().any(f32::is_nan)
        }
        ArrowType::Float64 => {
            values.as_primitive::<Float64Type>().iter().flatten().any(f64::is_nan)
        }
        _ => false,
    }
}

/// Probes of one file, which are answered together for one row group at a time.
#[derive(Debug)]
pub struct BloomSearch {
    file: ParquetFile,
    probes: Vec<Option<BloomProbe>>,
    /// For each row group, how many segments the filters of the earlier ones have.
    segments_before: Vec<usize>,
}

impl BloomSearch {
    /// A search of `file`, which made the `probes`. One that is `None` is always answered "maybe".
    pub fn new(file: ParquetFile, probes: Vec<Option<BloomProbe>>) -> Self {
        let (mut segments_before, mut segments) = (Vec::new(), 0);
        for group in file.metadata().row_groups() {
            segments_before.push(segments);
            segments += group.columns().iter().map(segment_count).sum::<usize>();
        }
        Self { file, probes, segments_before }
    }

    /// For each probe, whether `row_group` lacks a filter for it. This makes no request.
    pub fn unanswerable(&self, row_group: usize) -> Vec<bool> {
        let chunks = self.chunks(row_group);
        let lacks_filter = |probe: &BloomProbe| chunks[probe.leaf].bloom_filter_offset().is_none();
        self.probes.iter().map(|probe| probe.as_ref().is_none_or(lacks_filter)).collect()
    }

    /// For each probe, whether `row_group` may hold one of its values.
    pub async fn run(self: Arc<Self>, row_group: usize) -> Result<Vec<bool>> {
        let in_context = unreadable(self.file.location());
        self.answer(row_group).await.map_err(in_context)
    }

    async fn answer(self: Arc<Self>, row_group: usize) -> Result<Vec<bool>> {
        let (mut filters, mut ranges) = (BTreeMap::new(), Vec::new());
        for BloomProbe { leaf, hashes } in self.probes.iter().flatten() {
            if !filters.contains_key(leaf) {
                let chunk = &self.chunks(row_group)[*leaf];
                let filter = Filter::locate(&self.file, chunk, self.checksums(row_group, *leaf));
                filters.insert(*leaf, filter.await?);
            }
            ranges.extend(filters[leaf].iter().flat_map(|filter| filter.ranges(hashes)));
        }
        let source = self.file.download(&disjoint(ranges)).await?;
        let answers = compute(move || {
            let answer = |probe: &Option<BloomProbe>| {
                let Some(BloomProbe { leaf, hashes }) = probe else { return Ok(true) };
                filters[leaf].as_ref().map_or(Ok(true), |it| it.may_have_any(hashes, &source))
            };
            self.probes.iter().map(answer).collect()
        });
        answers.await
    }

    fn chunks(&self, row_group: usize) -> &[ColumnChunkMetaData] {
        self.file.metadata().row_group(row_group).columns()
    }

    /// The checksums of the segments of one filter, if the file is ours.
    fn checksums(&self, row_group: usize, leaf: usize) -> Option<Vec<u8>> {
        let (all, chunks) = (stored_checksums(self.file.metadata())?, self.chunks(row_group));
        let first = self.segments_before[row_group]
            + chunks[..leaf].iter().map(segment_count).sum::<usize>();
        let own = all.get(first * DIGITS..(first + segment_count(&chunks[leaf])) * DIGITS);
        Some(own.unwrap_or_default().to_vec())
    }
}

/// `ranges` in order, with those that touch or overlap joined.
fn disjoint(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}
