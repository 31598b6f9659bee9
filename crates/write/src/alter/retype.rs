//! Giving columns other types, by writing all rows anew.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::{StreamExt, stream};
use prodelta_core::arrays::with_columns_appended;
use prodelta_core::schema::keys;
use prodelta_core::{DataType, Error, Field, Result, Schema};
use prodelta_expr::BoundExpr;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{FileRead, RowReader};

use crate::column_paths::{column_path, type_below};
use crate::configuration::dependents::{check_unused, is_computed, refusal};
use crate::configuration::{ConfigurationBuilder, clustering_domain, kept_clustering};
use crate::files::{Content, in_order, kept_columns};
use crate::rows::RowRules;
use crate::transaction::TransactionState;
use crate::write::{add_all, write_all};

/// What describes a field's old type, or where its old values are stored.
const OUTDATED: [&str; 5] = [
    keys::COLUMN_ID,
    keys::PHYSICAL_NAME,
    keys::TYPE_CHANGES,
    keys::CHAR_VARCHAR,
    keys::COLLATIONS,
];

/// Stages the new `types`, with files of the converted rows in place of all others.
pub(super) async fn stage(
    types: &[(&String, &DataType)],
    transaction: &mut TransactionState,
) -> Result<()> {
    let base = transaction.base()?.clone();
    let (old, mut builder) = (base.config(), ConfigurationBuilder::of(base.config()));
    let fields = old.schema().fields.iter().enumerate();
    let unchanged = fields.map(|(at, it)| BoundExpr::operand(at, it.data_type.to_arrow(), None));
    let mut values = Vec::from_iter(unchanged);
    for (column, to) in types {
        retype(old, &column_path(old.schema(), column)?, to, &mut builder.schema, &mut values)?;
    }
    if builder.schema == *old.schema() {
        return Ok(());
    }
    transaction.require_removable()?;
    let clustering = kept_clustering(&base, &builder.schema).await?;
    transaction.reconfigure(builder)?;
    let new = transaction.config()?.clone();
    if !clustering.is_empty() {
        transaction.set_domain(clustering_domain(&new, &clustering)?);
    }
    transaction.forbid_rebase();

    let mut files = transaction.read_files(None).await?;
    files.sort_by_cached_key(|file| (file.partition_values.clone(), file.time_ms));
    let reader = RowReader::new(base.storage(), old, kept_columns(old), None);
    let reads = stream::iter(files.clone()).map(|file| Ok(FileRead::live(file)));
    let rows = in_order(&reader, reader.row_groups(reads));
    let rules = RowRules::new(&new, transaction.context())?;
    let rows = reader.runtime().map(rows, move |rows| converted(&rows, &values, &rules));
    let written = write_all(transaction.file_writer(Content::KeptRows)?, rows).await?;
    add_all(transaction, written);
    files.into_iter().try_for_each(|file| transaction.remove(file, true))
}

/// Gives what is at `path` the type `to` in `schema`, and converts its column among `values`.
fn retype(
    table: &TableConfiguration,
    path: &[String],
    to: &DataType,
    schema: &mut Schema,
    values: &mut [BoundExpr],
) -> Result<()> {
    let at = schema.require(&path[0])?;
    let mut column = Schema::new([schema.fields[at].clone()]);
    let from =
        std::mem::replace(type_below(&mut column.fields[0].data_type, &path[1..])?, to.clone());
    if from.to_arrow() == to.to_arrow() {
        return Ok(());
    }
    if is_computed(&column.fields[0]) {
        return Err(refusal("retype", path, "the table computes its values"));
    }
    check_unused(table, path, "retype")?;
    let is_marked =
        |it: &&Field| it.has_collation() || it.metadata.contains_key(keys::CHAR_VARCHAR);
    if path.len() > 1 && column.all_fields().iter().any(is_marked) {
        return Err(refusal("retype", path, "its column has a collation or a length"));
    }
    if let Some(lost) = dropped_field(&from, to) {
        return Err(refusal("retype", path, &format!("{to} lacks its field `{lost}`")));
    }
    column.edit_fields(&mut |field| field.metadata.retain(|key, _| !OUTDATED.contains(&&**key)));
    let (value, whole) = (values[at].clone(), column.fields[0].data_type.to_arrow());
    let parses =
        from.leaves().iter().all(|it| **it == DataType::String) && *to != DataType::Variant;
    let converted = if parses { value.parse_exactly(&whole) } else { value.assign_exactly(&whole) };
    values[at] = converted.map_err(|error| {
        refusal("retype", path, error.message())
            .with_hint("Add a column of that type, and fill it by an update with a CAST.")
    })?;
    schema.fields[at] = column.fields.remove(0);
    Ok(())
}

/// The name of a struct field of `from`, at any depth, that `to` does not have.
fn dropped_field<'a>(from: &'a DataType, to: &DataType) -> Option<&'a str> {
    match (from, to) {
        (DataType::Struct(old), DataType::Struct(new)) => {
            old.fields.iter().find_map(|field| match new.field(&field.name) {
                Some(kept) => dropped_field(&field.data_type, &kept.data_type),
                None => Some(field.name.as_str()),
            })
        }
        _ => from.parts().into_iter().zip(to.parts()).find_map(|(a, b)| dropped_field(a, b)),
    }
}

/// Rows keep their IDs. They take this commit's version, as their values change.
fn converted(rows: &RecordBatch, values: &[BoundExpr], rules: &RowRules) -> Result<RecordBatch> {
    let columns = values.iter().zip(&rules.schema().fields).map(|(value, field)| {
        let in_column = |error: Error| {
            let error = error.prefixed(format!("column `{}`", field.name)).with_column(&field.name);
            error.with_new_hint("Update such rows first, or choose a type that holds every value.")
        };
        value.evaluate(rows).map(Some).map_err(in_column)
    });
    let stored =
        rules.complete_from(Some(rows), columns.collect::<Result<_>>()?, rows.num_rows())?;
    let versions: ArrayRef = Arc::new(Int64Array::new_null(rows.num_rows()));
    let tracking = rows.columns().get(values.len()).map(|ids| [ids.clone(), versions]);
    with_columns_appended(&stored, tracking.into_iter().flatten())
}
