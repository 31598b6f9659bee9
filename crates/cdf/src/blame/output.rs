//! The columns of a blame.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray, UInt32Array,
};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use prodelta_core::schema::utc_timestamp;
use prodelta_core::{Cells, DataType, Error, Field, Result, Schema};

use super::dating::Dated;
use crate::plan::{Dating, Stamp};
use crate::run::FEED_COLUMNS;

pub(super) struct Output {
    schema: SchemaRef,
    /// The names of all the table's columns.
    names: Vec<String>,
    /// The positions among those of the ones that come first in each row.
    shown: Vec<usize>,
}

impl Output {
    pub(super) fn of_rows(table: &Schema, shown: &[usize]) -> Result<Self> {
        Self::new(table, shown, &[])
    }

    pub(super) fn of_values(table: &Schema, key: &[usize]) -> Result<Self> {
        Self::new(table, key, &[("_column", DataType::String), ("_value", DataType::String)])
    }

    fn new(table: &Schema, shown: &[usize], more: &[(&str, DataType)]) -> Result<Self> {
        let mut schema = Schema::new(shown.iter().map(|&at| table.fields[at].clone()));
        let last = [("_unchanged_since", DataType::Long)];
        for (name, data_type) in more.iter().chain(&FEED_COLUMNS[1..]).chain(&last) {
            if schema.field(name).is_some() {
                return Err(Error::invalid(format!("the table has a column `{name}` of its own"))
                    .with_column(*name)
                    .with_hint("Leave it out of the columns, or rename it."));
            }
            schema.fields.push(Field::new(*name, data_type.clone()));
        }
        let names = table.fields.iter().map(|field| field.name.clone()).collect();
        Ok(Self { schema: schema.to_arrow().into(), names, shown: shown.to_vec() })
    }

    pub(super) fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Lays out `dated`, whose rows have the table's columns `read`. The column `value` is shown
    /// as its name and its text.
    pub(super) fn present(
        &self,
        Dated { rows, tags, datings }: &Dated,
        read: &[usize],
        value: Option<usize>,
    ) -> Result<RecordBatch> {
        let column = |column: usize| rows.column(read.partition_point(|other| *other < column));
        let mut columns = Vec::from_iter(self.shown.iter().map(|&at| column(at).clone()));
        if let Some(at) = value {
            let (cells, count) = (Cells::new(column(at))?, rows.num_rows());
            let text = |row| (!cells.is_null(row)).then(|| cells.display(row)).transpose();
            let texts = (0..count).map(text).collect::<Result<StringViewArray>>()?;
            let names = StringViewArray::from_iter_values(repeat_n(&self.names[at], count));
            columns.extend([Arc::new(names) as ArrayRef, Arc::new(texts)]);
        }
        // A round may have far more commits than a batch has rows.
        let mut used = tags.clone();
        used.sort_unstable();
        used.dedup();
        let positions = tags.iter().map(|tag| used.partition_point(|other| other < tag) as u32);
        let commits =
            commit_columns(&Vec::from_iter(used.iter().map(|&it| &*datings[it as usize])));
        columns.extend(take_arrays(&commits, &UInt32Array::from_iter_values(positions), None)?);
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

/// The `_commit_*` columns and `_unchanged_since`, with a row for each of `datings`.
fn commit_columns(datings: &[&Dating]) -> [ArrayRef; 6] {
    let parts = datings.iter().map(|dating| match dating {
        Dating::Known(stamp) => (Some(stamp), None),
        Dating::AtMost(version) => (None, Some(version.cast_signed())),
    });
    let (stamps, bounds): (Vec<Option<&Stamp>>, Vec<Option<i64>>) = parts.unzip();
    let text = |part: fn(&Stamp) -> &Option<String>| -> ArrayRef {
        Arc::new(StringViewArray::from_iter(stamps.iter().map(|it| part((*it)?).as_deref())))
    };
    let times = stamps.iter().map(|it| it.map(|it| it.time_ms.saturating_mul(1000)));
    [
        Arc::new(Int64Array::from_iter(
            stamps.iter().map(|it| it.map(|it| it.version.cast_signed())),
        )),
        Arc::new(TimestampMicrosecondArray::from_iter(times).with_data_type(utc_timestamp())),
        text(|stamp| &stamp.operation),
        text(|stamp| &stamp.user),
        text(|stamp| &stamp.message),
        Arc::new(Int64Array::from(bounds)),
    ]
}
