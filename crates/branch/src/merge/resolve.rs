//! Settling conflicts: by the caller's rows, the caller's function, and the strategy.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::compute::concat_batches;
use futures::TryStreamExt;
use prodelta_core::schema::find_name;
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_core::{DataType, Error, Field, Result};
use prodelta_write::{Input, convert};
use prodelta_zset::{Spill, equal_at};

use super::conflict::{CONFLICT_COLUMNS, DELETED, ID, parse_id};
use super::decide::{MergeResult, Role};
use super::rows::MergeShape;
use super::{Conflict, Options, Resolution, Strategy};

/// The caller's rows, kept in case the merge starts over.
#[derive(Debug)]
pub(super) struct Resolutions {
    inputs: Vec<Spill>,
}

impl Resolutions {
    pub(super) async fn store(given: Vec<Input>) -> Result<Self> {
        let mut inputs = Vec::new();
        for mut batches in given.into_iter().map(Input::into_rows) {
            let mut rows = Spill::new(batches.schema())?;
            while let Some(batch) = batches.try_next().await? {
                rows = compute(move || rows.push(&batch).map(|()| rows)).await?;
            }
            inputs.push(rows);
        }
        Ok(Self { inputs })
    }

    /// The resolutions in the table's columns, each with its [`Role`].
    pub(super) fn labelled(&self, shape: &Arc<MergeShape>) -> Result<TryStream<RecordBatch>> {
        let shape = shape.clone();
        if let Some(name) =
            CONFLICT_COLUMNS.iter().find(|name| shape.config.schema().field(name).is_some())
        {
            let message = format!("resolutions cannot be given to a table with a column `{name}`");
            return Err(Error::unsupported(message));
        }
        let label = move |rows: RecordBatch| {
            let ours = |field: Field| match rows.column_by_name(&field.name) {
                Some(values) => convert(values, &field),
                None => Ok(new_null_array(&field.data_type.to_arrow(), rows.num_rows())),
            };
            let deleted = ours(Field::new(DELETED, DataType::Boolean))?;
            let ids = ours(Field::new(ID, DataType::String))?;
            let roles =
                deleted.as_boolean().iter().zip(ids.as_string_view()).map(|(deleted, id)| {
                    let role = if deleted == Some(true) {
                        Role::ResolvedAsDeleted
                    } else {
                        Role::Resolved
                    };
                    Ok(role.code(id.map(parse_id).transpose()?))
                });
            Role::label(&conformed(&rows, &shape)?, roles.collect::<Result<_>>()?)
        };
        let readers = Vec::from_iter(self.inputs.iter().map(Spill::reader));
        Ok(pump(readers.into_iter().flatten().map(move |rows| label(rows?)), 1))
    }
}

/// The caller's `rows` in the table's columns, which they must all have.
fn conformed(rows: &RecordBatch, shape: &MergeShape) -> Result<RecordBatch> {
    let table = shape.config.schema();
    let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
    for name in names.clone().filter(|name| !CONFLICT_COLUMNS.contains(name)) {
        table.require(name).map_err(|error| error.prefixed("in a resolution"))?;
    }
    let columns = table.fields.iter().map(|field| match find_name(names.clone(), &field.name) {
        Some(at) => convert(rows.column(at), field),
        None => Err(Error::invalid(format!("a resolution lacks column `{}`", field.name))
            .with_column(&field.name)
            .with_hint("A resolution is a whole row.")),
    });
    Ok(RecordBatch::try_new(shape.schema.clone(), columns.collect::<Result<_>>()?)?)
}

impl MergeResult {
    pub(super) fn resolve(&mut self, options: &Options) -> Result<()> {
        self.refuse_stale_resolutions()?;
        let (mut written, mut rewritten) = (Vec::new(), Vec::new());
        for conflict in take(&mut self.conflicts) {
            if let Some(row) = conflict.resolved {
                self.settle(&conflict, row)?;
                continue;
            }
            let answer = options.resolver.as_ref().map(|resolver| {
                resolver(&Conflict::new(
                    self.conflict_rows(std::slice::from_ref(&conflict))?,
                    &self.shape,
                ))
            });
            match (answer.transpose()?.unwrap_or(Resolution::Unresolved), options.strategy) {
                (Resolution::Source, _) | (Resolution::Unresolved, Strategy::Source) => {
                    self.settle(&conflict, conflict.rows.source)?;
                }
                (Resolution::Target, _) | (Resolution::Unresolved, Strategy::Target) => {
                    self.settle(&conflict, conflict.rows.target)?;
                }
                (Resolution::Delete, _) => self.settle(&conflict, None)?,
                (Resolution::Row(row), _) if row.num_rows() == 1 => {
                    written.push(conformed(&row, &self.shape)?);
                    rewritten.push(conflict);
                }
                (Resolution::Row(rows), _) => {
                    let (key, rows) = (self.key_of(conflict.key_row), rows.num_rows());
                    return Err(Error::invalid(format!("the resolution of {key} has {rows} rows")));
                }
                (Resolution::Unresolved, _) => self.conflicts.push(conflict),
            }
        }
        if written.is_empty() {
            return Ok(());
        }
        let first = self.rows.num_rows() as u32;
        self.rows = concat_batches(&self.shape.schema, [&self.rows].into_iter().chain(&written))?;
        let keys = self.rows.project(&self.shape.key)?;
        for (row, conflict) in (first..).zip(rewritten) {
            if !equal_at(keys.columns(), &[conflict.key_row], keys.columns(), &[row])?.value(0) {
                let (wanted, found) = (self.key_of(conflict.key_row), self.key_of(row));
                return Err(Error::invalid(format!("the resolution of {wanted} has {found}")));
            }
            self.settle(&conflict, Some(row))?;
        }
        Ok(())
    }

    /// Fails if a conflict's rows have changed since its resolution was written. The resolution
    /// would overwrite an edit that its author never saw.
    fn refuse_stale_resolutions(&self) -> Result<()> {
        if self.conflicts.iter().all(|conflict| conflict.conflict_id.is_none()) {
            return Ok(());
        }
        let mut current = self.conflicts.iter().zip(self.conflict_ids(&self.conflicts)?);
        let stale = current
            .find(|(conflict, id)| conflict.conflict_id.is_some_and(|answered| answered != *id));
        stale.map_or(Ok(()), |(conflict, _)| {
            let key = self.key_of(conflict.key_row);
            Err(Error::invalid(format!(
                "the row with {key} has changed since its conflict was written out"
            ))
            .with_hint("Write the conflicts to another file, and settle that row again."))
        })
    }
}
