//! `INSERT`, as one commit.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::sink::DataSink;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use futures::StreamExt;
use prodelta::{RowStream, Table, WriteMode};
use prodelta_view::dialect::from_datafusion;

use crate::external;

#[derive(Debug)]
pub(crate) struct TableSink {
    pub(crate) table: Table,
    pub(crate) mode: WriteMode,
    pub(crate) schema: SchemaRef,
    /// DataFusion fills the other columns with null.
    pub(crate) given: Vec<usize>,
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
        let outcome = self.table.write(rows).mode(self.mode).await.map_err(external)?;
        Ok(outcome.metrics.get("numOutputRows").copied().unwrap_or(0))
    }
}

impl DisplayAs for TableSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeltaSink: mode={:?}", self.mode)
    }
}
