//! Where one file keeps each column, and how to build batches from what it decodes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, FieldRef, Fields, Int64Type, SchemaRef};
use prodelta_core::schema::find_name;
use prodelta_core::{DataType, Error, Field, Result};
use prodelta_expr::{ColumnPath, padded};
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_parquet::{Calendar, ParquetFile};

use super::UNCOMMITTED;
use super::conform::{Conformer, StoredNames};
use super::{ReadColumn, schema_of};
use crate::skipping::parse_partition_values;

/// Where the values of a column come from.
#[derive(Debug, Clone)]
pub(super) enum ValueSource {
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
pub(super) struct FileColumns {
    /// It is never lossy, as it also converts bounds, which may be cut within a character.
    pub(super) conformer: Conformer,
    /// Whether the rows get U+FFFD for bytes that are not UTF-8.
    pub(super) is_lossy: bool,
    pub(super) sources: Vec<ValueSource>,
    schema: SchemaRef,
    /// The top-level columns to decode, in the file's order.
    roots: Vec<usize>,
    /// The Parquet columns below them.
    pub(super) leaves: Vec<usize>,
}

impl FileColumns {
    /// With `parts`, only those fields of the columns are decoded, and the others are null.
    pub(super) fn new(
        config: &TableConfiguration,
        columns: &[ReadColumn],
        parts: Option<&[ColumnPath]>,
        file: &DataFile,
        parquet: &ParquetFile,
    ) -> Result<Self> {
        let calendar = Calendar::of(parquet.metadata().file_metadata());
        let conformer = Conformer { mapping: config.mapping(), calendar, is_lossy: false };
        let stored = parquet.schema().fields();
        let finder = Finder { config, names: conformer.names_in(stored), file, stored };
        let sources = columns.iter().map(|column| finder.source(column));
        let sources: Vec<ValueSource> = sources.collect::<Result<_>>()?;
        let mut roots: Vec<usize> = sources.iter().filter_map(ValueSource::root).collect();
        roots.sort_unstable();
        roots.dedup();
        let of_roots = leaf_ranges(stored);
        let mut leaves: Vec<usize> = match parts {
            None => roots.iter().flat_map(|&root| of_roots[root].clone()).collect(),
            Some(parts) => {
                let of_part = |part: &ColumnPath| match &sources[part.column] {
                    ValueSource::Stored { root, field } => {
                        let column = StoredField {
                            first_leaf: of_roots[*root].start,
                            stored: &stored[*root],
                            data_type: &field.data_type,
                        };
                        // If the file lacks the field, the struct around it is read.
                        column.descend(&part.fields, &conformer).unwrap_or_else(|it| it).leaves()
                    }
                    other => other.root().map_or(0..0, |root| of_roots[root].clone()),
                };
                parts.iter().flat_map(of_part).collect()
            }
        };
        leaves.sort_unstable();
        leaves.dedup();
        let schema = schema_of(config, columns);
        Ok(Self { conformer, is_lossy: true, sources, schema, roots, leaves })
    }

    pub(super) fn needs_positions(&self) -> bool {
        self.sources.iter().any(|source| {
            matches!(source, ValueSource::Tracked { fallback: Fallback::CountedFrom(_), .. })
        })
    }

    /// The batch for the `decoded` rows, which stand at `positions` if those are needed.
    pub(super) fn assemble(&self, decoded: &RecordBatch, positions: &[i64]) -> Result<RecordBatch> {
        let rows = decoded.num_rows();
        let conformer = Conformer { is_lossy: self.is_lossy, ..self.conformer.clone() };
        let columns = self.sources.iter().map(|it| self.values(it, &conformer, decoded, positions));
        let columns = columns.collect::<Result<_>>().map_err(Error::into_corrupt)?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }

