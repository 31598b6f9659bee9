//! One schema for the rows of several files.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as ArrowType, Field, Schema, SchemaRef};
use prodelta::connector::NameIndex;
use prodelta::{DataType, Error, Result};

use super::Part;

pub(crate) struct Union(SchemaRef);

impl Union {
    /// The columns of all `parts`, matched by name. Each must have them all, unless `fills_gaps`.
    pub(crate) fn of(parts: &[Part], fills_gaps: bool) -> Result<Self> {
        let mut columns: Vec<(Field, &str)> = Vec::new();
        let mut names = NameIndex::default();
        for part in parts {
            // Matching by name would drop the second of two columns.
            let unique = prodelta::Schema::for_rows_of(&part.schema)?.check_unique_names();
            unique.map_err(|error| error.with_file(&part.name))?;
            for field in part.schema.fields() {
                match names.find(field.name()) {
                    None => {
                        names.push(field.name());
                        columns.push((field.as_ref().clone().with_nullable(true), &part.name));
                    }
                    Some(index) => {
                        let (column, first) = &mut columns[index];
                        widen(column, field).map_err(|(ours, theirs)| {
                            let (name, other) = (column.name(), &part.name);
                            Error::invalid(format!(
                                "column `{name}` is {ours} in `{first}`, but {theirs} in `{other}`"
                            ))
                            .with_hint("Write the files one at a time.")
                        })?;
                    }
                }
            }
        }
        for part in parts.iter().filter(|_| !fills_gaps) {
            let own = names_of(&part.schema);
            let gap = columns.iter().find(|(field, _)| own.find(field.name()).is_none());
            if let Some((field, first)) = gap {
                let (name, other) = (field.name(), &part.name);
                return Err(Error::invalid(format!(
                    "`{first}` has a column `{name}`, but `{other}` does not"
                ))
                .with_hint("Give --merge-schema to make it null there."));
            }
        }
        let fields: Vec<_> = columns.into_iter().map(|(field, _)| field).collect();
        Ok(Self(Arc::new(Schema::new(fields))))
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        self.0.clone()
    }

    /// The function that gives the batches of a part with the columns `part` all the columns.
    pub(crate) fn conformer(
        &self,
        part: &Schema,
    ) -> impl Fn(RecordBatch) -> Result<RecordBatch> + use<> {
        let (schema, own) = (self.schema(), names_of(part));
        let sources = Vec::from_iter(schema.fields().iter().map(|field| own.find(field.name())));
        move |batch| {
            let columns =
                schema.fields().iter().zip(&sources).map(|(field, source)| match source {
                    None => Ok(new_null_array(field.data_type(), batch.num_rows())),
                    Some(index) => cast_exactly(batch.column(*index), field.data_type())
                        .map_err(|error| error.prefixed(format!("column `{}`", field.name()))),
                });
            Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
        }
    }
}

fn names_of(schema: &Schema) -> NameIndex {
    NameIndex::new(schema.fields().iter().map(|field| field.name()))
}

/// Gives `column` a type that also holds the values of `other`, or else names their two types.
fn widen(column: &mut Field, other: &Field) -> Result<(), (DataType, DataType)> {
    use DataType::{Byte, Double, Float, Integer, Long, Short, Void};
    if column.data_type() == other.data_type() {
        return Ok(());
    }
    let [ours, theirs] =
        [&*column, other].map(|f| DataType::from_arrow(f.data_type()).unwrap_or(Void));
    let ladders: [&[_]; 2] = [&[Byte, Short, Integer, Long], &[Float, Double]];
    let on_one_ladder =
        ladders.iter().find(|steps| steps.contains(&ours) && steps.contains(&theirs));
    let wider = match on_one_ladder {
        Some(steps) => steps.iter().rfind(|step| **step == ours || **step == theirs),
        None if ours == Void => Some(&theirs),
        None => (ours == theirs || theirs == Void).then_some(&ours),
    };
    match wider {
        Some(wider) => {
            column.set_data_type(wider.to_arrow());
            Ok(())
        }
        None => Err((ours, theirs)),
    }
}

fn cast_exactly(array: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let cast = cast_with_options(array, to, &strict)?;
    // Of the casts that `widen` leads to, only one from nanoseconds can lose anything.
    let is_time = |t: &DataType| matches!(t, DataType::Timestamp | DataType::TimestampNtz);
    if DataType::from_arrow(array.data_type())?.contains(&is_time)
        && *cast_with_options(&cast, array.data_type(), &strict)? != **array
    {
        return Err(Error::invalid("a timestamp is finer than a microsecond")
            .with_hint("To drop the rest, use --truncate-nanoseconds."));
    }
    Ok(cast)
}
