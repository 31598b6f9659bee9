//! One state of a table, as a DataFusion table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;
use prodelta::{Error, Ref, Scan, ScanPartition, Snapshot, Table, WriteMode};
use prodelta_sql::schema_with_padding;

use crate::external;
use crate::filters::translate;
use crate::heads::Heads;
use crate::insert::{TableSink, given_columns, left_out, state_read};
use crate::scan::{Partition, ScanExec};

/// One state of a table. Columns, filters and limits are pushed into its scans.
///
/// It never sees a later commit, not even that of its own `INSERT`. An `INSERT` that reads the
/// table conflicts with any commit since that state which changed what it read.
///
/// Outside a [`Session`](crate::Session), operators and casts mean what the context makes them mean.
#[derive(Debug, Clone)]
pub struct DeltaProvider {
    state: Snapshot,
    schema: SchemaRef,
    /// Where an `INSERT` goes, if this is the latest state of a table or branch.
    writable: Option<Table>,
    /// What stands in for each column where an `INSERT` does not list it.
    left_out: Vec<Expr>,
    /// Whether it serves one statement, whose write then starts from `state` whatever it reads.
    is_for_one_statement: bool,
}

impl DeltaProvider {
    /// The `state` of `table`. Only the latest state of the table or of a branch takes `INSERT`.
    pub async fn open(table: &Table, state: impl Into<Ref>) -> prodelta::Result<Self> {
        Self::among(&mut Heads::default(), table, &state.into()).await
    }

    /// Like [`Self::open`], but the latest state is the one in `heads`.
    pub(crate) async fn among(
        heads: &mut Heads,
        table: &Table,
        state: &Ref,
    ) -> prodelta::Result<Self> {
        let (state, writable) = heads.state(table, state).await?;
        let schema = schema_with_padding(state.schema());
        Ok(Self {
            left_out: schema.fields().iter().map(|column| left_out(column)).collect(),
            schema: schema.into(),
            state,
            writable,
            is_for_one_statement: false,
        })
    }

    pub(crate) fn for_one_statement(self) -> Self {
        Self { is_for_one_statement: true, ..self }
    }

    async fn plan(
        &self,
        columns: Vec<usize>,
        filter: Option<prodelta::Expr>,
        limit: Option<usize>,
        width: usize,
    ) -> prodelta::Result<ScanExec> {
        let (state, schema) = (&self.state, Arc::new(self.schema.project(&columns)?));
        let scan = state.scan().columns(schema.fields().iter().map(|field| field.name()));
        let scan = filter.iter().cloned().fold(scan, Scan::filter);
        let partitions = limit.into_iter().fold(scan, Scan::limit).partitions(width).await?;
        let files: usize = partitions.iter().map(ScanPartition::num_files).sum();
        let mut label = format!("{}, version={}, files={files}", state.storage(), state.version());
        label.extend(filter.iter().map(|filter| format!(", filter={filter}")));
        label.extend(limit.map(|limit| format!(", limit={limit}")));

        let fraction = columns.len() as f64 / self.schema.fields().len().max(1) as f64;
        let partitions = partitions.into_iter().map(|partition| {
            let rows = match partition.num_rows().and_then(|rows| usize::try_from(rows).ok()) {
                Some(rows) if filter.is_none() && limit.is_none() => Precision::Exact(rows),
                Some(rows) => Precision::Inexact(rows.min(limit.unwrap_or(usize::MAX))),
                None => Precision::Absent,
            };
            let bytes = Precision::Inexact((partition.size() as f64 * fraction) as usize);
            Partition { open: Box::new(move || partition.stream().boxed()), rows, bytes }
        });
        let heads = self.writable.iter().map(|_| state.clone()).collect();
        Ok(ScanExec::new(label, schema, partitions.collect(), heads))
    }
}

#[async_trait]
impl TableProvider for DeltaProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.left_out.get(self.schema.index_of(column).ok()?)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = filters.iter().map(|filter| match translate(filter, &self.schema) {
            Some(ours) if self.state.files_matching(ours.clone()).is_ok() => {
                TableProviderFilterPushDown::Exact
            }
            _ => TableProviderFilterPushDown::Unsupported,
        });
        Ok(support.collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), Vec::from);
        let ours = filters.iter().map(|filter| {
            let refusal = || Error::internal(format!("the filter {filter} cannot be pushed down"));
            translate(filter, &self.schema).ok_or_else(refusal).map_err(external)
        });
        let filter = ours.collect::<Result<Vec<_>>>()?.into_iter().reduce(prodelta::Expr::and);
        let planned = self.plan(columns, filter, limit, session.config().target_partitions()).await;
        Ok(Arc::new(planned.map_err(external)?))
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mode = match operation {
            InsertOp::Append => WriteMode::Append,
            InsertOp::Overwrite => WriteMode::Overwrite,
            InsertOp::Replace => {
                return Err(external(Error::unsupported("REPLACE is not supported")));
            }
        };
        let past = || Error::invalid("rows can only be inserted into the latest state of a branch");
        let table = self.writable.clone().ok_or_else(past).map_err(external)?;
        let given = given_columns(&input);
        let read = state_read(&input, &self.state)?;
        let reads_table = read.is_some();
        let base = read.or_else(|| self.is_for_one_statement.then(|| self.state.clone()));
        let sink = TableSink { table, mode, schema: self.schema.clone(), given, base, reads_table };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
    }
}
