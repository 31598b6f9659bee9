//! Judging a filter by a Parquet file's own statistics: first its row groups, then their pages.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt64Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType as ArrowType, FieldRef};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type as PhysicalType;
use prodelta_expr::{BoundExpr, Bounds, ColumnPath, ColumnStatistics, Verdict};
use prodelta_log::panics::in_decoder;
use prodelta_log::parquet_file::ParquetFile;
use prodelta_log::{DataType, Result};

use super::layout::{Fallback, Layout, Source, leaves_below, repeat};
use crate::skipping::{Known, row_id_bounds};

/// A filter, with the layout of its columns in one file.
pub(super) struct FooterJudge<'a> {
    pub(super) parquet: &'a ParquetFile,
    pub(super) layout: &'a Layout,
    pub(super) filter: &'a BoundExpr,
}

/// A Parquet column outside any list or map.
struct Leaf {
    index: usize,
    stored: FieldRef,
    data_type: DataType,
}

/// The statistics of a leaf's row groups or pages.
struct Measured {
    min: ArrayRef,
    max: ArrayRef,
    nulls: UInt64Array,
    nans: UInt64Array,
    rows: Vec<u64>,
}

impl FooterJudge<'_> {
    /// `spans` are the positions of each row group's rows.
    pub(super) fn row_groups(&self, spans: &[Range<u64>]) -> Result<Verdict> {
        let mut known = self.constants(spans.len())?;
        for need in self.filter.statistics_needs() {
            let bounds = match &self.layout.sources[need.path.column] {
                Source::Tracked { root, fallback: Fallback::CountedFrom(base) } => {
                    self.row_id_bounds(*root, *base, spans)
                }
                _ => self.leaf(&need.path).and_then(|leaf| self.row_group_bounds(&leaf)),
            };
            if let Some(bounds) = bounds {
                known.columns.insert(need.path, ColumnStatistics::Bounds(bounds));
            }
        }
        self.filter.judge(&known)
    }

    /// The leaves whose page statistics [`Self::pages`] can use.
    pub(super) fn judged_leaves(&self) -> Vec<usize> {
        let needs = self.filter.statistics_needs();
        needs.iter().filter_map(|need| Some(self.leaf(&need.path)?.index)).collect()
    }

    /// The rows of a row group that lie on pages without a match.
    ///
    /// Each column has its own page breaks, so each is judged with the others unknown.
    pub(super) fn pages(&self, row_group: usize) -> Result<Vec<Range<usize>>> {
        let mut skipped = Vec::new();
        for need in self.filter.statistics_needs() {
            let Some(leaf) = self.leaf(&need.path) else { continue };
            let Some(pages) = self.measure_pages(&leaf, row_group) else { continue };
            let mut known = self.constants(pages.rows.len())?;
            known.columns.insert(need.path, ColumnStatistics::Bounds(self.bounds(&leaf, &pages)));
            let mut first = 0;
            for (may_match, rows) in self.filter.judge(&known)?.may_match.iter().zip(&pages.rows) {
                let page = first..first + *rows as usize;
                first = page.end;
                skipped.extend((!may_match).then_some(page));
            }
        }
        Ok(skipped)
    }

    fn constants(&self, containers: usize) -> Result<Known> {
        let mut columns = HashMap::new();
        for (column, source) in self.layout.sources.iter().enumerate() {
            if let Source::Constant(value) = source {
                let values = ColumnStatistics::Constant(repeat(value, containers)?);
                columns.insert(ColumnPath { column, fields: Vec::new() }, values);
            }
        }
        Ok(Known { containers, columns })
    }

    fn leaf(&self, path: &ColumnPath) -> Option<Leaf> {
        match &self.layout.sources[path.column] {
            Source::Stored { root, field } => self.leaf_at(*root, &field.data_type, &path.fields),
            _ => None,
        }
    }

    fn leaf_at(&self, root: usize, data_type: &DataType, path: &[usize]) -> Option<Leaf> {
        let roots = self.parquet.schema().fields();
        let (mut index, mut stored) = (leaves_below(roots, root).start, &roots[root]);
        let mut data_type = data_type;
        for &position in path {
            let (DataType::Struct(schema), ArrowType::Struct(fields)) =
                (data_type, stored.data_type())
            else {
                return None;
            };
            let field = schema.fields.get(position)?;
            let found = self.layout.conformer.find(field, fields)?;
            index += leaves_below(fields, found).start;
            (stored, data_type) = (&fields[found], &field.data_type);
        }
        let leaf = Leaf { index, stored: stored.clone(), data_type: data_type.clone() };
        (!stored.data_type().is_nested()).then_some(leaf)
    }

    fn converter<'a>(&'a self, leaf: &'a Leaf) -> Option<StatisticsConverter<'a>> {
        let file = self.parquet.metadata().file_metadata();
        let converter =
            StatisticsConverter::from_column_index(leaf.index, &leaf.stored, file.schema_descr());
        let orders = file.column_orders().map(Vec::as_slice);
        Some(converter.ok()?.with_missing_null_counts_as_zero(false).with_column_orders(orders))
    }

    fn row_group_bounds(&self, leaf: &Leaf) -> Option<Bounds> {
        let (converter, groups) = (self.converter(leaf)?, self.parquet.metadata().row_groups());
        let measured = Measured {
            min: in_decoder(|| converter.row_group_mins(groups)).ok()?,
            max: in_decoder(|| converter.row_group_maxes(groups)).ok()?,
            nulls: converter.row_group_null_counts(groups).ok()?,
            nans: converter.row_group_nan_counts(groups).ok()?,
            rows: groups.iter().map(|group| group.num_rows().cast_unsigned()).collect(),
        };
        Some(self.bounds(leaf, &measured))
    }

    fn row_id_bounds(
        &self,
        root: Option<usize>,
        base: i64,
        spans: &[Range<u64>],
    ) -> Option<Bounds> {
        let stored = match root {
            Some(root) => self.row_group_bounds(&self.leaf_at(root, &DataType::Long, &[])?)?,
            None => all_null(spans.len()),
        };
        let firsts = spans.iter().map(|span| base.checked_add_unsigned(span.start)).collect();
        let counts = spans.iter().map(|span| (span.end - span.start).cast_signed()).collect();
        Some(row_id_bounds(&stored, &firsts, &counts))
    }

    fn measure_pages(&self, leaf: &Leaf, row_group: usize) -> Option<Measured> {
        let (metadata, groups) = (self.parquet.metadata(), [row_group]);
        let (converter, index) = (self.converter(leaf)?, metadata.page_index()?.as_ref());
        let pages = index.page_locations(row_group, leaf.index)?;
        let starts = pages.iter().map(|page| page.first_row_index);
        let ends = starts.clone().skip(1).chain([metadata.row_group(row_group).num_rows()]);
        let rows = starts.zip(ends).map(|(start, end)| u64::try_from(end.checked_sub(start)?).ok());
        let measured = Measured {
            min: in_decoder(|| converter.data_page_mins(index, &groups)).ok()?,
            max: in_decoder(|| converter.data_page_maxes(index, &groups)).ok()?,
            nulls: converter.data_page_null_counts(index, &groups).ok()?,
            nans: converter.data_page_nan_counts(index, &groups).ok()?,
            rows: rows.collect::<Option<_>>()?,
        };
        let lengths =
            [measured.min.len(), measured.max.len(), measured.nulls.len(), measured.nans.len()];
        (lengths == [pages.len(); 4]).then_some(measured)
    }

    fn bounds(&self, leaf: &Leaf, measured: &Measured) -> Bounds {
        let count = measured.rows.len();
        let typed = |stored| {
            let converted = self.layout.conformer.conform(stored, &leaf.data_type).ok();
            let trusted = converted.filter(|_| self.is_ordered(leaf));
            trusted.unwrap_or_else(|| new_null_array(&leaf.data_type.to_arrow(), count))
        };
        let unless = |counts: &UInt64Array, wanted: &dyn Fn(usize) -> u64| {
            BooleanBuffer::collect_bool(count, |i| {
                counts.is_null(i) || counts.value(i) != wanted(i)
            })
        };
        Bounds {
            min: typed(&measured.min),
            max: typed(&measured.max),
            may_have_null: unless(&measured.nulls, &|_| 0),
            may_have_value: unless(&measured.nulls, &|i| measured.rows[i]),
            may_have_nan: unless(&measured.nans, &|_| 0),
        }
    }

    /// INT96 has no order, and early writers compared bytes as signed.
    fn is_ordered(&self, leaf: &Leaf) -> bool {
        self.parquet.metadata().row_groups().iter().all(|group| {
            let chunk = group.column(leaf.index);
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

fn all_null(containers: usize) -> Bounds {
    let unknown = new_null_array(&ArrowType::Int64, containers);
    Bounds {
        min: unknown.clone(),
        max: unknown,
        may_have_null: BooleanBuffer::new_set(containers),
        may_have_value: BooleanBuffer::new_unset(containers),
        may_have_nan: BooleanBuffer::new_unset(containers),
    }
}
