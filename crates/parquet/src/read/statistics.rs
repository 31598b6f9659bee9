//! The statistics in a file's footer and page index, as Arrow arrays.

use arrow::array::{Array, ArrayRef, UInt64Array};
use arrow::datatypes::Field;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::ParquetMetaData;
use prodelta_core::panics::in_decoder;

use super::ParquetFile;

/// The statistics of one leaf, with an entry for each row group or page. Null means unknown.
#[derive(Debug)]
pub struct LeafStatistics {
    /// The lowest values, in the type that the leaf is decoded to.
    pub min: ArrayRef,
    /// The highest values.
    pub max: ArrayRef,
    /// Whether `min` and `max` follow the order of their type, so that they can be trusted.
    pub is_ordered: bool,
    /// The counts of nulls.
    pub nulls: UInt64Array,
    /// The counts of NaNs.
    pub nans: UInt64Array,
    /// The counts of rows.
    pub rows: Vec<u64>,
}

/// Reads the statistics of one leaf outside any list or map. Damaged ones give `None`.
#[derive(Debug)]
pub struct StatisticsReader<'a> {
    footer: &'a ParquetMetaData,
    leaf: usize,
    converter: StatisticsConverter<'a>,
}

impl ParquetFile {
    /// The statistics of the leaf at position `leaf`, which is decoded as `field`.
    pub fn statistics<'a>(&'a self, leaf: usize, field: &'a Field) -> Option<StatisticsReader<'a>> {
        let (footer, file) = (self.metadata(), self.metadata().file_metadata());
        let converter = StatisticsConverter::from_column_index(leaf, field, file.schema_descr())
            .ok()?
            .with_missing_null_counts_as_zero(false)
            .with_column_orders(file.column_orders().map(Vec::as_slice));
        Some(StatisticsReader { footer, leaf, converter })
    }
}

impl StatisticsReader<'_> {
    /// An entry for each row group.
    pub fn of_row_groups(&self) -> Option<LeafStatistics> {
        let (converter, groups) = (&self.converter, self.footer.row_groups());
        Some(LeafStatistics {
            min: in_decoder(|| converter.row_group_mins(groups)).ok()?,
            max: in_decoder(|| converter.row_group_maxes(groups)).ok()?,
            is_ordered: self.is_ordered(),
            nulls: converter.row_group_null_counts(groups).ok()?,
            nans: converter.row_group_nan_counts(groups).ok()?,
            rows: groups.iter().map(|group| group.num_rows().cast_unsigned()).collect(),
        })
    }

    /// An entry for each page of `row_group`, if the page index was read.
    pub fn of_pages(&self, row_group: usize) -> Option<LeafStatistics> {
        let (converter, groups) = (&self.converter, [row_group]);
        let index = self.footer.page_index()?.as_ref();
        let pages = index.page_locations(row_group, self.leaf)?;
        let starts = pages.iter().map(|page| page.first_row_index);
        let ends = starts.clone().skip(1).chain([self.footer.row_group(row_group).num_rows()]);
        let rows = starts.zip(ends).map(|(start, end)| u64::try_from(end.checked_sub(start)?).ok());
        let found = LeafStatistics {
            min: in_decoder(|| converter.data_page_mins(index, &groups)).ok()?,
            max: in_decoder(|| converter.data_page_maxes(index, &groups)).ok()?,
            is_ordered: self.is_ordered(),
            nulls: converter.data_page_null_counts(index, &groups).ok()?,
            nans: converter.data_page_nan_counts(index, &groups).ok()?,
            rows: rows.collect::<Option<_>>()?,
        };
        let lengths = [found.min.len(), found.max.len(), found.nulls.len(), found.nans.len()];
        (lengths == [pages.len(); 4]).then_some(found)
    }

    /// INT96 has no order, and early writers compared bytes as signed.
    fn is_ordered(&self) -> bool {
        self.footer.row_groups().iter().all(|group| {
            let chunk = group.column(self.leaf);
            match chunk.column_type() {
                PhysicalType::INT96 => false,
                PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY => chunk
                    .statistics()
                    .is_none_or(|s| s.min_bytes_opt().is_none() || !s.is_min_max_deprecated()),
                _ => true,
            }
        })
    }
}
