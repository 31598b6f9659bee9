//! Pruning by a filter by a Parquet file's own statistics: first its row groups, then their pages.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{Array, UInt64Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType as ArrowType, FieldRef};
use prodelta_core::{DataType, Result};
use prodelta_expr::{BoundExpr, Bounds, ColumnPath, ColumnStatistics, Verdict};
use prodelta_parquet::{LeafStatistics, ParquetFile, StatisticsReader};

use super::layout::{Fallback, FileColumns, StoredField, ValueSource, leaves_below, repeat};
use crate::skipping::{PruningStatistics, row_id_bounds};

/// A filter, with the layout of its columns in one file.
pub(super) struct FooterPruner<'a> {
    pub(super) parquet: &'a ParquetFile,
    pub(super) layout: &'a FileColumns,
    pub(super) filter: &'a BoundExpr,
}

/// A Parquet column outside any list or map.
pub(super) struct Leaf {
    pub(super) index: usize,
    pub(super) stored: FieldRef,
    pub(super) data_type: DataType,
}

impl FooterPruner<'_> {
    /// `spans` are the positions of each row group's rows.
    pub(super) fn row_groups(&self, spans: &[Range<u64>]) -> Result<Verdict> {
        let mut known = self.constants(spans.len())?;
        for need in self.filter.statistics_needs() {
            let bounds = match &self.layout.sources[need.path.column] {
                ValueSource::Tracked { root, fallback: Fallback::CountedFrom(base) } => {
                    self.row_id_bounds(*root, *base, spans)
                }
                _ => self.leaf(&need.path).and_then(|leaf| self.row_group_bounds(&leaf)),
            };
            if let Some(bounds) = bounds {
                known.columns.insert(need.path, ColumnStatistics::Bounds(bounds));
            }
        }
        self.filter.prune(&known)
    }

    /// The leaves whose page statistics [`Self::pages`] can use.
    pub(super) fn pruned_leaves(&self) -> Vec<usize> {
        let needs = self.filter.statistics_needs();
        needs.iter().filter_map(|need| Some(self.leaf(&need.path)?.index)).collect()
    }

    /// The rows of a row group that lie on pages without a match.
    ///
    /// Each column has its own page breaks, so each prunes with the others unknown.
    pub(super) fn pages(&self, row_group: usize) -> Result<Vec<Range<usize>>> {
        let mut skipped = Vec::new();
        for need in self.filter.statistics_needs() {
            let Some(leaf) = self.leaf(&need.path) else { continue };
            let Some(pages) = self.statistics(&leaf).and_then(|it| it.of_pages(row_group)) else {
                continue;
            };
            let mut known = self.constants(pages.rows.len())?;
            known.columns.insert(need.path, ColumnStatistics::Bounds(self.bounds(&leaf, &pages)));
            let mut first = 0;
            for (may_match, rows) in self.filter.prune(&known)?.may_match.iter().zip(&pages.rows) {
                let page = first..first + *rows as usize;
                first = page.end;
                skipped.extend((!may_match).then_some(page));
            }
        }
        Ok(skipped)
    }

    fn constants(&self, containers: usize) -> Result<PruningStatistics> {
        let mut columns = HashMap::new();
        for (column, source) in self.layout.sources.iter().enumerate() {
            if let ValueSource::Constant(value) = source {
                let values = ColumnStatistics::Constant(repeat(value, containers)?);
                columns.insert(ColumnPath { column, fields: Vec::new() }, values);
            }
        }
        Ok(PruningStatistics { containers, columns })
    }

    pub(super) fn leaf(&self, path: &ColumnPath) -> Option<Leaf> {
        match &self.layout.sources[path.column] {
            ValueSource::Stored { root, field } => {
                self.leaf_at(*root, &field.data_type, &path.fields)
            }
            _ => None,
        }
    }

    fn leaf_at(&self, root: usize, data_type: &DataType, path: &[usize]) -> Option<Leaf> {
        let roots = self.parquet.schema().fields();
        let first_leaf = leaves_below(roots, root).start;
        let column = StoredField { first_leaf, stored: &roots[root], data_type };
        let StoredField { first_leaf: index, stored, data_type } =
            column.descend(path, &self.layout.conformer).ok()?;
        let leaf = Leaf { index, stored: stored.clone(), data_type: data_type.clone() };
        (!stored.data_type().is_nested()).then_some(leaf)
    }

    fn statistics<'a>(&'a self, leaf: &'a Leaf) -> Option<StatisticsReader<'a>> {
        self.parquet.statistics(leaf.index, &leaf.stored)
    }

    fn row_group_bounds(&self, leaf: &Leaf) -> Option<Bounds> {
        Some(self.bounds(leaf, &self.statistics(leaf)?.of_row_groups()?))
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

    fn bounds(&self, leaf: &Leaf, measured: &LeafStatistics) -> Bounds {
        let count = measured.rows.len();
        let typed = |stored| {
            let converted = self.layout.conformer.conform(stored, &leaf.data_type).ok();
            let trusted = converted.filter(|_| measured.is_ordered && !leaf.data_type.is_spatial());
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
