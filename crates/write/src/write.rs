//! Appending rows, and overwriting all or a part of a table with them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use prodelta_core::tasks::TryStream;
use prodelta_core::{DataType, Error, Result, Schema};
use prodelta_expr::{BoundExpr, Expr, Scope, col, schema_with_padding};
use prodelta_log::actions::DataFile;
use prodelta_refs::TableHandle;
use prodelta_zset::{KeyIndex, describe_row};
use serde_json::json;

use crate::configuration::{ConfigurationBuilder, kept_clustering, merge_schemas, replace_schema};
use crate::create::{TableLayout, already_exists, layout_methods};
use crate::files::{Content, FileWriter, is_on_partitions, partition_rows};
use crate::row_level::{RowLevelWriter, among};
use crate::rows::{Input, InputMapping, RowRules};
use crate::transaction::{Operation, Request, TransactionState, based_on_a_read};

/// What a [`Write`] does with the table's existing rows. Every mode creates a missing table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum WriteMode {
    /// Keeps them.
    #[default]
    Append,
    /// Deletes them.
    Overwrite,
    /// Deletes those in the partitions that the input has rows for.
    OverwritePartitions,
    /// Fails if the table exists.
    Create,
}

/// A write of rows, as one commit. Await it.
#[derive(Debug)]
#[must_use = "nothing is written until this is awaited"]
pub struct Write {
    request: Request,
    input: Input,
    mode: WriteMode,
    replace_where: Option<Expr>,
    merge_schema: bool,
    overwrite_schema: bool,
    layout: TableLayout,
}

/// The work of `Table::write`.
pub fn write(table: &TableHandle, input: Input) -> Write {
    Write {
        request: Request::new(table),
        input,
        mode: WriteMode::default(),
        replace_where: None,
        merge_schema: false,
        overwrite_schema: false,
        layout: TableLayout::default(),
    }
}

impl Write {
    /// Chooses what happens to the existing rows. The default is to append.
    pub fn mode(mut self, mode: WriteMode) -> Self {
        self.mode = mode;
        self
    }

    /// Overwrites only the rows for which `predicate` is true. It must be true for every new row.
    /// Several predicates must all hold.
    pub fn replace_where(mut self, predicate: impl Into<Expr>) -> Self {
        let all = self.replace_where.take().into_iter().chain([predicate.into()]);
        self.replace_where = all.reduce(Expr::and);
        // Any other mode stays, so that `check_options` can refuse one that contradicts this.
        if self.mode == WriteMode::Append { self.mode(WriteMode::Overwrite) } else { self }
    }

    /// Adds the input's new columns and struct fields to the table. With type widening enabled, it
    /// also widens columns to the input's types.
    pub fn merge_schema(mut self) -> Self {
        self.merge_schema = true;
        self
    }

    /// With [`WriteMode::Overwrite`], gives the table the input's columns, and any partitioning,
    /// clustering and properties stated here. Those that are not stated stay.
    pub fn overwrite_schema(mut self) -> Self {
        self.overwrite_schema = true;
        self
    }

    layout_methods!();

    fn check_options(&self) -> Result<()> {
        let overwrites = self.mode == WriteMode::Overwrite;
        if self.replace_where.is_some() && !overwrites {
            return Err(Error::invalid(
                "replacing by a predicate goes only with the overwrite mode",
            ));
        }
        if self.overwrite_schema
            && (!overwrites || self.replace_where.is_some() || self.merge_schema)
        {
            return Err(Error::invalid("the schema can be overwritten only with the whole table")
                .with_hint("Use the overwrite mode, without a predicate and without merging."));
        }
        Ok(())
    }

    /// The input's columns that the table is to have.
    fn incoming_schema(&self, transaction: &mut TransactionState) -> Result<Schema> {
        let incoming = self.input.schema()?;
        // Keep a void partition column, so that the error is about its type and not its absence.
        let partitions = self.layout.partition_by.iter().flatten();
        if partitions.filter_map(|name| incoming.field(name)).any(|f| f.data_type == DataType::Void)
        {
            return Ok(incoming);
        }
        let known = transaction.base().ok().filter(|_| !self.overwrite_schema);
        let known = known.map(|base| base.schema().clone()).unwrap_or_default();
        Ok(transaction.without_untyped(incoming, &known))
    }

