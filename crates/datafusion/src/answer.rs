//! The result of a statement.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::dataframe::DataFrame;
use futures::TryStreamExt;
use prodelta::{Outcome, Result, RowStream};
use prodelta_sql::from_datafusion;

/// What a statement gave: a query's rows, or the one row that reports a change.
#[derive(Debug, Clone)]
pub struct Answer {
    pub(crate) frame: DataFrame,
    pub(crate) outcome: Option<Outcome>,
}

impl Answer {
    /// The columns of the rows.
    pub fn schema(&self) -> SchemaRef {
        self.frame.schema().inner().clone()
    }

    /// The rows. A query runs each time, on the states that it was planned for.
    pub async fn rows(&self) -> Result<RowStream> {
        stream(self.frame.clone()).await
    }

    /// What was committed, if the statement changes a table.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }
}

impl From<DataFrame> for Answer {
    fn from(frame: DataFrame) -> Self {
        Self { frame, outcome: None }
    }
}

pub(crate) async fn stream(frame: DataFrame) -> Result<RowStream> {
    let batches = prodelta_sql::planned(frame.execute_stream()).await.map_err(from_datafusion)?;
    Ok(RowStream::new(batches.schema(), batches.map_err(from_datafusion)))
}
