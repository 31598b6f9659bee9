//! Reading the rows of a state.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use prodelta_core::storage::Storage;
use prodelta_core::tasks::in_span;
use prodelta_core::{Error, Result};
use prodelta_expr::{BoundExpr, Expr, col, lit};
use prodelta_log::actions::DataFile;
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::TableConfiguration;
use serde::{Deserialize, Serialize};

use crate::columns::{ROW_ID, ReadColumn, bind_filter, require_row_ids};
use crate::read::{FileRead, RowReader};
use crate::{RowStream, ScanPartition, Snapshot};

/// A read of a table's rows, from [`Snapshot::scan`]. Finish it with [`stream`](Self::stream).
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
    /// Reads only these columns, in this order. One that is named twice comes once.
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
        let (snapshot, limit) = (&self.snapshot, self.limit);
        let (reader, filter) = self.bind(&self.choice()?)?;
        let files = snapshot.data_files(filter.as_ref(), Detail::NoStatistics);
        let batches =
            reader.read_all(files.map_ok(FileRead::live)).map_err(snapshot.with_context());
        let span =
            tracing::info_span!("scan", table = %snapshot.storage(), version = snapshot.version());
        let rows = RowStream::new(reader.schema(), in_span(batches.boxed(), span));
        Ok(match limit {
            Some(limit) => rows.limit(limit),
            None => rows,
        })
    }

    /// The same rows in up to `count` partitions of whole files and about equal size, to be read
    /// side by side. There is always one. A [limit](Self::limit) holds for each.
    pub async fn partitions(self, count: usize) -> Result<Vec<ScanPartition>> {
        let (reader, filter) = self.bind(&self.choice()?)?;
        let files = self.snapshot.data_files(filter.as_ref(), Detail::Statistics(Vec::new()));
        let empty = ScanPartition::empty(self.snapshot, reader, self.limit);
        empty.share_out(files, count).await
    }

    /// The state, what to read of it, and the files that may hold those rows, without statistics.
    #[doc(hidden)]
    pub async fn into_files(self) -> Result<(Snapshot, Choice, Vec<DataFile>)> {
        if self.limit.is_some() {
            return Err(Error::invalid("a scan with a limit cannot be split"));
        }
        let choice = self.choice()?;
        let files = self.snapshot.data_files(self.bind(&choice)?.1.as_ref(), Detail::NoStatistics);
        let files = files.map_ok(|file| DataFile { stats: None, tags: Vec::new(), ..file });
        Ok((self.snapshot, choice, files.try_collect().await?))
    }

    fn choice(&self) -> Result<Choice> {
        if self.row_ids || !self.row_id_ranges.is_empty() {
            require_row_ids(self.snapshot.config()).map_err(self.snapshot.with_context())?;
        }
        let within =
            |ids: &Range<i64>| col(ROW_ID).gt_eq(lit(ids.start)).and(col(ROW_ID).lt(lit(ids.end)));
        let in_any_range = self.row_id_ranges.iter().map(within).reduce(Expr::or);
        Ok(Choice {
            columns: self.columns.clone(),
            filter: self.filter.iter().cloned().chain(in_any_range).reduce(Expr::and),
            row_ids: self.row_ids,
            now_ms: self.snapshot.storage().context().now_ms(),
        })
    }

    fn bind(&self, choice: &Choice) -> Result<(RowReader, Option<BoundExpr>)> {
        let state = &self.snapshot;
        choice.bind(state.storage(), state.config()).map_err(state.with_context())
    }
}

/// The columns and rows that a scan wants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Choice {
    columns: Option<Vec<String>>,
    #[serde(with = "crate::filter_as_sql")]
    filter: Option<Expr>,
    row_ids: bool,
    /// What `current_timestamp()` means in the filter.
    now_ms: i64,
}

impl Choice {
    /// A reader of these rows, and its filter.
    pub fn bind(
        &self,
        storage: &Storage,
        config: &Arc<TableConfiguration>,
    ) -> Result<(RowReader, Option<BoundExpr>)> {
        let schema = config.schema();
        if schema.fields.is_empty() {
            return Err(Error::invalid("the table has no columns to read")
                .with_hint("Write rows to it with a merged schema first."));
        }
        let filter = self.filter.as_ref().map(|it| bind_filter(config, it, self.now_ms));
        let filter = filter.transpose()?;
        let mut chosen: Vec<usize> = match &self.columns {
            Some(names) => names.iter().map(|name| schema.require(name)).collect::<Result<_>>()?,
            None => (0..schema.fields.len()).collect(),
        };
        let mut seen = HashSet::new();
        chosen.retain(|column| seen.insert(*column));
        chosen.iter().try_for_each(|&column| schema.fields[column].check_known_type())?;
        let ours = [ReadColumn::RowId, ReadColumn::RowVersion].into_iter().filter(|_| self.row_ids);
        let output = chosen.into_iter().map(ReadColumn::Table).chain(ours).collect();
        Ok((RowReader::new(storage, config, output, filter.clone()).lossy(true), filter))
    }
}
