//! `INSERT`, as one commit.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::sink::DataSink;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, create_udf};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::StreamExt;
use prodelta::{Outcome, RowStream, Snapshot, Table, Write, WriteMode, lit};
use prodelta_sql::from_datafusion;

use crate::external;
use crate::scan::ScanExec;

/// Takes the outcome of a statement's `INSERT`, of which DataFusion passes on only the count.
pub(crate) type Inserted = Arc<OnceLock<Outcome>>;

#[derive(Debug)]
pub(crate) struct TableSink {
    pub(crate) table: Table,
    pub(crate) mode: WriteMode,
    pub(crate) schema: SchemaRef,
    /// The other columns are left to the table's defaults and generators.
    pub(crate) given: Vec<usize>,
    /// The state that the write starts from. Otherwise it is the latest.
    pub(crate) base: Option<Snapshot>,
    /// Whether the rows depend on those of `base`.
    pub(crate) reads_table: bool,
    pub(crate) inserted: Inserted,
}

const LEFT_OUT: &str = "left_out";

/// What DataFusion puts in a column that an `INSERT` does not list. No optimizer removes it.
pub(crate) fn left_out(column: &Field) -> Expr {
    let data_type = column.data_type().clone();
    let null = Arc::new(move |_: &[_]| Ok(ColumnarValue::Scalar((&data_type).try_into()?)));
    create_udf(LEFT_OUT, Vec::new(), column.data_type().clone(), Volatility::Volatile, null)
        .call(Vec::new())
}

/// The columns of `input` that are not [left out](left_out).
pub(crate) fn given_columns(input: &Arc<dyn ExecutionPlan>) -> Vec<usize> {
    let values = input.downcast_ref::<ProjectionExec>().map_or(&[][..], ProjectionExec::expr);
    let is_given = |at: &usize| {
        let call =
            values.get(*at).and_then(|value| value.expr.downcast_ref::<ScalarFunctionExpr>());
        call.is_none_or(|call| call.name() != LEFT_OUT)
    };
    (0..input.schema().fields().len()).filter(is_given).collect()
}

/// The oldest state of the table of `target` that `input` reads as its latest, if it reads one.
pub(crate) fn state_read(
    input: &Arc<dyn ExecutionPlan>,
    target: &Snapshot,
) -> Result<Option<Snapshot>> {
    let mut read = Vec::new();
    input.apply(|step| {
        let heads = step.downcast_ref::<ScanExec>().into_iter().flat_map(|scan| &scan.heads);
        read.extend(heads.filter(|head| head.is_same_table(target)).cloned());
        // The plan of a scalar subquery lies outside `input`, and may read anything.
        step.apply_expressions(&mut |expr| {
            if expr.exists(|part| Ok(part.downcast_ref::<ScalarSubqueryExpr>().is_some()))? {
                read.push(target.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(read.into_iter().min_by_key(Snapshot::version))
}

#[async_trait]
impl DataSink for TableSink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        _: &Arc<TaskContext>,
    ) -> Result<u64> {
        let (schema, given) = (rows.schema().project(&self.given)?, self.given.clone());
        let batches = rows.map(move |batch| Ok(batch.map_err(from_datafusion)?.project(&given)?));
        let rows = RowStream::new(schema.into(), batches);
        let write = self.table.write(rows).mode(self.mode);
        let write = self.base.iter().fold(write, Write::based_on);
        let write = if self.reads_table { write.depends_on(lit(true)) } else { write };
        let outcome = write.await.map_err(external)?;
        let count = outcome.metrics.get("numOutputRows").copied().unwrap_or(0);
        self.inserted.get_or_init(|| outcome);
        Ok(count)
    }
}

impl DisplayAs for TableSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeltaSink: mode={:?}", self.mode)
    }
}
