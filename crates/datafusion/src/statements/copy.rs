//! `COPY table | (query) TO 'path' [(FORMAT name) | STORED AS name]`

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::TryStreamExt;
use prodelta::{Error, Result, RowStream};

use super::cursor::Cursor;
use crate::planner::Planner;
use crate::{Answer, answer};

pub(super) async fn run(cursor: &mut Cursor<'_>, planner: &mut Planner<'_>) -> Result<Answer> {
    let is_query = cursor.sees("(");
    let source = cursor.until("a table or a query in brackets", &["TO", "FROM"])?;
    cursor.require("TO")?;
    let path = cursor.string()?;
    let format = if cursor.eat("( FORMAT") {
        let format = cursor.property_text()?;
        cursor.require(")").map(|()| Some(format)).map_err(with_options_hint)?
    } else {
        cursor.eat("STORED AS").then(|| cursor.name()).transpose()?
    };
    cursor.end().map_err(with_options_hint)?;
    let paths = planner.catalog.paths()?;
    let query = if is_query { source.to_owned() } else { format!("SELECT * FROM {source}") };
    let plan = planner.query(&query).await?;
    let (rows, count) = (answer::stream(planner.frame(plan)).await?, Arc::new(AtomicU64::new(0)));
    let (schema, counter) = (rows.schema(), count.clone());
    let counted = rows.inspect_ok(move |batch| {
        counter.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
    });
    paths.write(&path, format.as_deref(), RowStream::new(schema, counted)).await?;
    planner.number("count", count.load(Ordering::Relaxed), None)
}

fn with_options_hint(error: Error) -> Error {
    error.with_hint("FORMAT is the only option. A CSV file always has a header.")
}
