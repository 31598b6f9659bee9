//! Appending rows, and overwriting all or a part of a table with them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use prodelta_expr::{BoundExpr, Expr, Scope, col, schema_with_padding};
use prodelta_log::actions::DataFile;
use prodelta_log::tasks::TryStream;
use prodelta_log::{DataType, Error, Result, Schema};
use prodelta_snapshot::HeldTable;
use prodelta_zset::{KeyIndex, describe_row};
use serde_json::json;

use crate::create::{Layout, already_exists, layout_methods};
use crate::design::{Design, kept_clustering, merge_schemas, replace_schema};
use crate::draft::Draft;
use crate::edit::{Editor, among};
use crate::files::{Content, FileWriter, is_on_partitions, partition_rows};
use crate::operation::{Operation, Request};
use crate::rows::{Input, Intake, RowRules};

/// What a [`Write`] does with the rows that are there. Each mode creates a missing table.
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
    layout: Layout,
}

impl Write {
    #[doc(hidden)]
    pub fn new(table: &HeldTable, input: Input) -> Self {
        Self {
            request: Request::new(table),
            input,
            mode: WriteMode::default(),
            replace_where: None,
            merge_schema: false,
            overwrite_schema: false,
            layout: Layout::default(),
        }
    }

    /// Chooses what happens to the rows that are there. The default is to append.
    pub fn mode(mut self, mode: WriteMode) -> Self {
        self.mode = mode;
        self
    }

