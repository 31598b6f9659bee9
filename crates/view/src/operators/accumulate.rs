//! Any aggregate of DataFusion's, such as `median`.

use arrow::array::AsArray;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use prodelta_core::Result;
use prodelta_sql::from_datafusion;
use prodelta_zset::ZSet;

use super::order::Listing;
use super::regroup::aggregated;
use super::{GroupFunction, Order};
use crate::state::Key;

/// An input row has the group key, a boolean that says whether the row counts, and the operands.
pub(crate) struct Accumulate {
    pub(crate) order: Order,
    pub(crate) function: AggregateFunctionExpr,
}

impl GroupFunction for Accumulate {
    fn output(&self, rows: &ZSet, key: &Key, schema: &SchemaRef) -> Result<ZSet> {
        let (keys, rest) = rows.rows().columns().split_at(key.columns.len());
        let counts = rest[0].as_boolean();
        let listing = self
            .order
            .listing(rows, key, |row| i64::from(counts.value(row)) * rows.weights()[row])?;
        let results = self.results(&rows.take(listing.rows.clone())?, &listing);
        let results = results.and_then(ScalarValue::iter_to_array).map_err(from_datafusion)?;
        aggregated(keys, listing.firsts, &results, schema)
    }
}

impl Accumulate {
    fn results(&self, listed: &ZSet, listing: &Listing) -> DataFusionResult<Vec<ScalarValue>> {
        let order = self.function.order_bys().iter().map(|by| by.expr.clone());
        let operands = self.function.expressions().into_iter().chain(order);
        let operands = operands.map(|it| it.evaluate(listed.rows())?.into_array(listed.len()));
        let operands = operands.collect::<DataFusionResult<Vec<_>>>()?;
        let results = listing.spans().map(|(start, length)| {
            let mut accumulator = self.function.create_accumulator()?;
            if length > 0 {
                accumulator.update_batch(&Vec::from_iter(
                    operands.iter().map(|it| it.slice(start, length)),
                ))?;
            }
            accumulator.evaluate()
        });
        results.collect()
    }
}
