//! Deciding from the log alone which files a filter needs.

mod intervals;
mod json;
mod logged;
mod partitions;
mod scanner;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Field, Result};
use prodelta_expr::{BoundExpr, Bounds, ColumnPath, ColumnStatistics, Statistics};
use prodelta_log::actions::FileList;
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::{TableConfiguration, property};

pub use self::logged::{
    LoggedColumn, LoggedStatistics, StatisticsColumn, row_counts, tight_bounds,
};
pub use self::partitions::parse_partition_values;
use crate::columns::{ReadColumn, UNCOMMITTED};

/// Column statistics for pruning. A *container* is a file, a row group or a page.
#[derive(Debug, Clone)]
pub(crate) struct PruningStatistics {
    pub(crate) containers: usize,
    pub(crate) columns: HashMap<ColumnPath, ColumnStatistics>,
}

impl Statistics for PruningStatistics {
    fn containers(&self) -> usize {
        self.containers
    }

    fn column(&self, path: &ColumnPath) -> Option<ColumnStatistics> {
        self.columns.get(path).cloned()
    }
}

/// Prunes lists of files by their partition values and statistics.
#[derive(Debug, Clone)]
pub struct FileFilter {
    config: Arc<TableConfiguration>,
    filter: BoundExpr,
    partitions: Vec<usize>,
    /// The filter's columns that may have statistics. `logged[i]` locates those of `paths[i]`.
    paths: Vec<ColumnPath>,
    logged: Vec<StatisticsColumn>,
}

impl FileFilter {
    /// `filter` must come from [`bind_filter`](crate::columns::bind_filter).
    pub fn new(config: &Arc<TableConfiguration>, filter: &BoundExpr) -> Self {
        let (mut partitions, mut paths, mut logged) = (Vec::new(), Vec::new(), Vec::new());
        for need in filter.statistics_needs() {
            let column = match ReadColumn::of_filter(config, need.path.column) {
                ReadColumn::Table(index) if config.partition_columns().contains(&index) => {
                    partitions.push(index);
                    None
                }
                ReadColumn::Table(index) => {
                    let field = &config.schema().fields[index];
                    StatisticsColumn::within(field, &need.path.fields, config.mapping())
                }
                ReadColumn::RowId => config.property(property::ROW_ID_COLUMN).and_then(|name| {
                    let stored = Field::new(name, DataType::Long);
                    StatisticsColumn::within(&stored, &[], ColumnMapping::None)
                }),
                _ => None,
            };
            if let Some(mut column) = column {
                column.bounded &= need.bounds;
                paths.push(need.path);
                logged.push(column);
            }
        }
        Self { config: config.clone(), filter: filter.clone(), partitions, paths, logged }
    }

    /// What must be read from a checkpoint to prune its files.
    pub fn detail(&self) -> Detail {
        match self.logged.as_slice() {
            [] => Detail::NoStatistics,
            columns => Detail::Statistics(columns.iter().map(|c| c.path.clone()).collect()),
        }
    }

    /// The files that may hold a matching row.
    pub fn may_match(&self, list: &FileList) -> Result<BooleanBuffer> {
        let mut known = self.known_from_partitions(list);
        if !self.logged.is_empty() {
            let logged = LoggedStatistics::read(list, &self.logged)?;
            for (index, path) in self.paths.iter().enumerate() {
                let mut bounds = logged.bounds(index, &self.logged[index]);
                if ReadColumn::of_filter(&self.config, path.column) == ReadColumn::RowId {
                    let bases = (0..list.len()).map(|row| list.base_row_id(row)).collect();
                    bounds = row_id_bounds(&bounds, &bases, &logged.num_records);
                }
                known.columns.insert(path.clone(), ColumnStatistics::Bounds(bounds));
            }
        }
        Ok(self.filter.prune(&known)?.may_match)
    }

    /// The files whose partition values alone prove that every row matches.
    pub fn must_match(&self, list: &FileList) -> Result<BooleanBuffer> {
        Ok(self.filter.prune(&self.known_from_partitions(list))?.must_match)
    }

    fn known_from_partitions(&self, list: &FileList) -> PruningStatistics {
        let columns = self.partitions.iter().filter_map(|&column| {
            let field = &self.config.schema().fields[column];
            let texts = list.partition_values(field.physical_name(self.config.mapping()));
            // A bad value only turns pruning off, since it may belong to a removed file. If the
            // file is live, reading it reports the error.
            let values = parse_partition_values(texts, field).ok()?;
            Some((ColumnPath { column, fields: Vec::new() }, ColumnStatistics::Constant(values)))
        });
        PruningStatistics { containers: list.len(), columns: columns.collect() }
    }
}

/// Bounds on the stable row IDs of files or row groups, given those on the `stored` IDs.
///
/// A row without a stored ID has a fresh one: its entry in `bases` plus its position. A stored ID
/// was assigned earlier, so it is lower than the fresh ones.
pub(crate) fn row_id_bounds(stored: &Bounds, bases: &Int64Array, rows: &Int64Array) -> Bounds {
    let at = |array: &Int64Array, index| array.is_valid(index).then(|| array.value(index));
    let (stored_min, stored_max) = (stored.min.as_primitive(), stored.max.as_primitive());
    let count = bases.len();
    let min = (0..count).map(|index| match stored.may_have_value.value(index) {
        true => at(stored_min, index),
        false => at(bases, index),
    });
    let max = (0..count).map(|index| {
        let last_fresh = at(bases, index)?.checked_add(at(rows, index)?)?.checked_sub(1)?;
        match at(stored_max, index) {
            Some(stored_max) if !stored.may_have_null.value(index) => Some(stored_max),
            stored_max => Some(stored_max.map_or(last_fresh, |max| max.max(last_fresh))),
        }
    });
    let (min, max): (ArrayRef, ArrayRef) =
        (Arc::new(min.collect::<Int64Array>()), Arc::new(max.collect::<Int64Array>()));
    Bounds {
        min,
        max,
        may_have_null: BooleanBuffer::collect_bool(count, |it| at(bases, it) == Some(UNCOMMITTED)),
        may_have_value: BooleanBuffer::new_set(count),
        may_have_nan: BooleanBuffer::new_unset(count),
    }
}
