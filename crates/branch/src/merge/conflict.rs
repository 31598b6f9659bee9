//! Conflicts as rows. Each conflict has three: the base's, the source's and the target's.

use std::num::NonZero;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use prodelta_core::{Error, Result};
use prodelta_zset::hash_rows;

use super::decide::{KeyConflict, MergeResult};
use super::rows::MergeShape;

pub(super) const DELETED: &str = "_deleted";
pub(super) const ID: &str = "_conflict_id";
/// The columns that follow the table's.
pub(super) const CONFLICT_COLUMNS: [&str; 4] = ["_side", DELETED, "_conflicting_columns", ID];
pub(super) const SIDES: [&str; 3] = ["base", "source", "target"];

/// A row that both sides of a merge changed, in ways that do not combine.
#[derive(Debug, Clone)]
pub struct Conflict {
    rows: RecordBatch,
    shape: Arc<MergeShape>,
}

/// What a caller's function makes of a [`Conflict`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Resolution {
    /// The source's row, or none if it deleted it.
    Source,
    /// The target's row, or none if it deleted it.
    Target,
    /// No row.
    Delete,
    /// This row, which has the table's columns and the conflict's key.
    Row(RecordBatch),
    /// Leave it to the strategy.
    Unresolved,
}

impl Conflict {
    pub(super) fn new(rows: RecordBatch, shape: &Arc<MergeShape>) -> Self {
        Self { rows, shape: shape.clone() }
    }

    /// The key, as one row.
    pub fn key(&self) -> RecordBatch {
        self.row(0, &self.shape.key)
    }

    /// The columns that got two values, or that one side edited while the other deleted the row.
    pub fn columns(&self) -> Vec<String> {
        let listed = self.rows.column(self.width() + 2).as_string_view().value(0);
        serde_json::from_str(listed).unwrap_or_default()
    }

    /// The row before either side changed it, unless both added it.
    pub fn base(&self) -> Option<RecordBatch> {
        self.side(0)
    }

    /// The source's row, unless it deleted it.
    pub fn source(&self) -> Option<RecordBatch> {
        self.side(1)
    }

    /// The target's row, unless it deleted it.
    pub fn target(&self) -> Option<RecordBatch> {
        self.side(2)
    }

    fn side(&self, row: usize) -> Option<RecordBatch> {
        let is_absent = self.rows.column(self.width() + 1).as_boolean().value(row);
        (!is_absent).then(|| self.row(row, &Vec::from_iter(0..self.width())))
    }

    fn row(&self, row: usize, columns: &[usize]) -> RecordBatch {
        let row = self.rows.slice(row, 1);
        row.project(columns).unwrap_or(row)
    }

    fn width(&self) -> usize {
        self.shape.schema.fields().len()
    }
}

pub(super) fn conflict_schema(table: &Schema) -> SchemaRef {
    let types = [DataType::Utf8View, DataType::Boolean, DataType::Utf8View, DataType::Utf8View];
    let ours = CONFLICT_COLUMNS
        .into_iter()
        .zip(types)
        .map(|(name, of)| Arc::new(Field::new(name, of, true)));
    Arc::new(Schema::new(Vec::from_iter(table.fields().iter().cloned().chain(ours))))
}

/// Formats a conflict's ID. The leading letter keeps a spreadsheet from taking it for a number.
fn id_text(id: NonZero<u32>) -> String {
    format!("c{id:08x}")
}

pub(super) fn parse_id(text: &str) -> Result<NonZero<u32>> {
    let id = text.strip_prefix('c').and_then(|digits| u32::from_str_radix(digits, 16).ok());
    id.and_then(NonZero::new).ok_or_else(|| Error::invalid(format!("`{text}` is no `{ID}`")))
}

impl MergeResult {
    /// For each of `conflicts`, a number that changes when one of its rows does.
    pub(super) fn conflict_ids(&self, conflicts: &[KeyConflict]) -> Result<Vec<NonZero<u32>>> {
        let rows: UInt32Array =
            conflicts.iter().flat_map(|conflict| conflict.rows.all().map(|row| *row)).collect();
        let hashes = hash_rows(&take_arrays(self.rows.columns(), &rows, None)?, rows.len())?;
        let ids = hashes.chunks(SIDES.len()).map(|sides| {
            let mixed = sides.iter().fold(0_u64, |mixed, hash| mixed.rotate_left(21) ^ hash);
            NonZero::new(mixed as u32).unwrap_or(NonZero::<u32>::MIN)
        });
        Ok(ids.collect())
    }

    /// Three rows for each of `conflicts`. A side that has no row gets the key, and nulls.
    pub(super) fn conflict_rows(&self, conflicts: &[KeyConflict]) -> Result<RecordBatch> {
        let sides = || {
            conflicts.iter().flat_map(|conflict| conflict.rows.all().map(|row| (conflict, *row)))
        };
        let rows: UInt32Array = sides().map(|(_, row)| row).collect();
        let keys: UInt32Array =
            sides().map(|(conflict, row)| row.unwrap_or(conflict.key_row)).collect();
        let columns = self.rows.columns().iter().enumerate().map(|(column, values)| {
            take(values, if self.shape.key.contains(&column) { &keys } else { &rows }, None)
        });
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        let schema = &self.shape.schema;
        let listed = |conflict: &KeyConflict| {
            let names = conflict.columns.iter().map(|&column| schema.field(column).name().as_str());
            serde_json::Value::from_iter(names).to_string()
        };
        let ids =
            self.conflict_ids(conflicts)?.into_iter().flat_map(|id| SIDES.map(|_| id_text(id)));
        columns.extend::<[ArrayRef; 4]>([
            Arc::new(StringViewArray::from_iter_values(conflicts.iter().flat_map(|_| SIDES))),
            Arc::new(sides().map(|(_, row)| Some(row.is_none())).collect::<BooleanArray>()),
            Arc::new(StringViewArray::from_iter_values(
                sides().map(|(conflict, _)| listed(conflict)),
            )),
            Arc::new(StringViewArray::from_iter_values(ids)),
        ]);
        Ok(RecordBatch::try_new(conflict_schema(schema), columns)?)
    }
}
