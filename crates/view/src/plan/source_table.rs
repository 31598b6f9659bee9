//! A source as DataFusion sees it.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::StreamExt;
use prodelta_expr::schema_with_padding;
use prodelta_snapshot::Snapshot;
use prodelta_sql::external;
use prodelta_sql::filters::translate;

use crate::operators::SourceScan;

#[derive(Debug)]
pub(super) struct SourceTable {
    name: String,
    state: Snapshot,
    schema: SchemaRef,
}

/// The rows for a query that is recomputed.
#[derive(Debug)]
struct Rows(Arc<SourceScan>, Snapshot);

impl SourceTable {
    pub(super) fn new(name: &str, state: &Snapshot) -> Self {
        let schema = schema_with_padding(state.schema()).into();
        Self { name: name.to_owned(), state: state.clone(), schema }
    }
}

/// The `filters` that were pushed down to a table of `schema`, as one of ours.
pub(super) fn pruning_filter(filters: &[Expr], schema: &Schema) -> Option<prodelta_expr::Expr> {
    filters.iter().filter_map(|filter| translate(filter, schema)).reduce(prodelta_expr::Expr::and)
}

#[async_trait]
impl TableProvider for SourceTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// A filter stays in the plan, so that pruning does not change the view's fingerprint.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = filters.iter().map(|filter| match translate(filter, &self.schema) {
            Some(ours) if self.state.files_matching(ours.clone()).is_ok() => {
                TableProviderFilterPushDown::Inexact
            }
            _ => TableProviderFilterPushDown::Unsupported,
        });
        Ok(support.collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = match projection {
            Some(columns) => self.schema.project(columns)?.into(),
            None => self.schema.clone(),
        };
        let scan = SourceScan {
            name: self.name.clone(),
            columns: schema.fields().iter().map(|field| field.name().clone()).collect(),
            filter: pruning_filter(filters, &self.schema),
            schema: schema.clone(),
        };
        let rows = Arc::new(Rows(Arc::new(scan), self.state.clone()));
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![rows], None, [], false, limit)?))
    }
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let sets = self.0.clone().changes(None, self.1.clone());
        let batches = sets.map(|set| Ok(set.map_err(external)?.rows().clone()));
        Box::pin(RecordBatchStreamAdapter::new(self.0.schema.clone(), batches))
    }
}
