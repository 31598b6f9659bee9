//! Window functions, which DataFusion computes for one partition at a time.

use std::sync::Arc;

use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::WindowExpr;
use prodelta_core::Result;
use prodelta_core::arrays::assemble;
use prodelta_sql::from_datafusion;
use prodelta_zset::ZSet;

use super::linear::as_column;
use super::{GroupFunction, Order};
use crate::state::Key;

/// Functions with the same partitions and order. Their results replace the input's last columns,
/// which are the computed operands.
pub(crate) struct Windows {
    pub(crate) order: Order,
    pub(crate) functions: Vec<Arc<dyn WindowExpr>>,
}

impl GroupFunction for Windows {
    fn output(&self, rows: &ZSet, key: &Key, schema: &SchemaRef) -> Result<ZSet> {
        let listing = self.order.listing(rows, key, |row| rows.weights()[row])?;
        let listed = rows.take(listing.rows.clone())?;
        let mut columns =
            listed.rows().columns()[..schema.fields().len() - self.functions.len()].to_vec();
        for function in &self.functions {
            let to = schema.field(columns.len()).data_type();
            let results = listing.spans().map(|(start, length)| {
                let partition = listed.rows().slice(start, length);
                function.evaluate(&partition).map_err(from_datafusion)
            });
            let results = results.collect::<Result<Vec<_>>>()?;
            columns
                .push(as_column(&concat(&Vec::from_iter(results.iter().map(AsRef::as_ref)))?, to)?);
        }
        Ok(ZSet::from_rows(assemble(schema, columns, listed.len())?, 1))
    }
}