    /// Gives the transaction the configuration under which the rows are written.
    async fn configure(&mut self, transaction: &mut TransactionState) -> Result<()> {
        if self.input.arrow_schema().fields().is_empty() && self.mode == WriteMode::Overwrite {
            return Err(Error::invalid(
                "the input has no columns, and would replace rows with nothing",
            )
            .with_hint("To empty the table, delete its rows, or give an input with columns."));
        }
        let incoming = self.incoming_schema(transaction)?;
        if !transaction.table_exists() {
            transaction.require_own_folder().await?;
            return self.layout.apply(ConfigurationBuilder::new(incoming), transaction);
        }
        if self.mode == WriteMode::Create {
            return Err(already_exists());
        }
        let base = transaction.base()?.clone();
        let mut builder = ConfigurationBuilder::of(base.config());
        if self.overwrite_schema {
            builder.schema = replace_schema(base.schema(), incoming);
            if self.layout.cluster_by.is_none() {
                self.layout.cluster_by = Some(kept_clustering(&base, &builder.schema).await?);
            }
            return self.layout.apply(builder, transaction);
        }
        self.layout.check(&base).await?;
        if self.merge_schema {
            merge_schemas(&mut builder.schema, &incoming, Some(base.config()));
        }
        if builder.schema == *base.schema() { Ok(()) } else { transaction.reconfigure(builder) }
    }

    fn describe(&self, transaction: &mut TransactionState) -> Result<()> {
        let mode = match self.mode {
            WriteMode::Append => "Append",
            WriteMode::Create => "ErrorIfExists",
            WriteMode::Overwrite | WriteMode::OverwritePartitions => "Overwrite",
        };
        transaction.name("WRITE");
        transaction.parameter("mode", mode);
        transaction
            .parameter("partitionBy", json!(transaction.config()?.metadata().partition_columns));
        if let Some(predicate) = &self.replace_where {
            transaction.parameter("predicate", predicate.to_string());
        }
        Ok(())
    }
}

crate::awaitable!(Write);
based_on_a_read!(Write);

impl Operation for Write {
    async fn stage(mut self, transaction: &mut TransactionState) -> Result<()> {
        self.check_options()?;
        self.configure(transaction).await?;
        self.describe(transaction)?;
        if self.mode == WriteMode::Create {
            transaction.forbid_rebase();
        }
        let replaces = matches!(self.mode, WriteMode::Overwrite | WriteMode::OverwritePartitions);
        if replaces {
            transaction.require_removable()?;
        }
        let rules = Arc::new(RowRules::new(transaction.config()?, transaction.context())?);
        let region = self.replace_where.map(|sql| Region::new(sql, transaction)).transpose()?;
        let (mapping, limits) = (InputMapping::new(&self.input, rules.clone())?, region.clone());
        let rows = self.input.map(&transaction.context().runtime, move |batch| {
            let rows = mapping.accept(&batch)?;
            limits.iter().try_for_each(|region| region.check(&rows))?;
            Ok(rows)
        });
        match region.filter(|_| transaction.table_exists()) {
            Some(region) => replace_region(transaction, &rules, &region.predicate, rows).await?,
            None => {
                let files = write_all(transaction.file_writer(Content::NewRows)?, rows).await?;
                if replaces {
                    let only = (self.mode == WriteMode::OverwritePartitions).then_some(&files[..]);
                    remove_replaced(transaction, only).await?;
                }
                add_all(transaction, files);
            }
        }
        transaction.record_identities(&rules)
    }
}

/// The rows that `replace_where` replaces.
#[derive(Clone)]
struct Region {
    sql: Expr,
    predicate: BoundExpr,
}

impl Region {
    fn new(sql: Expr, transaction: &TransactionState) -> Result<Self> {
        let scope = Scope::new(&schema_with_padding(transaction.config()?.schema()));
        let scope = scope.with_now(transaction.context().now_ms().saturating_mul(1000));
        Ok(Self { predicate: sql.bind_predicate(&scope)?, sql })
    }

    fn check(&self, rows: &RecordBatch) -> Result<()> {
        let Some(row) = (!&self.predicate.matches(rows)?).set_indices().next() else {
            return Ok(());
        };
        let values = describe_row(rows, &self.predicate.columns(), row);
        Err(Error::invalid(format!("a new row with {values} lies outside {}", self.sql))
            .with_hint("Every new row must match the predicate of the rows that it replaces."))
    }
}

pub(crate) async fn write_all(
    mut writer: FileWriter,
    mut rows: TryStream<RecordBatch>,
) -> Result<Vec<DataFile>> {
    while let Some(batch) = rows.try_next().await? {
        writer.push(batch).await?;
    }
    writer.finish().await
}

/// Adds files of new rows, with the metrics of a write.
pub(crate) fn add_all(transaction: &mut TransactionState, files: Vec<DataFile>) {
    transaction.metric("numFiles", files.len() as u64);
    transaction.metric("numOutputRows", files.iter().filter_map(DataFile::num_records).sum());
    transaction.metric("numOutputBytes", files.iter().map(|file| file.size).sum());
    files.into_iter().for_each(|file| transaction.add(file, true));
}

async fn replace_region(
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
async fn remove_replaced(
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