    fn values(
        &self,
        source: &ValueSource,
        conformer: &Conformer,
        decoded: &RecordBatch,
        at: &[i64],
    ) -> Result<ArrayRef> {
        let stored = |root, data_type| {
            let column = decoded.column(self.roots.partition_point(|&other| other < root));
            conformer.conform(column, data_type)
        };
        match source {
            ValueSource::Constant(value) => repeat(value, decoded.num_rows()),
            ValueSource::Stored { root, field } => stored(*root, &field.data_type)
                .and_then(|values| padded(values, field))
                .map_err(|error| {
                    error.prefixed(format!("column `{}`", field.name)).with_column(&field.name)
                }),
            ValueSource::Tracked { root, fallback } => {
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
    config: &'a TableConfiguration,
    names: StoredNames,
    file: &'a DataFile,
    stored: &'a Fields,
}

impl Finder<'_> {
    fn source(&self, column: &ReadColumn) -> Result<ValueSource> {
        let is_uncommitted = self.file.base_row_id == Some(UNCOMMITTED);
        match column {
            ReadColumn::Table(_) | ReadColumn::Stored(_) => self.field(&column.field(self.config)),
            ReadColumn::RowId if is_uncommitted => self.stored_only(property::ROW_ID_COLUMN),
            ReadColumn::RowVersion if is_uncommitted => {
                self.stored_only(property::ROW_VERSION_COLUMN)
            }
            ReadColumn::RowId => {
                let fresh = self.file.base_row_id.map(Fallback::CountedFrom);
                self.tracked(property::ROW_ID_COLUMN, fresh)
            }
            ReadColumn::RowVersion => {
                let fresh = self.file.default_row_commit_version.map(Fallback::Same);
                self.tracked(property::ROW_VERSION_COLUMN, fresh)
            }
            ReadColumn::Position => {
                Ok(ValueSource::Tracked { root: None, fallback: Fallback::CountedFrom(0) })
            }
        }
    }

    fn field(&self, field: &Field) -> Result<ValueSource> {
        field.check_known_type()?;
        // The file decides, not the configuration: it may predate a change of partitioning.
        let name = field.physical_name(self.config.mapping());
        let partitioned_by = self.file.partition_values.iter().map(|(key, _)| key.as_str());
        if find_name(partitioned_by, name).is_some() {
            let text = std::iter::once(self.file.partition_value(name));
            return parse_partition_values(text, field).map(ValueSource::Constant);
        }
        Ok(match self.names.find(field) {
            Some(root) => ValueSource::Stored { root, field: field.clone() },
            None => ValueSource::Constant(new_null_array(&field.data_type.to_arrow(), 1)),
        })
    }

    /// A column of row tracking that is null where the file stores no value.
    fn stored_only(&self, key: &str) -> Result<ValueSource> {
        self.field(&Field::new(self.config.property(key).unwrap_or_default(), DataType::Long))
    }

    /// A column of row tracking, which is stored under the name in table property `key`.
    fn tracked(&self, key: &str, fallback: Option<Fallback>) -> Result<ValueSource> {
        let names = self.stored.iter().map(|field| field.name().as_str());
        Ok(ValueSource::Tracked {
            root: self.config.property(key).and_then(|name| find_name(names, name)),
            fallback: fallback
                .ok_or_else(|| Error::corrupt("the log gives the file no row IDs"))?,
        })
    }
}

impl ValueSource {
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

/// [`leaves_below`] for each of `fields`.
fn leaf_ranges(fields: &Fields) -> Vec<Range<usize>> {
    let mut end = 0;
    let ranges = fields.iter().map(|field| {
        let start = end;
        end += leaf_count(field.data_type());
        start..end
    });
    ranges.collect()
}

/// A column or a struct's field, as one file stores it.
#[derive(Clone, Copy)]
pub(super) struct StoredField<'a> {
    pub(super) first_leaf: usize,
    pub(super) stored: &'a FieldRef,
    /// Its type in the table.
    pub(super) data_type: &'a DataType,
}

impl StoredField<'_> {
    /// The field at `path` within this one. The error is the last field on the way that is stored.
    pub(super) fn descend(self, path: &[usize], conformer: &Conformer) -> Result<Self, Self> {
        path.iter().try_fold(self, |parent, &at| parent.child(at, conformer).ok_or(parent))
    }

    fn child(self, position: usize, conformer: &Conformer) -> Option<Self> {
        let (DataType::Struct(schema), ArrowType::Struct(fields)) =
            (self.data_type, self.stored.data_type())
        else {
            return None;
        };
        let field = schema.fields.get(position)?;
        let found = conformer.names_in(fields).find(field)?;
        let first_leaf = self.first_leaf + leaves_below(fields, found).start;
        Some(Self { first_leaf, stored: &fields[found], data_type: &field.data_type })
    }

    fn leaves(self) -> Range<usize> {
        self.first_leaf..self.first_leaf + leaf_count(self.stored.data_type())
    }
}

fn leaf_count(data_type: &ArrowType) -> usize {
    match data_type {
        ArrowType::Struct(fields) => fields.iter().map(|f| leaf_count(f.data_type())).sum(),
        ArrowType::List(inner) | ArrowType::Map(inner, _) => leaf_count(inner.data_type()),
        _ => 1,
    }
}
