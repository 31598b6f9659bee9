//! Reading the files of one version into the working columns.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, stream};
use prodelta_core::tasks::TryStream;
use prodelta_core::{Error, Field, Result};
use prodelta_expr::BoundExpr;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader};
use prodelta_snapshot::skipping::FileFilter;

use super::conversion::{Conversion, gather};
use super::{Counterparts, Origin, Shape};

/// Reads the files of one origin into the working columns. A column that the origin lacks is null,
/// even if a file still stores it.
#[derive(Debug)]
pub(crate) struct RowSource {
    origin: Origin,
    columns: Vec<ReadColumn>,
    /// For each working column, its position in `columns` and its conversion. `None` gives nulls.
    sources: Vec<Option<(usize, Conversion)>>,
    schema: SchemaRef,
    /// The part of the filter that may be applied before rows are paired.
    filter: Option<BoundExpr>,
}

impl RowSource {
    /// Fails if a column's type in `origin` cannot become that in `shape`.
    pub(crate) fn new(origin: &Origin, shape: &Shape) -> Result<Self> {
        let (table, mapping) = (origin.config.schema(), origin.config.mapping());
        let (mut columns, mut sources, mut unchanged) = (Vec::new(), Vec::new(), Vec::new());
        let counterparts = Counterparts::new(table, mapping);
        for (field, its_mapping) in &shape.fields {
            let Some(at) = counterparts.position(field, *its_mapping) else {
                sources.push(None);
                unchanged.push(None);
                continue;
            };
            let old = &table.fields[at];
            let (from, to) = ((&old.data_type, mapping), (&field.data_type, *its_mapping));
            let conversion = Conversion::new(from, to, shape.unrelated);
            let conversion = conversion.ok_or_else(|| incompatible(old, field, shape))?;
            unchanged.push(conversion.keeps().then_some(at));
            sources.push(Some((columns.len(), conversion)));
            columns.push(ReadColumn::Table(at));
        }
        if shape.row_id.is_some() {
            unchanged.push(Some(table.fields.len()));
            sources.push(Some((columns.len(), Conversion::Keep)));
            columns.push(ReadColumn::RowId);
        }
        // Only terms on unconverted columns are pushed down. The whole filter is applied again
        // after pairing.
        let terms = shape.terms_on_identity();
        let terms = terms.filter(|term| term.columns().iter().all(|&at| unchanged[at].is_some()));
        let terms: Vec<_> =
            terms.map(|term| term.reindex(|at| unchanged[at].unwrap_or(at))).collect();
        let filter = (!terms.is_empty()).then(|| BoundExpr::all(terms));
        Ok(Self { origin: origin.clone(), columns, sources, schema: shape.schema.clone(), filter })
    }

    /// Reads only `columns`, which are not in the table's schema, and applies no filter.
    pub(crate) fn of_columns(
        origin: &Origin,
        columns: impl IntoIterator<Item = ReadColumn>,
    ) -> Self {
        let (origin, schema) = (origin.clone(), Arc::new(Schema::empty()));
        let empty = Self { origin, columns: Vec::new(), sources: Vec::new(), schema, filter: None };
        columns.into_iter().fold(empty, Self::with_column)
    }

    /// Also reads `column`, which is not in the table's schema, as the last column.
    pub(crate) fn with_column(mut self, column: ReadColumn) -> Self {
        let field = Arc::new(column.field(&self.origin.config).to_arrow());
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain([field]).collect();
        self.schema = Arc::new(Schema::new(fields));
        self.sources.push(Some((self.columns.len(), Conversion::Keep)));
        self.columns.push(column);
        self
    }

    /// The same rows, with only the working columns `kept`.
    pub(crate) fn narrowed(mut self, kept: &[usize]) -> Self {
        let mut columns = Vec::new();
        let sources = kept.iter().map(|&working| {
            let (at, conversion) = self.sources[working].take()?;
            columns.push(self.columns[at].clone());
            Some((columns.len() - 1, conversion))
        });
        let sources = sources.collect();
        let fields: Vec<_> = kept.iter().map(|&at| self.schema.fields()[at].clone()).collect();
        Self { columns, sources, schema: Arc::new(Schema::new(fields)), ..self }
    }

    /// The filter that prunes files by statistics and partition values, if there is one.
    pub(crate) fn file_filter(&self) -> Option<FileFilter> {
        self.filter.as_ref().map(|filter| FileFilter::new(&self.origin.config, filter))
    }

    pub(crate) fn reader(&self) -> RowReader {
        let Origin { log, config, is_lossy } = &self.origin;
        RowReader::new(log.storage(), config, self.columns.clone(), self.filter.clone())
            .lossy(*is_lossy)
    }

    /// The rows of `reads`, in no order.
    pub(crate) fn read_all(self, reads: Vec<FileRead>) -> TryStream<RecordBatch> {
        let batches = self.reader().read_all(stream::iter(reads).map(Ok));
        Arc::new(self).converted(batches)
    }

    /// Turns `batches`, which come from [`Self::reader`], into the working columns.
    pub(crate) fn converted(
        self: Arc<Self>,
        batches: TryStream<RecordBatch>,
    ) -> TryStream<RecordBatch> {
        if self.sources.iter().flatten().all(|(_, conversion)| conversion.keeps()) {
            return batches.map(move |batch| self.convert(&batch?)).boxed();
        }
        self.origin.storage().runtime().clone().map(batches, move |batch| self.convert(&batch))
    }

    fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let columns = gather(&self.sources, batch.columns(), self.schema.fields(), rows)?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

fn incompatible(old: &Field, new: &Field, shape: &Shape) -> Error {
    let (name, from, to) = (&new.name, &old.data_type, &new.data_type);
    if shape.unrelated {
        return Error::invalid(format!(
            "column `{name}` is {from} on the left and {to} on the right"
        ))
        .with_column(name)
        .with_hint("Leave it out (`ignore`), or give it one type on both sides.")
        .with_option("ignore");
    }
    Error::invalid(format!("column `{name}` changed from {from} to {to}, which cannot be compared"))
        .with_column(name)
        .with_hint("Leave it out of the columns, or keep to versions on one side of that change.")
}
