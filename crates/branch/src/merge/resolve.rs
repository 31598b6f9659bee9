//! Settling conflicts: by the caller's rows, the caller's function, and the strategy.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use prodelta_log::schema::find_name;
use prodelta_log::tasks::{TryStream, compute, pump};
use prodelta_log::{DataType, Error, Field, Result};
use prodelta_snapshot::RowStream;
use prodelta_write::convert;
use prodelta_zset::{Spill, equal_at};

use super::conflict::{DELETED, OURS};
use super::decide::{Role, Verdicts};
use super::rows::Shape;
use super::{Conflict, Options, Resolution, Strategy};

/// The caller's rows, kept in case the merge starts over.
#[derive(Debug)]
pub(super) struct Resolutions {
    schema: SchemaRef,
    rows: Spill,
}

impl Resolutions {
    pub(super) async fn store(mut batches: RowStream) -> Result<Self> {
        let (schema, mut rows) = (batches.schema(), Spill::new(batches.schema())?);
        while let Some(batch) = batches.try_next().await? {
            rows = compute(move || rows.push(&batch).map(|()| rows)).await?;
        }
        Ok(Self { schema, rows })
    }

    pub(super) fn labelled(&self, shape: &Arc<Shape>) -> Result<TryStream<RecordBatch>> {
        let (shape, deleted) = (shape.clone(), self.schema.index_of(DELETED).ok());
        if shape.definition.schema().field(DELETED).is_some() {
            let message =
                format!("resolutions cannot be given to a table with a column `{DELETED}`");
            return Err(Error::unsupported(message));
        }
        let label = move |rows: RecordBatch| {
            let mut roles = vec![Role::Resolved as u8; rows.num_rows()];
            if let Some(column) = deleted {
                let flags = convert(rows.column(column), &Field::new(DELETED, DataType::Boolean))?;
                let marked =
                    roles.iter_mut().zip(flags.as_boolean()).filter(|(_, is)| *is == Some(true));
                marked.for_each(|(role, _)| *role = Role::ResolvedAsDeleted as u8);
            }
            Role::label(&conformed(&rows, &shape)?, roles)
        };
        Ok(pump(self.rows.reader().map(move |rows| label(rows?)), 1))
    }
}

/// The caller's `rows` in the table's columns, which they must all have.
fn conformed(rows: &RecordBatch, shape: &Shape) -> Result<RecordBatch> {
    let table = shape.definition.schema();
    let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
    for name in names.clone().filter(|name| !OURS.contains(name)) {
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

impl Verdicts {
    pub(super) fn resolve(&mut self, options: &Options) -> Result<()> {
        let (mut written, mut rewritten) = (Vec::new(), Vec::new());
        for clash in take(&mut self.clashes) {
            if let Some(row) = clash.resolved {
                self.settle(&clash, row)?;
                continue;
            }
            let answer = options.resolver.as_ref().map(|resolver| {
                resolver(&Conflict::new(
                    self.conflict_rows(std::slice::from_ref(&clash))?,
                    &self.shape,
                ))
            });
            match (answer.transpose()?.unwrap_or(Resolution::Unresolved), options.strategy) {
                (Resolution::Source, _) | (Resolution::Unresolved, Strategy::Source) => {
                    self.settle(&clash, clash.rows.source)?;
                }
                (Resolution::Target, _) | (Resolution::Unresolved, Strategy::Target) => {
                    self.settle(&clash, clash.rows.target)?;
                }
                (Resolution::Delete, _) => self.settle(&clash, None)?,
                (Resolution::Row(row), _) if row.num_rows() == 1 => {
                    written.push(conformed(&row, &self.shape)?);
                    rewritten.push(clash);
                }
                (Resolution::Row(rows), _) => {
                    let (key, rows) = (self.key_of(clash.any), rows.num_rows());
                    return Err(Error::invalid(format!("the resolution of {key} has {rows} rows")));
                }
                (Resolution::Unresolved, _) => self.clashes.push(clash),
            }
        }
        if written.is_empty() {
            return Ok(());
        }
        let first = self.rows.num_rows() as u32;
        self.rows = concat_batches(&self.shape.schema, [&self.rows].into_iter().chain(&written))?;
        let keys = self.rows.project(&self.shape.key)?;
        for (row, clash) in (first..).zip(rewritten) {
            if !equal_at(keys.columns(), &[clash.any], keys.columns(), &[row])?.value(0) {
                let (wanted, found) = (self.key_of(clash.any), self.key_of(row));
                return Err(Error::invalid(format!("the resolution of {wanted} has {found}")));
            }
            self.settle(&clash, Some(row))?;
        }
        Ok(())
    }
}
