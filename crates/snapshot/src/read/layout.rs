//! Where one file keeps each column, and how to build batches from what it decodes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, Fields, Int64Type, SchemaRef};
use prodelta_expr::padded;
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
    /// The number stored at `root` or, where there is none, the fallback.
    Tracked { root: Option<usize>, fallback: Fallback },
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Fallback {
    Same(i64),
    /// This number plus the row's position in the file.
    CountedFrom(i64),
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
        let finder = Finder { definition, conformer: &conformer, file, stored };
        let sources = columns.iter().map(|column| finder.source(column));
        let sources: Vec<Source> = sources.collect::<Result<_>>()?;
        let mut roots: Vec<usize> = sources.iter().filter_map(Source::root).collect();
        roots.sort_unstable();
        roots.dedup();
        let leaves = roots.iter().flat_map(|&root| leaves_below(stored, root)).collect();
        Ok(Self { conformer, sources, schema: schema_of(definition, columns), roots, leaves })
    }

    pub(super) fn needs_positions(&self) -> bool {
        self.sources.iter().any(|source| {
            matches!(source, Source::Tracked { fallback: Fallback::CountedFrom(_), .. })
        })
    }

    /// The batch for the `decoded` rows, which stand at `positions` if those are needed.
    pub(super) fn assemble(&self, decoded: &RecordBatch, positions: &[i64]) -> Result<RecordBatch> {
        let rows = decoded.num_rows();
        let columns = self.sources.iter().map(|source| self.values(source, decoded, positions));
        let columns = columns.collect::<Result<_>>().map_err(Error::into_corrupt)?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }

    fn values(&self, source: &Source, decoded: &RecordBatch, at: &[i64]) -> Result<ArrayRef> {
        let stored = |root, data_type| {
            let column = decoded.column(self.roots.partition_point(|&other| other < root));
            self.conformer.conform(column, data_type)
        };
        match source {
            Source::Constant(value) => repeat(value, decoded.num_rows()),
            Source::Stored { root, field } => stored(*root, &field.data_type)
                .and_then(|values| padded(values, field))
                .map_err(|error| {
                    error.prefixed(format!("column `{}`", field.name)).with_column(&field.name)
                }),
            Source::Tracked { root, fallback } => {
                let mut values = match *fallback {
                    Fallback::Same(value) => vec![value; decoded.num_rows()],
                    Fallback::CountedFrom(base) => {
                        at.iter().map(|position| base.wrapping_add(*position)).collect()
                    }
                };
                if let Some(root) = root {
                    let kept = stored(*root, &DataType::Long)?;
                    for (value, kept) in values.iter_mut().zip(kept.as_primitive::<Int64Type>()) {
                        *value = kept.unwrap_or(*value);
                    }
                }
                Ok(Arc::new(Int64Array::from(values)))
            }
        }
    }
}

/// Looks for columns in one file and in its log entry.
struct Finder<'a> {
    definition: &'a Definition,
    conformer: &'a Conformer,
    file: &'a DataFile,
    stored: &'a Fields,
}

impl Finder<'_> {
    fn source(&self, column: &Column) -> Result<Source> {
        match column {
            Column::Table(_) | Column::Stored(_) => self.field(&column.field(self.definition)),
            Column::RowId => {
                let fresh = self.file.base_row_id.map(Fallback::CountedFrom);
                self.tracked(property::ROW_ID_COLUMN, fresh)
            }
            Column::RowVersion => {
                let fresh = self.file.default_row_commit_version.map(Fallback::Same);
                self.tracked(property::ROW_VERSION_COLUMN, fresh)
            }
            Column::Position => {
                Ok(Source::Tracked { root: None, fallback: Fallback::CountedFrom(0) })
            }
        }
    }

    fn field(&self, field: &Field) -> Result<Source> {
        // The file decides, not the definition: it may predate a change of partitioning.
        let name = field.physical_name(self.definition.mapping());
        let partitioned_by = self.file.partition_values.iter().map(|(key, _)| key.as_str());
        if find_name(partitioned_by, name).is_some() {
            let text = std::iter::once(self.file.partition_value(name));
            return parse_partition_values(text, field).map(Source::Constant);
        }
        Ok(match self.conformer.find(field, self.stored) {
            Some(root) => Source::Stored { root, field: field.clone() },
            None => Source::Constant(new_null_array(&field.data_type.to_arrow(), 1)),
        })
    }

    /// A column of row tracking, which is stored under the name in table property `key`.
    fn tracked(&self, key: &str, fallback: Option<Fallback>) -> Result<Source> {
        let names = self.stored.iter().map(|field| field.name().as_str());
        Ok(Source::Tracked {
            root: self.definition.property(key).and_then(|name| find_name(names, name)),
            fallback: fallback
                .ok_or_else(|| Error::corrupt("the log gives the file no row IDs"))?,
        })
    }
}

impl Source {
    fn root(&self) -> Option<usize> {
        match self {
            Self::Constant(_) => None,
            Self::Stored { root, .. } => Some(*root),
            Self::Tracked { root, .. } => *root,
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
pub(super) fn leaves_below(fields: &Fields, index: usize) -> Range<usize> {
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
