//! Checking a table's existing rows against a new configuration, and giving them row IDs.

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::{Error, Result};
use prodelta_expr::{Expr, col};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, bind_filter};
use prodelta_zset::describe_row;

use crate::maintenance::with_row_counts;
use crate::transaction::TransactionState;

/// Fails if an existing row breaks a constraint that was added or changed since `old`.
pub(super) async fn check_new_constraints(
    transaction: &mut TransactionState,
    old: &TableConfiguration,
) -> Result<()> {
    let new = transaction.config()?.clone();
    for (key, sql) in new.metadata().configuration.iter() {
        let name = key.strip_prefix(property::CONSTRAINT_PREFIX);
        let Some(name) = name.filter(|_| old.property(key) != Some(sql)) else { continue };
        let holds = Expr::parse(sql)?;
        if let Some(values) = find_row(transaction, &holds.clone().is_null().or(!holds)).await? {
            return Err(Error::invalid(format!(
                "a row breaks constraint `{name}` ({sql}): {values}"
            ))
            .with_hint("Update or delete such rows first. Null counts as breaking it."));
        }
    }
    Ok(())
}

/// Fails if a row has no value for the field at `path`.
pub(super) async fn check_no_nulls(
    transaction: &mut TransactionState,
    path: &[String],
) -> Result<()> {
    transaction.config()?.schema().resolve(path)?;
    let value = path[1..].iter().fold(col(&path[0]), Expr::field);
    if find_row(transaction, &value.is_null()).await?.is_none() {
        return Ok(());
    }
    let name = path.join(".");
    Err(Error::invalid(format!("column `{name}` cannot be NOT NULL: a row has no value for it"))
        .with_column(name)
        .with_hint("Update or delete such rows first."))
}

/// Describes a row for which `predicate` is true, if there is one. The whole table counts as read,
/// so a concurrent write, which could add such a row, is a conflict.
async fn find_row(transaction: &mut TransactionState, predicate: &Expr) -> Result<Option<String>> {
    let config = transaction.config()?.clone();
    let predicate = bind_filter(&config, predicate, transaction.context().now_ms())?;
    let columns =
        predicate.columns().into_iter().map(|index| ReadColumn::of_filter(&config, index));
    let columns: Vec<_> = columns.collect();
    let shown: Vec<_> = (0..columns.len()).collect();
    let reader = RowReader::new(transaction.storage(), &config, columns, Some(predicate));
    let files =
        stream::iter(transaction.read_files(None).await?).map(|file| Ok(FileRead::live(file)));
    Ok(reader.read_all(files).try_next().await?.map(|rows| describe_row(&rows, &shown, 0)))
}

/// Gives row IDs to the files that have none, in the commit that enables row tracking.
pub(super) async fn backfill_row_ids(transaction: &mut TransactionState) -> Result<()> {
    if !transaction.config()?.assigns_row_ids() {
        let key = property::ROW_TRACKING_SUSPENDED;
        return Err(Error::invalid(format!("row tracking cannot be enabled while {key} is true")));
    }
    let mut files = transaction.read_files(None).await?;
    files.retain(|file| file.base_row_id.is_none() || file.default_row_commit_version.is_none());
    for file in with_row_counts(transaction, files).await? {
        transaction.amend(file);
    }
    Ok(())
}
