//! Expressions that the caller's code computes.

use std::fmt;

use arrow::array::ArrayRef;
use prodelta_core::{DataType, Error, Result};

use crate::{BoundExpr, Expr};

/// A value for each row, computed by code of the caller's, such as a query engine.
///
/// [`Expr::computed`] makes an expression of it, for any filter, condition or new value.
pub trait RowExpr: fmt::Display + Send + Sync {
    /// The columns, or other expressions, that it is computed from. Only these are read. Without
    /// any, it is computed once.
    fn inputs(&self) -> Vec<Expr>;

    /// The type of its values.
    fn data_type(&self) -> DataType;

    /// The value for each of `rows` rows, in [the Arrow type](DataType::to_arrow) of its data type.
    ///
    /// It may be called from any thread, and more than once for a row.
    fn evaluate(&self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef>;

    /// For a condition, a predicate by which files and pages are skipped. It must be true wherever
    /// the condition is true or null.
    fn pruning_predicate(&self) -> Option<Expr> {
        None
    }
}

pub(crate) fn bind(expr: std::sync::Arc<dyn RowExpr>, inputs: Vec<BoundExpr>) -> BoundExpr {
    BoundExpr::call(inputs, expr.data_type().to_arrow(), move |args| {
        let inputs = (0..args.values().len()).map(|at| args.array(at));
        let values = expr.evaluate(&inputs.collect::<Result<Vec<_>>>()?, args.len())?;
        match values.len() == args.len() && values.data_type() == args.data_type() {
            true => Ok(values),
            false => Err(Error::invalid(format!(
                "{expr} gave {} values of {}, and not {} of {}",
                values.len(),
                values.data_type(),
                args.len(),
                args.data_type()
            ))),
        }
    })
}
