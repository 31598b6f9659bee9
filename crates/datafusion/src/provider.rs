//! A Delta table as a DataFusion table.

use std::collections::VecDeque;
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
use futures::lock::Mutex;
use prodelta::chrono::{DateTime, Utc};
use prodelta::{Error, Ref, Scan, ScanPartition, Snapshot, Table, WriteMode};
use prodelta_sql::schema_with_padding;

use crate::external;
use crate::heads::Heads;
use crate::insert::{Inserted, TableSink, given_columns, left_out, state_read};
use crate::scan::{Files, Partition, ScanExec};
use prodelta_sql::filters::translate;

/// The state that each recent query saw, by the query's start time.
type Seen = Mutex<VecDeque<(Option<DateTime<Utc>>, Snapshot)>>;

/// So many queries can be planned at once, and still each see one state in all of its scans.
const MAX_SEEN: usize = 64;

/// A table, at one state or following its commits. Columns, filters and limits are pushed into its
/// scans.
///
/// An `INSERT` that reads the table conflicts with any later commit which changed what it read.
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
    /// Set if it serves one statement, whose write then starts from `state` whatever it reads.
    statement: Option<Inserted>,
    /// Set if it follows the table.
    seen: Option<Arc<Seen>>,
}

impl DeltaProvider {
    /// The `state` of `table`. It never sees a later commit, not even that of its own `INSERT`,
    /// which only the latest state of the table or of a branch takes.
    pub async fn open(table: &Table, state: impl Into<Ref>) -> prodelta::Result<Self> {
        Self::among(&mut Heads::default(), table, &state.into()).await
    }

    /// `table` as it is when each query is planned.
    ///
    /// It keeps the columns that it has now. A query fails if it needs one that has since been
    /// dropped or has another type.
    pub async fn follow(table: &Table) -> prodelta::Result<Self> {
        Ok(Self { seen: Some(Arc::default()), ..Self::open(table, Ref::latest()).await? })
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
            statement: None,
            seen: None,
        })
    }

    pub(crate) fn for_one_statement(self, inserted: &Inserted) -> Self {
        Self { statement: Some(inserted.clone()), ..self }
    }

    pub(crate) fn state(&self) -> &Snapshot {
        &self.state
    }

    /// The table or branch that a change goes to.
    pub(crate) fn writable(&self) -> prodelta::Result<&Table> {
        let past = || Error::invalid("only the latest state of a table or branch can be changed");
        self.writable.as_ref().ok_or_else(past)
    }

    /// The state that the query of `session` sees, which must still have the `columns`.
    async fn state_for(
        &self,
        session: &dyn Session,
        columns: impl IntoIterator<Item = usize>,
    ) -> prodelta::Result<Snapshot> {
        let Some(seen) = &self.seen else { return Ok(self.state.clone()) };
        let (mut seen, query) =
            (seen.lock().await, session.execution_props().query_execution_start_time);
        let known = seen.iter().find(|(start, _)| query.is_some() && *start == query);
        let state = match known {
            Some((_, state)) => state.clone(),
            None => {
                let latest = self.writable()?.snapshot().await?;
                seen.truncate(MAX_SEEN - 1);
                seen.push_front((query, latest.clone()));
                latest
            }
        };
        let now = schema_with_padding(state.schema());
        let mut columns = columns.into_iter().map(|at| self.schema.field(at));
        match columns.find(|column| now.field_with_name(column.name()).ok() != Some(column)) {
            Some(column) => {
                Err(Error::invalid(format!("column `{}` has changed or is gone", column.name()))
                    .with_hint("Register the table again."))
            }
            None => Ok(state),
        }
    }

    async fn plan(
        &self,
        state: &Snapshot,
        columns: Vec<usize>,
        filter: Option<prodelta::Expr>,
        limit: Option<usize>,
        width: usize,
    ) -> prodelta::Result<ScanExec> {
        let schema = Arc::new(self.schema.project(&columns)?);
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
            let files =
                Some(Files { count: partition.num_files(), bytes: partition.size() as usize });
            Partition { open: Box::new(move || partition.stream().boxed()), rows, bytes, files }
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
        let columns: Vec<_> =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), Vec::from);
        let ours = filters.iter().map(|filter| {
            let refusal = || Error::internal(format!("the filter {filter} cannot be pushed down"));
            translate(filter, &self.schema).ok_or_else(refusal).map_err(external)
        });
        let filter = ours.collect::<Result<Vec<_>>>()?.into_iter().reduce(prodelta::Expr::and);
        let filtered = filters.iter().flat_map(Expr::column_refs);
        let filtered = filtered.filter_map(|column| self.schema.index_of(&column.name).ok());
        let needed = Vec::from_iter(filtered.chain(columns.clone()));
        let state = self.state_for(session, needed).await.map_err(external)?;
        let width = session.config().target_partitions();
        Ok(Arc::new(self.plan(&state, columns, filter, limit, width).await.map_err(external)?))
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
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
        let table = self.writable().map_err(external)?.clone();
        let given = given_columns(&input);
        let state = self.state_for(session, given.clone()).await.map_err(external)?;
        let read = state_read(&input, &state)?;
        let reads_table = read.is_some();
        let base = read.or(self.statement.as_ref().map(|_| state));
        let (schema, inserted) = (self.schema.clone(), self.statement.clone().unwrap_or_default());
        let sink = TableSink { table, mode, schema, given, base, reads_table, inserted };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
    }
}
