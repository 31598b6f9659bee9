//! Tests through the crate's interface.

mod allowed;
mod interface;
mod limits;
mod lookup;
mod padding;
mod pruning;
mod quotes;
mod spark;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::Result;

use crate::cast::{CastMode, cast};
use crate::{BoundExpr, Expr, Scope};

/// A column of type `data_type`, from the SQL of each value.
fn column<'a>(data_type: &str, values: impl IntoIterator<Item = &'a str>) -> ArrayRef {
    let scope = Scope::qualified(&[]);
    let values: Vec<ArrayRef> = (values.into_iter())
        .map(|value| Expr::from(format!("CAST({value} AS {data_type})")).bind(&scope).unwrap())
        .map(|value| value.as_constant().unwrap().clone())
        .collect();
    arrow::compute::concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

/// The table on which Spark's answers were recorded.
fn table() -> RecordBatch {
    let columns = include_str!("../../spark/rows.tsv").lines().map(|line| {
        let mut cells = line.split('\t');
        (cells.next().unwrap(), column(cells.next().unwrap(), cells))
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

fn bind(expr: impl Into<Expr>, batch: &RecordBatch) -> Result<BoundExpr> {
    expr.into().bind(&Scope::new(&batch.schema()))
}

/// The values as strings, between bars.
fn show(array: &ArrayRef) -> String {
    let texts = cast(array, &ArrowType::Utf8View, CastMode::Strict).unwrap();
    let texts: Vec<_> = texts.as_string_view().iter().map(|text| text.unwrap_or("NULL")).collect();
    texts.join("|")
}

fn run(expr: impl Into<Expr>, batch: &RecordBatch) -> Result<String> {
    Ok(show(&bind(expr, batch)?.evaluate(batch)?))
}
