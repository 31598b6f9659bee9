//! What every row of a table must satisfy: NOT NULL, constraints and invariants.

use std::ops::Range;

use arrow::array::{Array, AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use prodelta_core::schema::keys;
use prodelta_core::{DataType, Error, Field, Result};
use prodelta_expr::{BoundExpr, Expr, Scope};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_zset::describe_row;
use serde_json::Value;

/// A predicate that must be true, and not null, for every row.
#[derive(Debug)]
pub(super) struct Check {
    /// Names the check in errors, such as "constraint `positive` (n > 0)".
    label: String,
    predicate: BoundExpr,
}

impl Check {
    pub(super) fn new(name: &str, predicate: &Expr, scope: &Scope) -> Result<Self> {
        let label = format!("{name} ({predicate})");
        let predicate = predicate.bind_predicate(scope).map_err(|error| error.prefixed(&label))?;
        Ok(Self { label, predicate })
    }

    /// The table's constraints and invariants.
    pub(super) fn all_of(config: &TableConfiguration, scope: &Scope) -> Result<Vec<Self>> {
        let mut checks = Vec::new();
        for (key, sql) in config.metadata().configuration.iter() {
            if let Some(name) = key.strip_prefix(property::CONSTRAINT_PREFIX) {
                checks.push(Self::new(&format!("constraint `{name}`"), &sql.into(), scope)?);
            }
        }
        for field in config.schema().all_fields() {
            if let Some(invariant) = field.metadata_text(keys::INVARIANTS) {
                let parsed = serde_json::from_str::<Value>(invariant).unwrap_or_default();
                let name = format!("the invariant of column `{}`", field.name);
                let sql = parsed["expression"]["expression"].as_str();
                let sql = sql.ok_or_else(|| Error::corrupt(format!("{name} is malformed")))?;
                checks.push(Self::new(&name, &sql.into(), scope)?);
            }
        }
        Ok(checks)
    }

    pub(super) fn columns(&self) -> Vec<usize> {
        self.predicate.columns()
    }

    pub(super) fn run(&self, rows: &RecordBatch) -> Result<()> {
        let passed = self.predicate.matches(rows).map_err(|error| error.prefixed(&self.label))?;
        let Some(row) = (!&passed).set_indices().next() else { return Ok(()) };
        let values = describe_row(rows, &self.predicate.columns(), row);
        Err(Error::invalid(format!("a row breaks {}: {values}", self.label)))
    }
}

/// Fails if `values` has a null, at any depth, where `field` allows none.
pub(super) fn check_nulls(field: &Field, values: &dyn Array) -> Result<()> {
    if !forbids_nulls(field) {
        return Ok(());
    }
    let present = BooleanBuffer::new_set(values.len());
    check_nulls_among(&field.data_type, field.nullable, values, &present, &field.name)
}

/// Checks only the `present` values. The others lie under a null parent, or outside a slice.
fn check_nulls_among(
    data_type: &DataType,
    nullable: bool,
    values: &dyn Array,
    present: &BooleanBuffer,
    path: &str,
) -> Result<()> {
    if nullable && !data_type.contains(&forbids_nulls_within) {
        return Ok(());
    }
    let valid = values.logical_nulls().map_or(present.clone(), |nulls| present & nulls.inner());
    if !nullable && valid.count_set_bits() < present.count_set_bits() {
        let message = format!("column `{path}` is NOT NULL, but a row has no value for it");
        return Err(Error::invalid(message).with_column(path));
    }
    let within = |data_type, nullable, values: &dyn Array, offsets: &OffsetBuffer<i32>, step| {
        let present = elements_of(&valid, offsets, values.len());
        check_nulls_among(data_type, nullable, values, &present, &format!("{path}.{step}"))
    };
    match data_type {
        DataType::Struct(inner) => {
            inner.fields.iter().zip(values.as_struct().columns()).try_for_each(|(field, values)| {
                let path = format!("{path}.{}", field.name);
                check_nulls_among(&field.data_type, field.nullable, values, &valid, &path)
            })
        }
        DataType::Array { element, contains_null } => {
            let list = values.as_list::<i32>();
            within(element, *contains_null, list.values(), list.offsets(), "element")
        }
        DataType::Map { key, value, value_contains_null } => {
            let map = values.as_map();
            within(key, true, map.keys(), map.offsets(), "key")?;
            within(value, *value_contains_null, map.values(), map.offsets(), "value")
        }
        _ => Ok(()),
    }
}

pub(super) fn forbids_nulls(field: &Field) -> bool {
    !field.nullable || field.data_type.contains(&forbids_nulls_within)
}

fn forbids_nulls_within(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(inner) => inner.fields.iter().any(|field| !field.nullable),
        DataType::Array { contains_null, .. } => !contains_null,
        DataType::Map { value_contains_null, .. } => !value_contains_null,
        _ => false,
    }
}

/// Which of `count` elements belong to the chosen `lists`.
pub(super) fn elements_of(
    lists: &BooleanBuffer,
    offsets: &OffsetBuffer<i32>,
    count: usize,
) -> BooleanBuffer {
    let mut elements = BooleanBufferBuilder::new(count);
    for (first, end) in lists.set_slices() {
        let Range { start, end } = offsets[first] as usize..offsets[end] as usize;
        elements.append_n(start - elements.len(), false);
        elements.append_n(end - start, true);
    }
    elements.resize(count);
    elements.finish()
}
