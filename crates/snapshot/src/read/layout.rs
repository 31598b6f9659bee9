//! Where one file keeps each column, and how to build batches from what it decodes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, Int64Type, SchemaRef};
use prodelta_log::actions::DataFile;
use prodelta_log::definition::{Definition, property};
use prodelta_log::parquet_file::ParquetFile;
use prodelta_log::schema::find_name;
use prodelta_log::{DataType, Error, Field, Result};

use super::calendar::Calendar;
use super::conform::Conformer;
use super::{Column, schema_of};
use crate::skipping::parse_partition_values;

/// Where the values of a column come from.
#[derive(Debug, Clone)]
pub(super) enum Source {
    /// One value for all rows: a partition value, or the null of a column that the file lacks.
    Constant(ArrayRef),
    /// The file's top-level column at `root`.
    Stored { root: usize, field: Field },
    /// The value stored at `root` or, where that is null, `start + step * position`.
    Counted { root: Option<usize>, start: i64, step: i64 },
}

/// Some columns of one file.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) conformer: Conformer,
    pub(super) sources: Vec<Source>,
    schema: SchemaRef,
    /// The top-level columns to decode, in the file's order.
    roots: Vec<usize>,
    /// The Parquet columns below them.
    pub(super) leaves: Vec<usize>,
}

impl Layout {
    pub(super) fn new(
        definition: &Definition,
        columns: &[Column],
        file: &DataFile,
        parquet: &ParquetFile,
    ) -> Result<Self> {
        let calendar = Calendar::of(parquet.metadata().file_metadata());
        let conformer = Conformer { mapping: definition.mapping(), calendar };
        let stored = parquet.schema().fields();
        let tracked = |key, start: Option<i64>, step| {
            let names = stored.iter().map(|field| field.name().as_str());
            Ok(Source::Counted {
                root: definition.property(key).and_then(|name| find_name(names, name)),
                start: start.ok_or_else(|| Error::corrupt("the log gives the file no row IDs"))?,
                step,
            })
        };
        let sources = columns.iter().map(|column| match column {
            Column::RowId => tracked(property::ROW_ID_COLUMN, file.base_row_id, 1),
            Column::RowVersion => {
                tracked(property::ROW_VERSION_COLUMN, file.default_row_commit_version, 0)
            }
            Column::Position => Ok(Source::Counted { root: None, start: 0, step: 1 }),
            Column::Table(_) | Column::Stored(_) => {
                let field = column.field(definition).into_owned();
                // The file decides, not the definition: it may predate a change of partitioning.
                let name = field.physical_name(definition.mapping());
                if find_name(file.partition_values.iter().map(|(k, _)| k.as_str()), name).is_some()
                {
                    let text = std::iter::once(file.partition_value(name));
                    return parse_partition_values(text, &field).map(Source::Constant);
                }
                Ok(match conformer.find(&field, stored) {
                    Some(root) => Source::Stored { root, field },
                    None => Source::Constant(new_null_array(&field.data_type.to_arrow(), 1)),
                })
            }
        });
        let sources: Vec<Source> = sources.collect::<Result<_>>()?;
        let mut roots: Vec<usize> = sources.iter().filter_map(Source::root).collect();
        roots.sort_unstable();
        roots.dedup();
        let leaves = roots.iter().flat_map(|&root| leaves_below(stored, root)).collect();
        Ok(Self { conformer, sources, schema: schema_of(definition, columns), roots, leaves })
    }

    pub(super) fn needs_positions(&self) -> bool {
        self.sources.iter().any(|source| matches!(source, Source::Counted { step: 1.., .. }))
    }

    /// The batch for the `decoded` rows, which stand at `positions` if those are needed.
    pub(super) fn assemble(&self, decoded: &RecordBatch, positions: &[i64]) -> Result<RecordBatch> {
        let rows = decoded.num_rows();
        let stored = |root| decoded.column(self.roots.partition_point(|&other| other < root));
        let columns = self.sources.iter().map(|source| match source {
            Source::Constant(value) => repeat(value, rows),
            Source::Stored { root, field } => {
                self.conformer.conform(stored(*root), &field.data_type).map_err(|error| {
                    error.prefixed(format!("column `{}`", field.name)).with_column(&field.name)
                })
            }
            Source::Counted { root, start, step } => {
                let mut values: Vec<i64> = match step {
                    0 => vec![*start; rows],
                    _ => positions.iter().map(|position| start.wrapping_add(*position)).collect(),
                };
                if let Some(root) = root {
                    let kept = self.conformer.conform(stored(*root), &DataType::Long)?;
                    for (value, kept) in values.iter_mut().zip(kept.as_primitive::<Int64Type>()) {
                        *value = kept.unwrap_or(*value);
                    }
                }
                Ok(Arc::new(Int64Array::from(values)) as ArrayRef)
            }
        });
        let columns = columns.collect::<Result<_>>().map_err(Error::into_corrupt)?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

impl Source {
    fn root(&self) -> Option<usize> {
        match self {
            Self::Constant(_) => None,
            Self::Stored { root, .. } => Some(*root),
            Self::Counted { root, .. } => *root,
        }
    }
}

/// The one value in `value`, `count` times.
pub(super) fn repeat(value: &ArrayRef, count: usize) -> Result<ArrayRef> {
    if value.logical_null_count() > 0 {
        return Ok(new_null_array(value.data_type(), count));
    }
    Ok(take(value, &UInt32Array::from(vec![0; count]), None)?)
}

/// The positions of the Parquet columns below `fields[index]`, counted from the first field's.
pub(super) fn leaves_below(fields: &arrow::datatypes::Fields, index: usize) -> Range<usize> {
    let first = fields[..index].iter().map(|field| leaf_count(field.data_type())).sum();
    first..first + leaf_count(fields[index].data_type())
}

fn leaf_count(data_type: &ArrowType) -> usize {
    match data_type {
        ArrowType::Struct(fields) => fields.iter().map(|f| leaf_count(f.data_type())).sum(),
        ArrowType::List(inner) | ArrowType::Map(inner, _) => leaf_count(inner.data_type()),
        _ => 1,
    }
}
