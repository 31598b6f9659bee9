//! The leaf of a physical plan: rows that prodelta reads.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
    StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta::Snapshot;
use prodelta::connector::TryStream;
use prodelta_sql::with_one_nan;

use crate::external;

/// A share of the rows, which can be read any number of times.
pub(crate) struct Partition {
    pub(crate) open: Box<dyn Fn() -> TryStream<RecordBatch> + Send + Sync>,
    pub(crate) rows: Precision<usize>,
    pub(crate) bytes: Precision<usize>,
    pub(crate) files: Option<Files>,
}

/// The data files that were not pruned.
#[derive(Clone, Copy)]
pub(crate) struct Files {
    pub(crate) count: usize,
    pub(crate) bytes: usize,
}

pub(crate) struct ScanExec {
    label: String,
    partitions: Vec<Partition>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    /// The states that it reads because they were the latest.
    pub(crate) heads: Vec<Snapshot>,
}

impl ScanExec {
    pub(crate) fn new(
        label: String,
        schema: SchemaRef,
        partitions: Vec<Partition>,
        heads: Vec<Snapshot>,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let (properties, metrics) = (Arc::new(properties), ExecutionPlanMetricsSet::new());
        Self { label, partitions, properties, metrics, heads }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &'static str {
        "DeltaScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let missing = || external(prodelta::Error::internal(format!("no partition {partition}")));
        let Partition { open, files, .. } = self.partitions.get(partition).ok_or_else(missing)?;
        if let Some(files) = files {
            let metric = || MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
            metric().counter("files_scanned", partition).add(files.count);
            metric().bytes_counter("file_bytes", partition).add(files.bytes);
        }
        let schema = self.schema();
        let batches = open().map(move |batch| {
            let batch = batch?;
            let columns =
                batch.columns().iter().map(with_one_nan).collect::<prodelta::Result<_>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        });
        let (mut batches, metrics) =
            (batches.map_err(external), BaselineMetrics::new(&self.metrics, partition));
        let measured = stream::poll_fn(move |context| {
            let _timer = metrics.elapsed_compute().timer();
            metrics.record_poll(batches.poll_next_unpin(context))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), measured)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        wanted: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let sum = |of: fn(&Partition) -> Precision<usize>| {
            let all = self.partitions.iter().enumerate();
            let chosen = all.filter(|(at, _)| wanted.partition().is_none_or(|only| only == *at));
            chosen.fold(Precision::Exact(0), |sum, (_, partition)| sum.add(&of(partition)))
        };
        let statistics = Statistics::new_unknown(&self.schema())
            .with_num_rows(sum(|partition| partition.rows))
            .with_total_byte_size(sum(|partition| partition.bytes));
        Ok(Arc::new(statistics))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}, partitions={}", self.name(), self.label, self.partitions.len())
    }
}