    /// Overwrites only the rows for which `predicate` is true. It must be true for every new row.
    /// Several predicates must all hold.
    pub fn replace_where(mut self, predicate: impl Into<Expr>) -> Self {
        let all = self.replace_where.take().into_iter().chain([predicate.into()]);
        self.replace_where = all.reduce(Expr::and);
        // Any other mode that the caller chose contradicts the predicate, and is refused.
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
    fn incoming_schema(&self, draft: &mut Draft) -> Result<Schema> {
        let incoming = self.input.schema()?;
        // An untyped partition column stays, so that the error speaks of its type.
        let partitions = self.layout.partition_by.iter().flatten();
        if partitions.filter_map(|name| incoming.field(name)).any(|f| f.data_type == DataType::Void)
        {
            return Ok(incoming);
        }
        let known = draft.base().ok().filter(|_| !self.overwrite_schema);
        let known = known.map(|base| base.schema().clone()).unwrap_or_default();
        Ok(draft.without_untyped(incoming, &known))
    }

    /// Gives the draft the definition under which the rows are written.
    async fn define(&mut self, draft: &mut Draft) -> Result<()> {
        if self.input.arrow_schema().fields().is_empty() && self.mode == WriteMode::Overwrite {
            return Err(Error::invalid(
                "the input has no columns, and would replace rows with nothing",
            )
            .with_hint("To empty the table, delete its rows, or give an input with columns."));
        }
        let incoming = self.incoming_schema(draft)?;
        if !draft.table_exists() {
            draft.require_own_folder().await?;
            return self.layout.apply(Design::new(incoming), draft);
        }
        if self.mode == WriteMode::Create {
            return Err(already_exists());
        }
        let base = draft.base()?.clone();
        let mut design = Design::of(base.definition());
        if self.overwrite_schema {
            design.schema = replace_schema(base.schema(), incoming);
            if self.layout.cluster_by.is_none() {
                self.layout.cluster_by = Some(kept_clustering(&base, &design.schema).await?);
            }
            return self.layout.apply(design, draft);
        }
        self.layout.check(&base).await?;
        if self.merge_schema {
            merge_schemas(&mut design.schema, &incoming, Some(base.definition()));
        }
        if design.schema == *base.schema() { Ok(()) } else { draft.redesign(design) }
    }

    fn describe(&self, draft: &mut Draft) -> Result<()> {
        let mode = match self.mode {
            WriteMode::Append => "Append",
            WriteMode::Create => "ErrorIfExists",
            WriteMode::Overwrite | WriteMode::OverwritePartitions => "Overwrite",
        };
        draft.name("WRITE");
        draft.parameter("mode", mode);
        draft.parameter("partitionBy", json!(draft.definition()?.metadata().partition_columns));
        if let Some(predicate) = &self.replace_where {
            draft.parameter("predicate", predicate.to_string());
        }
        Ok(())
    }
}

crate::awaitable!(Write);

impl Operation for Write {
    async fn stage(mut self, draft: &mut Draft) -> Result<()> {
        self.check_options()?;
        self.define(draft).await?;
        self.describe(draft)?;
        if self.mode == WriteMode::Create {
            draft.forbid_rebase();
        }
        let replaces = matches!(self.mode, WriteMode::Overwrite | WriteMode::OverwritePartitions);
        if replaces {
            draft.require_removable()?;
        }
        let rules = Arc::new(RowRules::new(draft.definition()?, draft.context())?);
        let region = self.replace_where.map(|sql| Region::new(sql, draft)).transpose()?;
        let (intake, limits) = (Intake::new(&self.input, rules.clone())?, region.clone());
        let rows = self.input.map(draft.context().threads, move |batch| {
            let rows = intake.accept(&batch)?;
            limits.iter().try_for_each(|region| region.check(&rows))?;
            Ok(rows)
        });
        match region.filter(|_| draft.table_exists()) {
            Some(region) => replace_region(draft, &rules, &region.predicate, rows).await?,
            None => {
                let files = write_all(draft.file_writer(Content::NewRows)?, rows).await?;
                if replaces {
                    let only = (self.mode == WriteMode::OverwritePartitions).then_some(&files[..]);
                    remove_replaced(draft, only).await?;
                }
                add_all(draft, files);
            }
        }
        rules.record_identities(draft)
    }
}

/// The rows that a write replaces.
#[derive(Clone)]
struct Region {
    sql: Expr,
    predicate: BoundExpr,
}

impl Region {
    fn new(sql: Expr, draft: &Draft) -> Result<Self> {
        let scope = Scope::new(&schema_with_padding(draft.definition()?.schema()));
        let scope = scope.with_now(draft.context().now_ms().saturating_mul(1000));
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
pub(crate) fn add_all(draft: &mut Draft, files: Vec<DataFile>) {
    draft.metric("numFiles", files.len() as u64);
    draft.metric("numOutputRows", files.iter().filter_map(DataFile::num_records).sum());
    draft.metric("numOutputBytes", files.iter().map(|file| file.size).sum());
    files.into_iter().for_each(|file| draft.add(file, true));
}

async fn replace_region(
    draft: &mut Draft,
    rules: &Arc<RowRules>,
    predicate: &BoundExpr,
    mut rows: TryStream<RecordBatch>,
) -> Result<()> {
    let whole_files = is_on_partitions(predicate, draft.definition()?);
    let mut editor = Editor::new(draft, rules.clone(), !whole_files)?;
    editor.delete_where(draft, predicate).await?;
    while let Some(batch) = rows.try_next().await? {
        editor.insert(&batch).await?;
    }
    let counts = editor.finish(draft).await?;
    draft.metric("numFiles", counts.files_added);
    draft.metric("numOutputRows", counts.inserted + counts.copied);
    draft.metric("numOutputBytes", counts.bytes_added);
    draft.metric("numDeletedRows", counts.deleted);
    counts.record(draft);
    Ok(())
}

/// Removes every file, or `only` those that share a partition with one of these.
async fn remove_replaced(draft: &mut Draft, only: Option<&[DataFile]>) -> Result<()> {
    if !draft.table_exists() {
        // Unlike an append, this must not go on top of a table that someone else creates first.
        draft.forbid_rebase();
        return Ok(());
    }
    let replaced = match only {
        Some([]) => Vec::new(),
        Some(new) if !draft.definition()?.partition_columns().is_empty() => {
            files_beside(draft, new).await?
        }
        _ => draft.read_files(None).await?,
    };
    draft.metric("numRemovedFiles", replaced.len() as u64);
    draft.metric("numRemovedBytes", replaced.iter().map(|file| file.size).sum());
    replaced.into_iter().try_for_each(|file| draft.remove(file, true))
}

/// The live files in the partitions of `new`. Writers spell values differently, so they are parsed.
async fn files_beside(draft: &mut Draft, new: &[DataFile]) -> Result<Vec<DataFile>> {
    let definition = draft.definition()?.clone();
    let keys = |files| -> Result<Vec<_>> {
        let rows = partition_rows(&definition, files)?;
        Ok(rows.project(definition.partition_columns())?.columns().to_vec())
    };
    let (written, scope) = (keys(new)?, Scope::new(&schema_with_padding(definition.schema())));
    let mut near = Vec::new();
    for (name, values) in definition.metadata().partition_columns.iter().zip(&written) {
        near.extend(among(&col(name).bind(&scope)?, values, true)?);
    }
    let candidates = draft.read_files(Some(&BoundExpr::all(near))).await?;
    let mut replaced = KeyIndex::new(written)?.probe(&keys(&candidates)?)?.probe_rows;
    replaced.dedup();
    Ok(replaced.into_iter().map(|index| candidates[index as usize].clone()).collect())
}
