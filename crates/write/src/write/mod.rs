//! Appending rows, and overwriting all or a part of a table with them.

mod replace;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::schema::ColumnMapping;
use prodelta_core::tasks::TryStream;
use prodelta_core::{DataType, Error, Result, Schema};
use prodelta_expr::Expr;
use prodelta_log::actions::DataFile;
use prodelta_refs::TableHandle;
use serde_json::json;

use self::replace::{Region, remove_replaced, replace_region};
use crate::configuration::{ConfigurationBuilder, kept_clustering, merge_schemas, replace_schema};
use crate::create::{TableLayout, already_exists, layout_methods};
use crate::files::{Content, FileWriter};
use crate::maintenance::AutoCompact;
use crate::rows::{
    Decoder, Input, InputMapping, NewFields, Rejects, RowRules, Screen, check_convertible,
    rejects_method,
};
use crate::transaction::{Operation, Request, TransactionState, row_operation};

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
    pub(crate) request: Request,
    /// Only a stream writer has more than one.
    pub(crate) inputs: Vec<Input>,
    pub(crate) rejects: Option<Rejects>,
    mode: WriteMode,
    replace_where: Option<Expr>,
    merge_schema: bool,
    overwrite_schema: bool,
    pub(crate) layout: TableLayout,
}

/// The work of `Table::write`.
pub fn write(table: &TableHandle, input: Input) -> Write {
    Write {
        request: Request::new(table),
        inputs: vec![input],
        rejects: None,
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
    rejects_method!();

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

    /// The table's columns, unless the input's replace them.
    fn known_schema(&self, transaction: &TransactionState) -> Option<Schema> {
        transaction.existing().filter(|_| !self.overwrite_schema).map(|it| it.schema().clone())
    }

    /// A decoder for each input, and all their columns together.
    async fn decoders(&mut self, transaction: &TransactionState) -> Result<(Vec<Decoder>, Schema)> {
        let (known, now_ms) = (self.known_schema(transaction), transaction.context().now_ms());
        let is_mapped = transaction.config().is_ok_and(|it| it.mapping() != ColumnMapping::None);
        let new_fields = match known {
            Some(_) if !self.merge_schema => NewFields::None,
            Some(_) if !is_mapped => NewFields::Unmapped,
            _ => NewFields::Any,
        };
        let (mut known, mut decoders) = (known.unwrap_or_default(), Vec::new());
        let mut incoming = None::<Schema>;
        for input in &mut self.inputs {
            let decoder = Decoder::new(input, &known, new_fields, now_ms).await?;
            if new_fields != NewFields::None {
                merge_schemas(&mut known, &decoder.schema, None);
            }
            let all = incoming.get_or_insert_with(|| decoder.schema.clone());
            merge_schemas(all, &decoder.schema, None);
            decoders.push(decoder);
        }
        Ok((decoders, incoming.unwrap_or_default()))
    }

    /// Those of the `incoming` columns that the table is to have.
    fn stored_schema(&self, incoming: Schema, transaction: &mut TransactionState) -> Schema {
        // Keep a void partition column, so that the error is about its type and not its absence.
        let partitions = self.layout.partition_by.iter().flatten();
        if partitions.filter_map(|name| incoming.field(name)).any(|f| f.data_type == DataType::Void)
        {
            return incoming;
        }
        let known = self.known_schema(transaction).unwrap_or_default();
        transaction.without_untyped(incoming, &known)
    }

    /// Gives the transaction the configuration under which the rows are written.
    async fn configure(
        &mut self,
        incoming: Schema,
        transaction: &mut TransactionState,
    ) -> Result<()> {
        if incoming.fields.is_empty() && self.mode == WriteMode::Overwrite {
            return Err(Error::invalid(
                "the input has no columns, and would replace rows with nothing",
            )
            .with_hint("To empty the table, delete its rows, or give an input with columns."));
        }
        let incoming = self.stored_schema(incoming, transaction);
        if !transaction.table_exists() {
            transaction.require_own_folder().await?;
            return self.layout.apply(ConfigurationBuilder::new(incoming), transaction);
        }
        if self.mode == WriteMode::Create {
            return Err(already_exists());
        }
        let base = transaction.base()?.clone();
        let mut builder = ConfigurationBuilder::of(base.config());
        if self.overwrite_schema && transaction.is_step() {
            return Err(Error::unsupported("a transaction cannot overwrite the table's schema")
                .with_hint("Do that in a commit of its own."));
        }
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
row_operation!(Write);

impl Operation for Write {
    fn may_create(&self) -> bool {
        true
    }

    fn duplicate(&mut self) -> Option<Self> {
        // Recording a long input on disk would slow every write, for a conflict that few meet.
        let runtime = self.request.table.storage().runtime();
        (self.mode != WriteMode::Create).then(|| Self {
            request: self.request.clone(),
            inputs: self.inputs.iter_mut().map(|input| input.duplicate(runtime, false)).collect(),
            rejects: self.rejects.clone(),
            replace_where: self.replace_where.clone(),
            layout: self.layout.clone(),
            ..*self
        })
    }

    fn is_complete(&self) -> bool {
        self.inputs.iter().all(Input::is_complete)
    }

    async fn copy_of_small_append(&mut self) -> Option<Self> {
        let is_plain = self.mode == WriteMode::Append && self.rejects.is_none();
        let is_small = match &mut self.inputs[..] {
            [input] if is_plain => input.hold_if_small().await,
            _ => false,
        };
        is_small.then(|| self.duplicate()).flatten()
    }

    async fn stage(mut self, transaction: &mut TransactionState) -> Result<()> {
        self.check_options()?;
        let (decoders, incoming) = self.decoders(transaction).await?;
        self.configure(incoming, transaction).await?;
        transaction.register_hook(&AutoCompact);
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
        let (screen, mut streams) = (Screen::new(self.rejects), Vec::new());
        for (input, decoder) in self.inputs.into_iter().zip(decoders) {
            let accept = acceptor(decoder, &rules, region.clone(), &screen)?;
            streams.push(screen.pass(input, &transaction.context().runtime, accept));
        }
        let rows = stream::iter(streams).flatten().boxed();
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
        if let Some(rejected) = screen.num_rejected() {
            if replaces && rejected > 0 && rejected == screen.num_seen() {
                return Err(Error::invalid("every row was rejected, so none replaces the table's"));
            }
            transaction.metric("numRejectedRows", rejected);
        }
        transaction.record_identities(&rules)
    }
}

/// A function from the batches of an input to complete, validated rows of the table.
fn acceptor(
    decoder: Decoder,
    rules: &Arc<RowRules>,
    region: Option<Region>,
    screen: &Screen,
) -> Result<impl Fn(&RecordBatch) -> Result<RecordBatch> + use<>> {
    let mapping = InputMapping::new(&decoder.schema, rules.clone())?;
    // A column of the wrong type is a fault of the input, and must not pass for one of each row.
    for given in decoder.schema.fields.iter().filter(|_| screen.is_lenient()) {
        let field = rules.schema().field(&given.name);
        field.into_iter().try_for_each(|field| check_convertible(&given.data_type, field))?;
    }
    Ok(move |batch: &RecordBatch| {
        let rows = mapping.accept(&decoder.decode(batch)?)?;
        region.iter().try_for_each(|region| region.check(&rows))?;
        Ok(rows)
    })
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
