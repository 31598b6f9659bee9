//! Reading the rows of a state.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt};
use prodelta_expr::{Expr, col, lit};
use prodelta_log::checkpoint::Detail;
use prodelta_log::tasks::in_span;
use prodelta_log::{Error, Result};

use crate::read::{Column, FileRead, ROW_ID, RowReader, bind_filter, require_row_ids};
use crate::{RowStream, Snapshot};

/// A read of a [`Snapshot`]'s rows. Finish it with [`stream`](Self::stream).
#[derive(Debug, Clone)]
#[must_use = "a scan reads nothing until `stream` is called"]
pub struct Scan {
    snapshot: Snapshot,
    columns: Option<Vec<String>>,
    filter: Option<Expr>,
    limit: Option<usize>,
    row_ids: bool,
    row_id_ranges: Vec<Range<i64>>,
}

impl Snapshot {
    /// Starts a read of this state's rows.
    pub fn scan(&self) -> Scan {
        Scan {
            snapshot: self.clone(),
            columns: None,
            filter: None,
            limit: None,
            row_ids: false,
            row_id_ranges: Vec::new(),
        }
    }
}

impl Scan {
    /// Reads only these columns. They come in the schema's order.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Keeps exactly the rows for which `predicate` is true. Several filters must all hold.
    pub fn filter(mut self, predicate: impl Into<Expr>) -> Self {
        self.filter = Some(match self.filter {
            Some(earlier) => earlier.and(predicate.into()),
            None => predicate.into(),
        });
        self
    }

    /// Stops after `rows` rows. Which ones is not defined.
    pub fn limit(mut self, rows: usize) -> Self {
        self.limit = Some(rows);
        self
    }

    /// Adds the columns `_row_id` and `_row_commit_version`. The table must track rows.
    pub fn row_ids(mut self) -> Self {
        self.row_ids = true;
        self
    }

    /// Keeps the rows whose ID is in `range`, or in another range given this way.
    pub fn row_id_range(mut self, range: Range<i64>) -> Self {
        self.row_id_ranges.push(range);
        self
    }

    /// The rows, in no order.
    pub async fn stream(self) -> Result<RowStream> {
        let blame = self.snapshot.blame();
        self.start().map_err(blame)
    }

    fn start(mut self) -> Result<RowStream> {
        let snapshot = self.snapshot.clone();
        let (storage, definition) = (snapshot.storage(), snapshot.definition());
        if definition.schema().fields.is_empty() {
            return Err(Error::invalid("the table has no columns to read")
                .with_hint("Write rows to it with a merged schema first."));
        }
        if self.row_ids || !self.row_id_ranges.is_empty() {
            require_row_ids(definition)?;
        }
        let within =
            |ids: Range<i64>| col(ROW_ID).gt_eq(lit(ids.start)).and(col(ROW_ID).lt(lit(ids.end)));
        if let Some(any) = self.row_id_ranges.drain(..).map(within).reduce(Expr::or) {
            self = self.filter(any);
        }
        let now_ms = storage.context().now_ms();
        let filter = self.filter.as_ref().map(|filter| bind_filter(definition, filter, now_ms));
        let filter = filter.transpose()?;
        let files = snapshot.data_files(filter.as_ref(), Detail::NoStatistics);
        let reader = RowReader::new(storage, definition, self.output_columns()?, filter);
        let batches = reader.read_all(files.map_ok(FileRead::live)).map_err(snapshot.blame());
        let span = tracing::info_span!("scan", table = %storage, version = snapshot.version());
        let rows = RowStream::new(reader.schema(), in_span(batches.boxed(), span));
        Ok(match self.limit {
            Some(limit) => rows.limit(limit),
            None => rows,
        })
    }

    fn output_columns(&self) -> Result<Vec<Column>> {
        let schema = self.snapshot.schema();
        let mut chosen: Vec<usize> = match &self.columns {
            Some(names) => names.iter().map(|name| schema.require(name)).collect::<Result<_>>()?,
            None => (0..schema.fields.len()).collect(),
        };
        chosen.sort_unstable();
        chosen.dedup();
        let ours = [Column::RowId, Column::RowVersion].into_iter().filter(|_| self.row_ids);
        Ok(chosen.into_iter().map(Column::Table).chain(ours).collect())
    }
}
