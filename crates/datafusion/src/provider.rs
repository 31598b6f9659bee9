//! One state of a table, as a DataFusion table.

use std::cmp::Reverse;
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
use futures::{StreamExt, TryStreamExt, stream};
use prodelta::{Error, Ref, RowStream, Snapshot, Table, WriteMode};
use prodelta_expr::BoundExpr;
use prodelta_log::actions::DataFile;
use prodelta_log::checkpoint::Detail;
use prodelta_snapshot::read::{Column, FileRead, RowReader, bind_filter};

use crate::external;
use crate::filters::translate;
use crate::insert::TableSink;
use crate::scan::{Partition, ScanExec};

/// One state of a table. Columns, filters and limits are pushed into its scans.
///
/// It never sees a later commit, not even that of its own `INSERT`. Outside a
/// [`Session`](crate::Session), a column that an `INSERT` leaves out is null and not its default.
#[derive(Debug, Clone)]
pub struct DeltaProvider {
    state: Snapshot,
    schema: SchemaRef,
    /// Where an `INSERT` goes, if this is the latest state of a table or branch.
    writable: Option<Table>,
    /// The columns that an `INSERT` lists, where that is known.
    inserted: Option<Vec<String>>,
}

impl DeltaProvider {
    /// The `state` of `table`. Only the latest state of the table or of a branch takes `INSERT`.
    pub async fn open(table: &Table, state: impl Into<Ref>) -> prodelta::Result<Self> {
        let reference = state.into();
        let writable = match reference.name() {
            Some(name) => {
                (reference == Ref::named(name)).then(|| table.branch(name)).transpose()?
            }
            None => (reference == Ref::latest()).then(|| table.clone()),
        };
        let state = table.at(reference).await?;
        Ok(Self { schema: state.schema().to_arrow().into(), state, writable, inserted: None })
    }

    /// Leaves the other columns of an `INSERT` to the table's defaults and generators.
    pub(crate) fn inserting(self, columns: Option<Vec<String>>) -> Self {
        Self { inserted: columns, ..self }
    }

    fn bound(&self, filter: &prodelta::Expr) -> prodelta::Result<BoundExpr> {
        // What is translated does not depend on the time.
        bind_filter(self.state.definition(), filter, 0)
    }

    async fn plan(
        &self,
        columns: Vec<usize>,
        filter: Option<prodelta::Expr>,
        limit: Option<usize>,
        width: usize,
    ) -> prodelta::Result<ScanExec> {
        let (state, bound) = (&self.state, filter.as_ref().map(|f| self.bound(f)).transpose()?);
        let files = state.data_files(bound.as_ref(), Detail::Statistics(Vec::new()));
        let files: Vec<DataFile> = files.try_collect().await?;
        let mut label =
            format!("{}, version={}, files={}", state.storage(), state.version(), files.len());
        label.extend(filter.iter().map(|filter| format!(", filter={filter}")));
        label.extend(limit.map(|limit| format!(", limit={limit}")));

        let fraction = columns.len() as f64 / self.schema.fields().len().max(1) as f64;
        let columns = columns.into_iter().map(Column::Table).collect();
        let reader = RowReader::new(state.storage(), state.definition(), columns, bound);
        let partitions = shares(files, width).into_iter().map(|files| {
            let mut rows = files.iter().map(|file| usize::try_from(file.num_live()?).ok());
            let rows = match rows.try_fold(0_usize, |sum, rows| sum.checked_add(rows?)) {
                Some(rows) if filter.is_none() && limit.is_none() => Precision::Exact(rows),
                Some(rows) => Precision::Inexact(rows.min(limit.unwrap_or(usize::MAX))),
                None => Precision::Absent,
            };
            let bytes = files.iter().map(|file| file.size as f64 * fraction).sum::<f64>();
            let (reader, state) = (reader.clone(), state.clone());
            let open = move || {
                let batches =
                    reader.read_all(stream::iter(files.clone()).map(FileRead::live).map(Ok));
                let rows = RowStream::new(reader.schema(), batches.map_err(state.blame()));
                rows.limit(limit.unwrap_or(usize::MAX)).boxed()
            };
            Partition { open: Box::new(open), rows, bytes: Precision::Inexact(bytes as usize) }
        });
        Ok(ScanExec::new(label, reader.schema(), partitions.collect()))
    }
}

/// Deals `files` into up to `most` shares of about equal size. There is always one.
fn shares(mut files: Vec<DataFile>, most: usize) -> Vec<Vec<DataFile>> {
    files.sort_by_key(|file| Reverse(file.size));
    let mut shares = vec![(0_u64, Vec::new()); most.min(files.len()).max(1)];
    for file in files {
        if let Some((size, share)) = shares.iter_mut().min_by_key(|(size, _)| *size) {
            *size = size.saturating_add(file.size);
            share.push(DataFile { stats: row_count_only(&file), ..file });
        }
    }
    shares.into_iter().map(|(_, files)| files).collect()
}

/// A plan holds every file, and needs no more of its statistics.
fn row_count_only(file: &DataFile) -> Option<String> {
    file.num_records().map(|rows| format!(r#"{{"numRecords":{rows}}}"#))
}

#[async_trait]
impl TableProvider for DeltaProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = filters.iter().map(|filter| match translate(filter) {
            Some(ours) if self.bound(&ours).is_ok() => TableProviderFilterPushDown::Exact,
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
            translate(filter).ok_or_else(refusal).map_err(external)
        });
        let filter = ours.collect::<Result<Vec<_>>>()?.into_iter().reduce(prodelta::Expr::and);
        let planned = self.plan(columns, filter, limit, session.config().target_partitions()).await;
        Ok(Arc::new(planned.map_err(self.state.blame()).map_err(external)?))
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
        let is_given = |at: &usize| {
            self.inserted.as_ref().is_none_or(|names| names.contains(self.schema.field(*at).name()))
        };
        let given = (0..self.schema.fields().len()).filter(is_given).collect();
        let sink = TableSink { table, mode, schema: self.schema.clone(), given };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
    }
}
