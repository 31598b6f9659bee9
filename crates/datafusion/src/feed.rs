//! Changes and diffs, as DataFusion tables.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;
use prodelta::connector::deferred;
use prodelta::{Changes, Diff, Ref, Result, RowStream, Snapshot, Table};
use prodelta_sql::Padding;

use crate::heads::Heads;
use crate::scan::{Partition, ScanExec};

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

/// Changes or a diff. Nothing is pushed down: columns and filters would alter what is a change.
#[derive(Debug)]
pub(crate) struct Feed {
    request: Request,
    schema: SchemaRef,
    /// The ends that stand for a latest state.
    heads: Vec<Snapshot>,
    /// The stream that told the schema, for the first reader.
    unread: Arc<Mutex<Option<RowStream>>>,
}

impl Feed {
    /// What `request` asks for between two states of `table`, which no later commit moves.
    pub(crate) async fn open(
        heads: &mut Heads,
        table: &Table,
        [first, second]: [Ref; 2],
        request: impl FnOnce(Ref, Ref) -> Request,
    ) -> Result<Arc<Self>> {
        let (first, first_head) = heads.pin(table, first).await?;
        let (second, second_head) = heads.pin(table, second).await?;
        let request = request(first, second);
        let rows = request.clone().stream().await?;
        let heads = Vec::from_iter(second_head.into_iter().chain(first_head));
        let padding = match heads.first() {
            Some(head) => Padding::of_row(head.schema()),
            None => Padding::of_row(table.snapshot().await?.schema()),
        };
        let schema = padding.map_or(rows.schema(), |row| marked(&rows.schema(), &row, &request));
        Ok(Arc::new(Self { request, schema, heads, unread: Arc::new(Some(rows).into()) }))
    }
}

/// `schema` with the marks of the table's `char(n)` columns, which a diff has in its images too.
fn marked(schema: &Schema, row: &Padding, request: &Request) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| {
        let is_image =
            matches!((request, field.data_type()), (Request::Diff(_), DataType::Struct(_)))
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
        let projected = self.schema.project(&columns)?;
        let (request, unread) = (self.request.clone(), self.unread.clone());
        let open = move || {
            let unread = unread.lock().unwrap_or_else(PoisonError::into_inner).take();
            let (request, columns) = (request.clone(), columns.clone());
            deferred(async move {
                let rows = match unread {
                    Some(rows) => rows,
                    None => request.stream().await?,
                };
                Ok(rows.map(move |batch| Ok(batch?.project(&columns)?)).boxed())
            })
        };
        let whole =
            Partition { open: Box::new(open), rows: Precision::Absent, bytes: Precision::Absent };
        Ok(Arc::new(ScanExec::new(
            "changes".to_owned(),
            projected.into(),
            vec![whole],
            self.heads.clone(),
        )))
    }
}
