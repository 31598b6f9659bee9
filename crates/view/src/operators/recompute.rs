//! A whole query that DataFusion runs. Unlike the other operators, it gives rows and not changes.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::StreamExt;
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::deferred;
use prodelta_core::{Result, Runtime};
use prodelta_sql::{SharedPool, from_datafusion, planned};
use prodelta_zset::ZSet;

use super::linear::as_column;
use crate::graph::{Changes, Operator, Pass};

pub(crate) struct Recompute {
    pub(crate) session: SessionState,
    pub(crate) plan: LogicalPlan,
    pub(crate) schema: SchemaRef,
}

impl Operator for Recompute {
    fn start(self: Arc<Self>, _: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let runtime = pass.context.runtime.clone();
        deferred(async move {
            let batches = planned(self.run(&runtime)).await.map_err(from_datafusion)?;
            let sets = batches.map(move |rows| {
                let rows = rows.map_err(from_datafusion)?;
                let columns = rows.columns().iter().zip(self.schema.fields());
                let columns = columns.map(|(values, field)| as_column(values, field.data_type()));
                let columns = columns.collect::<Result<_>>()?;
                Ok(ZSet::from_rows(assemble(&self.schema, columns, rows.num_rows())?, 1))
            });
            Ok(sets.boxed())
        })
    }
}

impl Recompute {
    async fn run(&self, runtime: &Runtime) -> DataFusionResult<SendableRecordBatchStream> {
        let memory = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(SharedPool::new(runtime)));
        let context = TaskContext::from(&self.session).with_runtime(memory.build_arc()?);
        execute_stream(self.session.create_physical_plan(&self.plan).await?, Arc::new(context))
    }
}
