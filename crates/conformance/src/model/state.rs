//! A table at one version, and the changes between two.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::take;
use prodelta::{DataType, Field, Result, Schema};

use super::columns::ModelColumn;

pub(crate) const KEY: &str = "id";

/// By a column's number, the place of the row's value among the column's. Nulls are left out.
pub(super) type Row = BTreeMap<usize, u32>;

/// By the key.
pub(super) type Rows = BTreeMap<i64, Row>;

/// A `_change_type`, a key and a row.
pub(super) type Change = (&'static str, i64, Row);

#[derive(Debug, Clone, Default)]
pub(super) struct State {
    pub(super) columns: Vec<ModelColumn>,
    pub(super) rows: Rows,
}

impl State {
    /// `rows` in this state's columns, and then the `extra` ones.
    pub(super) fn batch<'a>(
        &self,
        rows: impl Iterator<Item = (&'a i64, &'a Row)> + Clone,
        extra: Vec<(&str, ArrayRef)>,
    ) -> Result<RecordBatch> {
        let keys = Int64Array::from_iter_values(rows.clone().map(|(id, _)| *id));
        let mut columns = vec![(KEY, Arc::new(keys) as ArrayRef)];
        for column in &self.columns {
            let places = rows.clone().map(|(_, row)| row.get(&column.number).map_or(0, |at| *at));
            let places = UInt32Array::from_iter_values(places);
            columns.push((&column.name, take(&column.values, &places, None)?));
        }
        let nullable = columns.into_iter().chain(extra).map(|(name, values)| (name, values, true));
        Ok(RecordBatch::try_from_iter_with_nullable(nullable)?)
    }

    pub(super) fn all_rows(&self) -> Result<RecordBatch> {
        self.batch(self.rows.iter(), Vec::new())
    }

    pub(super) fn schema(&self) -> Schema {
        let columns = self.columns.iter().map(|c| Field::new(&c.name, c.data_type.clone()));
        Schema::new([Field::new(KEY, DataType::Long)].into_iter().chain(columns))
    }

    pub(super) fn partition_columns(&self) -> Vec<String> {
        self.columns.iter().filter(|c| c.is_partition).map(|c| c.name.clone()).collect()
    }

    /// What turns `old` into this state, comparing only this state's columns.
    pub(super) fn net_change_since(&self, old: &Self) -> Vec<Change> {
        let keys: BTreeSet<i64> = old.rows.keys().chain(self.rows.keys()).copied().collect();
        let changes_of = |id: i64| {
            let before = old.rows.get(&id).map(|row| self.visible_part(row));
            match (before, self.rows.get(&id).cloned()) {
                (before, after) if before == after => Vec::new(),
                (before, after) => changes(id, before, after),
            }
        };
        keys.into_iter().flat_map(changes_of).collect()
    }

    pub(super) fn visible_part(&self, row: &Row) -> Row {
        let cell = |column: &ModelColumn| Some((column.number, *row.get(&column.number)?));
        self.columns.iter().filter_map(cell).collect()
    }

    pub(super) fn has_columns_of(&self, other: &Self) -> bool {
        let outline =
            |column: &ModelColumn| (column.number, column.name.clone(), column.data_type.clone());
        self.columns.iter().map(outline).eq(other.columns.iter().map(outline))
    }
}

pub(super) fn changes(id: i64, before: Option<Row>, after: Option<Row>) -> Vec<Change> {
    let (went, came) = match before.is_some() && after.is_some() {
        true => ("update_preimage", "update_postimage"),
        false => ("delete", "insert"),
    };
    let went = before.map(|row| (went, id, row));
    went.into_iter().chain(after.map(|row| (came, id, row))).collect()
}
