//! Changes, diffs and other streams of rows, as DataFusion tables.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use prodelta::connector::{convert, deferred};
use prodelta::{Changes, Diff, Error, Ref, Result, RowStream, Snapshot, Table};
use prodelta_sql::Padding;

use crate::heads::Heads;
use crate::scan::{Partition, ScanExec};

/// Starts the same rows anew.
pub(crate) type Open = Arc<dyn Fn() -> BoxFuture<'static, Result<RowStream>> + Send + Sync>;

#[derive(Debug, Clone)]
pub(crate) enum Request {
    Changes(Changes),
    Diff(Diff),
}

impl Request {
    async fn stream(self) -> Result<RowStream> {
        match self {
            Self::Changes(changes) => changes.stream().await,
            Self::Diff(diff) => diff.stream().await,
        }
    }
}

/// A stream of rows. Nothing is pushed down: columns and filters would alter what is a change.
pub(crate) struct Feed {
    label: String,
    open: Open,
    /// The columns as the stream has them.
    given: SchemaRef,
    schema: SchemaRef,
    /// The ends that stand for a latest state.
    heads: Vec<Snapshot>,
    /// The stream that told the schema, for the first reader.
    unread: Arc<Mutex<Option<RowStream>>>,
}

impl Feed {
    /// The rows of `open` in Delta's types, in which operators have Spark's meaning.
    pub(crate) async fn of_rows(label: String, open: Open) -> Result<Arc<dyn TableProvider>> {
        let feed = Self::start(label, open).await?;
        let schema = Schema::new(Vec::from_iter(feed.given.fields().iter().map(in_delta_type)));
        Ok(Arc::new(Self { schema: schema.into(), ..feed }))
    }

    /// What `request` asks for between two states of `table`, which no later commit moves.
    pub(crate) async fn between(
        heads: &mut Heads,
        table: &Table,
        [first, second]: [Ref; 2],
        request: impl FnOnce(Ref, Ref) -> Request,
    ) -> Result<Arc<dyn TableProvider>> {
        let (first, first_head) = heads.pin(table, first).await?;
        let (second, second_head) = heads.pin(table, second).await?;
        let request = request(first, second);
        let is_diff = matches!(request, Request::Diff(_));
        let open = Arc::new(move || request.clone().stream().boxed());
        let feed = Self::start("changes".to_owned(), open).await?;
        let heads = Vec::from_iter(second_head.into_iter().chain(first_head));
        let padding = match heads.first() {
            Some(head) => Padding::of_row(head.schema()),
            None => Padding::of_row(table.snapshot().await?.schema()),
        };
        let schema = padding.map_or(feed.given.clone(), |row| marked(&feed.given, &row, is_diff));
        Ok(Arc::new(Self { schema, heads, ..feed }))
    }

    async fn start(label: String, open: Open) -> Result<Self> {
        let rows = open().await?;
        let (given, schema, heads) = (rows.schema(), rows.schema(), Vec::new());
        Ok(Self { label, open, given, schema, heads, unread: Arc::new(Some(rows).into()) })
    }
}

/// A type that Delta lacks stays as it is, and so do nanoseconds, which might not fit.
fn in_delta_type(field: &FieldRef) -> Field {
    let data_type =
        match (field.data_type(), prodelta::Schema::from_arrow(&Schema::new([field.clone()]))) {
            (DataType::Timestamp(TimeUnit::Nanosecond, _), _) | (_, Err(_)) => {
                field.data_type().clone()
            }
            (_, Ok(ours)) => ours.fields[0].data_type.to_arrow(),
        };
    Field::new(field.name(), data_type, true)
}

/// The `columns` of `batch`, in the types of `schema`.
fn projected(batch: &RecordBatch, columns: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = columns.iter().zip(schema.fields()).map(|(&at, field)| match batch.column(at) {
        same if same.data_type() == field.data_type() => Ok(same.clone()),
        other => {
            let data_type = prodelta::DataType::from_arrow(field.data_type())?;
            convert(other, &prodelta::Field::new(field.name(), data_type))
        }
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

/// `schema` with the marks of the table's `char(n)` columns, which a diff has in its images too.
fn marked(schema: &Schema, row: &Padding, is_diff: bool) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| {
        let is_image = is_diff
            && matches!(field.data_type(), DataType::Struct(_))
            && matches!(field.name().as_str(), "before" | "after");
        let padding = if is_image { Some(row) } else { row.part(field.name()) };
        padding.into_iter().fold(Field::clone(field), |field, padding| padding.mark(field))
    });
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

#[async_trait]
impl TableProvider for Feed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let columns =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), Vec::from);
        let schema = Arc::new(self.schema.project(&columns)?);
        let (reopen, unread, given) = (self.open.clone(), self.unread.clone(), self.given.clone());
        let (label, wanted) = (self.label.clone(), schema.clone());
        let open = move || {
            let unread = unread.lock().unwrap_or_else(PoisonError::into_inner).take();
            let rows = unread.map_or_else(|| reopen(), |rows| std::future::ready(Ok(rows)).boxed());
            let (given, columns, wanted) = (given.clone(), columns.clone(), wanted.clone());
            let changed = Error::invalid(format!("the columns of `{label}` have changed"));
            deferred(async move {
                let rows =
                    Some(rows.await?).filter(|rows| rows.schema().fields() == given.fields());
                Ok(rows
                    .ok_or(changed)?
                    .map(move |rows| projected(&rows?, &columns, &wanted))
                    .boxed())
            })
        };
        let (rows, bytes) = (Precision::Absent, Precision::Absent);
        let whole = Partition { open: Box::new(open), rows, bytes, files: None };
        Ok(Arc::new(ScanExec::new(self.label.clone(), schema, vec![whole], self.heads.clone())))
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}
