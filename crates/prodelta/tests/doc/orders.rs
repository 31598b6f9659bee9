// What the examples in the documentation take for granted. Each includes this file.

use std::sync::Arc;

use prodelta::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use prodelta::{Result, Table};

/// Rows of `id`, `status` and `amount`.
pub fn orders(rows: &[(i64, &str, i64)]) -> RecordBatch {
    let columns: [(&str, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)))),
        ("status", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)))),
        ("amount", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.2)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Runs `example` on a table whose version 0 has three orders, and gives it a folder for more.
pub fn run(example: impl AsyncFnOnce(Table, &str) -> Result<()>) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().to_str().unwrap();
    let outcome = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let table = Table::new(format!("{folder}/orders"))?;
        table.append(orders(&[(1, "paid", 25), (2, "void", 9), (3, "open", 120)])).await?;
        example(table, folder).await
    });
    outcome.unwrap();
}
