//! Removing the rows that an overwrite replaces.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use prodelta_core::tasks::TryStream;
use prodelta_core::{Error, Result};
use prodelta_expr::{BoundExpr, Expr, Scope, col, schema_with_padding};
use prodelta_log::actions::DataFile;
use prodelta_zset::{KeyIndex, describe_row};

use crate::files::{is_on_partitions, partition_rows};
use crate::row_level::{RowLevelWriter, among};
use crate::rows::RowRules;
use crate::transaction::TransactionState;

/// The rows that `replace_where` replaces.
#[derive(Clone)]
pub(super) struct Region {
    sql: Expr,
    pub(super) predicate: BoundExpr,
}

impl Region {
    pub(super) fn new(sql: Expr, transaction: &TransactionState) -> Result<Self> {
        let scope = Scope::new(&schema_with_padding(transaction.config()?.schema()));
        let scope = scope.with_now(transaction.context().now_ms().saturating_mul(1000));
        Ok(Self { predicate: sql.bind_predicate(&scope)?, sql })
    }

    pub(super) fn check(&self, rows: &RecordBatch) -> Result<()> {
        let Some(row) = (!&self.predicate.matches(rows)?).set_indices().next() else {
            return Ok(());
        };
        let values = describe_row(rows, &self.predicate.columns(), row);
        Err(Error::invalid(format!("a new row with {values} lies outside {}", self.sql))
            .with_hint("Every new row must match the predicate of the rows that it replaces."))
    }
}

pub(super) async fn replace_region(
    transaction: &mut TransactionState,
    rules: &Arc<RowRules>,
    predicate: &BoundExpr,
    mut rows: TryStream<RecordBatch>,
) -> Result<()> {
    let whole_files = is_on_partitions(predicate, transaction.config()?);
    let mut row_writer = RowLevelWriter::new(transaction, rules.clone(), !whole_files)?;
    row_writer.delete_where(transaction, predicate).await?;
    while let Some(batch) = rows.try_next().await? {
        row_writer.insert(&batch).await?;
    }
    let counts = row_writer.finish(transaction).await?;
    transaction.metric("numFiles", counts.files_added);
    transaction.metric("numOutputRows", counts.inserted + counts.copied);
    transaction.metric("numOutputBytes", counts.bytes_added);
    transaction.metric("numDeletedRows", counts.deleted);
    counts.record(transaction);
    Ok(())
}

/// Removes every live file or, given `only`, those in the same partitions as these new files.
pub(super) async fn remove_replaced(
    transaction: &mut TransactionState,
    only: Option<&[DataFile]>,
) -> Result<()> {
    if !transaction.table_exists() {
        // Unlike an append, an overwrite must not be rebased onto a table that another writer
        // creates first: that table's rows would survive.
        transaction.forbid_rebase();
        return Ok(());
    }
    let replaced = match only {
        Some([]) => Vec::new(),
        Some(new) if !transaction.config()?.partition_columns().is_empty() => {
            files_in_same_partitions(transaction, new).await?
        }
        _ => transaction.read_files(None).await?,
    };
    transaction.metric("numRemovedFiles", replaced.len() as u64);
    transaction.metric("numRemovedBytes", replaced.iter().map(|file| file.size).sum());
    replaced.into_iter().try_for_each(|file| transaction.remove(file, true))
}

/// The live files in the partitions of `new`. Partition values are compared after parsing, because
/// writers spell them differently.
async fn files_in_same_partitions(
    transaction: &mut TransactionState,
    new: &[DataFile],
) -> Result<Vec<DataFile>> {
    let config = transaction.config()?.clone();
    let keys = |files| -> Result<Vec<_>> {
        let rows = partition_rows(&config, files)?;
        Ok(rows.project(config.partition_columns())?.columns().to_vec())
    };
    let (written, scope) = (keys(new)?, Scope::new(&schema_with_padding(config.schema())));
    let mut near = Vec::new();
    for (name, values) in config.metadata().partition_columns.iter().zip(&written) {
        near.extend(among(&col(name).bind(&scope)?, values, true)?);
    }
    let candidates = transaction.read_files(Some(&BoundExpr::all(near))).await?;
    let mut replaced = KeyIndex::new(written)?.probe(&keys(&candidates)?)?.probe_rows;
    replaced.dedup();
    Ok(replaced.into_iter().map(|index| candidates[index as usize].clone()).collect())
}
