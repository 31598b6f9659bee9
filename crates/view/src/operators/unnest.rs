//! `unnest`: each item has the weight of the row that it comes from.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::UnnestOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};
use futures::{StreamExt, TryStreamExt};
use prodelta_core::Result;
use prodelta_sql::from_datafusion;
use prodelta_zset::ZSet;

use super::only;
use crate::graph::{Changes, Operator, Pass};
use crate::state::{unweighted, weighted, weighted_schema};

pub(crate) struct Unnest {
    pub(crate) lists: Vec<ListUnnest>,
    pub(crate) structs: Vec<usize>,
    pub(crate) options: UnnestOptions,
    pub(crate) schema: SchemaRef,
}

impl Operator for Unnest {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, _: &Arc<Pass>) -> Changes {
        only(inputs).map(move |set| self.items(&set?)).try_flatten().boxed()
    }
}

impl Unnest {
    fn items(&self, set: &ZSet) -> Result<Changes> {
        let (rows, schema) =
            (weighted(set, &weighted_schema(set.rows().schema_ref()))?, self.schema.clone());
        let items = MemorySourceConfig::try_new_exec(&[vec![rows.clone()]], rows.schema(), None)
            .and_then(|input| {
                let (lists, structs) = (self.lists.clone(), self.structs.clone());
                UnnestExec::new(
                    input,
                    lists,
                    structs,
                    weighted_schema(&schema),
                    self.options.clone(),
                )
            })
            .and_then(|unnest| unnest.execute(0, Arc::default()))
            .map_err(from_datafusion)?;
        Ok(items.map(move |rows| unweighted(&rows.map_err(from_datafusion)?, &schema)).boxed())
    }
}
