//! Operators that keep nothing: a row's change passes through on its own.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, make_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, cast_with_options, prep_null_mask_filter};
use arrow::datatypes::{DataType, Float32Type, Float64Type, SchemaRef};
use datafusion::physical_plan::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_log::tasks::{compute, deferred, map_parallel, pump};
use prodelta_log::{Error, Result};
use prodelta_zset::{Spill, ZSet};
use tokio::sync::OnceCell;

use super::only;
use crate::dialect::from_datafusion;
use crate::graph::{Changes, Operator, Pass};
use crate::memory::{stable_hashes, unweighted, weighted, weighted_schema};

pub(crate) struct Filter(pub(crate) Arc<dyn PhysicalExpr>);

pub(crate) struct Project {
    pub(crate) columns: Vec<Arc<dyn PhysicalExpr>>,
    pub(crate) schema: SchemaRef,
}

/// Adds a column that spreads the rows evenly over a few values.
pub(crate) struct Bucket(pub(crate) SchemaRef);

pub(crate) struct Union;

/// Rows that never change.
pub(crate) struct Constant(pub(crate) RecordBatch);

/// Runs its input once, for any number of readers.
pub(crate) struct Shared {
    schema: SchemaRef,
    stored: OnceCell<Spill>,
}

impl Filter {
    pub(super) fn passes(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let verdicts = evaluate(&self.0, rows, &DataType::Boolean)?;
        Ok(match verdicts.as_boolean() {
            verdicts if verdicts.nulls().is_none() => verdicts.values().clone(),
            verdicts => prep_null_mask_filter(verdicts).values().clone(),
        })
    }
}

impl Operator for Filter {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        each(inputs, pass, move |set| set.filter(&self.passes(set.rows())?))
    }
}

impl Operator for Project {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        each(inputs, pass, move |set| {
            let columns = self.columns.iter().zip(self.schema.fields());
            let columns =
                columns.map(|(expr, field)| evaluate(expr, set.rows(), field.data_type()));
            set.with_columns(&self.schema, columns.collect::<Result<_>>()?)
        })
    }
}

impl Bucket {
    pub(crate) const COUNT: u64 = 256;
}

impl Operator for Bucket {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        each(inputs, pass, move |set| {
            let mut columns = set.rows().columns().to_vec();
            let hashes = stable_hashes(&columns, set.len())?.into_iter();
            let buckets = hashes.map(|hash| (hash % Self::COUNT).cast_signed());
            columns.push(Arc::new(Int64Array::from_iter_values(buckets)));
            set.with_columns(&self.0, columns)
        })
    }
}

impl Operator for Union {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, _: &Arc<Pass>) -> Changes {
        stream::iter(inputs).flatten().boxed()
    }
}

impl Operator for Constant {
    fn start(self: Arc<Self>, _: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let rows = pass.old_sources.is_none().then(|| Ok(ZSet::from_rows(self.0.clone(), 1)));
        stream::iter(rows).boxed()
    }
}

impl Shared {
    pub(crate) fn new(schema: &SchemaRef) -> Self {
        Self { schema: schema.clone(), stored: OnceCell::new() }
    }

    async fn store(&self, mut changes: Changes) -> Result<Spill> {
        let mut file = Spill::new(weighted_schema(&self.schema))?;
        while let Some(set) = changes.try_next().await? {
            file = compute(move || file.push(&weighted(&set)?).map(|()| file)).await?;
        }
        Ok(file)
    }
}

impl Operator for Shared {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, _: &Arc<Pass>) -> Changes {
        deferred(async move {
            let batches = self.stored.get_or_try_init(|| self.store(only(inputs))).await?.reader();
            Ok(pump(batches.map(move |rows| unweighted(&rows?, &self.schema)), 1))
        })
    }
}

/// Maps the sets that have rows, on every core.
pub(super) fn each(
    inputs: Vec<Changes>,
    pass: &Pass,
    map: impl Fn(ZSet) -> Result<ZSet> + Send + Sync + 'static,
) -> Changes {
    let filled = only(inputs).try_filter(|set| future::ready(!set.is_empty()));
    map_parallel(filled, pass.context.threads, map)
}

fn evaluate(expr: &Arc<dyn PhysicalExpr>, rows: &RecordBatch, to: &DataType) -> Result<ArrayRef> {
    let values = expr.evaluate(rows).and_then(|values| values.into_array(rows.num_rows()));
    normalised(&converted(&values.map_err(from_datafusion)?, to)?)
}

/// Fails where a value does not fit.
pub(super) fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(Error::from)
}

/// With one zero and one NaN. Rows that cancel must give equal results in every expression.
pub(super) fn normalised(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float32 => {
            let normal = |x: f32| if x.is_nan() { f32::NAN } else { x + 0.0 };
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(normal))
        }
        DataType::Float64 => {
            let normal = |x: f64| if x.is_nan() { f64::NAN } else { x + 0.0 };
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(normal))
        }
        nested if has_floats(nested) => {
            let data = values.to_data();
            let children = data.child_data().iter();
            let children =
                children.map(|child| Ok(normalised(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => values.clone(),
    })
}

fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(inner) | DataType::Map(inner, _) => has_floats(inner.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        other => other.is_floating(),
    }
}
