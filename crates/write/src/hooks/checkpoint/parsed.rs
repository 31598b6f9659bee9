//! Statistics and partition values in their columns' own types, which spares readers the JSON.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray};
use arrow::buffer::BooleanBuffer;
use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Field, Result};
use prodelta_expr::try_cast_text;
use prodelta_log::actions::FileList;
use prodelta_log::checkpoint::{ParsedColumns, struct_of};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_snapshot::skipping::{LoggedStatistics, StatisticsColumn, tight_bounds};

use crate::files::StatisticsPlan;

/// What goes into `stats_parsed` and `partitionValues_parsed`.
#[derive(Debug)]
pub(super) struct TypedStatistics {
    statistics: Vec<StatisticsColumn>,
    /// By physical name.
    partitions: Vec<(String, DataType)>,
    has_deletion_vectors: bool,
}

impl TypedStatistics {
    pub(super) fn new(config: &TableConfiguration) -> Result<Self> {
        let fields = config.partition_columns().iter();
        let partitions = (fields.map(|&index| &config.schema().fields[index]))
            .filter(|field| field.data_type != DataType::Void)
            .map(|f| (f.physical_name(config.mapping()).to_owned(), f.data_type.clone()));
        let mut statistics: Vec<_> =
            StatisticsColumn::all(config).into_iter().map(|(_, column)| column).collect();
        let plan = StatisticsPlan::new(config)?;
        statistics.retain(|column| plan.covers(&column.path));
        statistics.extend(config.property(property::ROW_ID_COLUMN).and_then(|name| {
            StatisticsColumn::within(&Field::new(name, DataType::Long), &[], ColumnMapping::None)
        }));
        Ok(Self {
            statistics,
            partitions: partitions.collect(),
            has_deletion_vectors: config.protocol().has(Feature::DELETION_VECTORS),
        })
    }

    fn statistics(&self, list: &FileList) -> Result<ArrayRef> {
        let logged = LoggedStatistics::read(list, &self.statistics)?;
        let (mut min, mut max, mut nulls) = (Vec::new(), Vec::new(), Vec::new());
        for (column, values) in self.statistics.iter().zip(logged.columns) {
            nulls.push((column.path.as_slice(), Arc::new(values.null_count) as ArrayRef));
            if column.bounded {
                min.push((column.path.as_slice(), values.min));
                max.push((column.path.as_slice(), values.max));
            }
        }
        let mut columns = vec![("numRecords", Arc::new(logged.num_records) as ArrayRef)];
        for (name, leaves) in [("minValues", min), ("maxValues", max), ("nullCount", nulls)] {
            // Parquet has no struct without fields.
            if !leaves.is_empty() {
                columns.push((name, nested(&leaves, 0)?));
            }
        }
        if self.has_deletion_vectors {
            columns.push(("tightBounds", tight_bounds(list)?));
        }
        let known = BooleanBuffer::collect_bool(list.len(), |row| {
            list.stats().is_some_and(|json| json.is_valid(row))
                || list.stats_parsed().is_some_and(|parsed| parsed.is_valid(row))
        });
        Ok(Arc::new(struct_of(columns, Some(known.into()))?))
    }

    fn partition_values(&self, list: &FileList) -> Result<ArrayRef> {
        let columns = self.partitions.iter().map(|(name, data_type)| {
            let texts: StringViewArray = list.partition_values(name).collect();
            Ok((name.as_str(), try_cast_text(&texts, &data_type.to_arrow())?))
        });
        Ok(Arc::new(struct_of(columns.collect::<Result<_>>()?, None)?))
    }
}

impl ParsedColumns for TypedStatistics {
    fn read(&self, list: &FileList) -> Result<Vec<(&'static str, ArrayRef)>> {
        let mut columns = vec![("stats_parsed", self.statistics(list)?)];
        if !self.partitions.is_empty() {
            columns.push(("partitionValues_parsed", self.partition_values(list)?));
        }
        Ok(columns)
    }
}

/// The structs that hold `leaves`, whose paths are in the schema's order and agree up to `depth`.
fn nested(leaves: &[(&[String], ArrayRef)], depth: usize) -> Result<ArrayRef> {
    if let [(path, values)] = leaves
        && path.len() == depth
    {
        return Ok(values.clone());
    }
    let children = leaves.chunk_by(|(a, _), (b, _)| a.len() > depth + 1 && a[depth] == b[depth]);
    let children =
        children.map(|below| Ok((below[0].0[depth].as_str(), nested(below, depth + 1)?)));
    Ok(Arc::new(struct_of(children.collect::<Result<_>>()?, None)?))
}
