//! An expression that DataFusion computes for the library.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType as ArrowType, SchemaRef};
use datafusion::physical_plan::PhysicalExpr;
use prodelta::connector::convert;
use prodelta::{DataType, Expr, Field, Result, RowExpr};
use prodelta_sql::{from_datafusion, with_one_nan};

pub(super) struct Computed {
    expr: Arc<dyn PhysicalExpr>,
    /// The inputs as `expr` was planned for them.
    schema: SchemaRef,
    inputs: Vec<Expr>,
    /// It is named after the SQL.
    result: Field,
}

impl Computed {
    pub(super) fn new(
        sql: &str,
        expr: Arc<dyn PhysicalExpr>,
        schema: SchemaRef,
        inputs: Vec<Expr>,
    ) -> Result<Self> {
        let data_type = DataType::from_arrow(&expr.data_type(&schema).map_err(from_datafusion)?)?;
        Ok(Self { expr, schema, inputs, result: Field::new(sql, data_type) })
    }
}

/// Converts `values` from Delta's type to the one that DataFusion gave a column.
pub(super) fn as_planned(values: &ArrayRef, planned: &ArrowType) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    with_one_nan(&cast_with_options(values, planned, &strict)?)
}

impl RowExpr for Computed {
    fn inputs(&self) -> Vec<Expr> {
        self.inputs.clone()
    }

    fn data_type(&self) -> DataType {
        self.result.data_type.clone()
    }

    fn evaluate(&self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let columns = inputs.iter().zip(self.schema.fields());
        let columns = columns.map(|(values, field)| as_planned(values, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )?;
        let values = self.expr.evaluate(&batch).and_then(|values| values.into_array(rows));
        convert(&values.map_err(from_datafusion)?, &self.result)
    }
}

impl fmt::Display for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.result.name)
    }
}
