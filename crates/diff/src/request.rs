//! The builder of a diff.

use prodelta_core::Result;
use prodelta_expr::Expr;
use prodelta_refs::{Ref, TableHandle};
use prodelta_snapshot::{RowStream, Snapshot};

use crate::comparison::{Choices, Comparison};
use crate::report::{DiffReport, Extent, Titles};
use crate::rows::DiffRows;

/// The differences between two states of a table.
///
/// Read them as [rows](Self::stream), as a [report](Self::report), or as [both](Self::start).
#[derive(Debug, Clone)]
#[must_use = "nothing is read until `stream`, `report` or `start` is called"]
pub struct Diff {
    table: TableHandle,
    from: Ref,
    to: Ref,
    choices: Choices,
    extent: Extent,
}

/// Implements `Table::diff`.
pub fn diff(table: TableHandle, from: Ref, to: Ref) -> Diff {
    let extent = Extent { sample_rows: 9, timeline_steps: 12 };
    Diff { table, from, to, choices: Choices::default(), extent }
}

impl Diff {
    /// Pairs old and new rows by these columns, named as in the `to` state.
    ///
    /// The default is the table property `prodelta.key`, or else row IDs if the table tracks rows.
    /// Failing both, whole rows are compared, and none counts as modified.
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.choices.key = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Shows only the key and these columns, in this order, and ignores changes to any but the
    /// filter's.
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.choices.columns = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Keeps the rows for which `predicate` is true, and a modified row if it is before or after.
    /// Several filters must all hold.
    pub fn filter(mut self, predicate: impl Into<Expr>) -> Self {
        let all = self.choices.filter.take().into_iter().chain([predicate.into()]);
        self.choices.filter = all.reduce(Expr::and);
        self
    }

    /// Shows at most this many changes in the report. The default is 9.
    pub fn sample(mut self, rows: usize) -> Self {
        self.extent.sample_rows = rows;
        self
    }

    /// Divides the report's timeline into at most this many steps. The default is 12.
    ///
    /// Each step is a diff of its own, so 0 makes a report cheaper.
    pub fn timeline_steps(mut self, steps: usize) -> Self {
        self.extent.timeline_steps = steps;
        self
    }

    /// One row for each change, in no order.
    ///
    /// The columns are `_change` (`added`, `modified` or `deleted`), the key's, the list
    /// `_changed_columns`, and the structs `before` and `after`.
    pub async fn stream(self) -> Result<RowStream> {
        let rows = self.sample(0).start().await?;
        Ok(RowStream::new(rows.schema(), rows))
    }

    /// Counts the changes, and keeps only a sample of them.
    #[tracing::instrument(name = "diff", skip_all, fields(table = %self.table.storage()))]
    pub async fn report(self) -> Result<DiffReport> {
        self.comparison().await?.report(self.extent, self.titles()).await
    }

    /// The rows of [`stream`](Self::stream) and then the report, from one pass over the data.
    pub async fn start(self) -> Result<DiffRows> {
        DiffRows::new(self.comparison().await?, self.extent, self.titles()).await
    }

    fn titles(&self) -> Titles {
        let table = self.table.storage().to_string();
        Titles { table, from: self.from.to_string(), to: self.to.to_string() }
    }

    async fn comparison(&self) -> Result<Comparison> {
        let compared = async {
            let (old, new) = futures::try_join!(self.state(&self.from), self.state(&self.to))?;
            match old.iter().chain(&new).last().cloned() {
                Some(columns_of) => Comparison::new(old, new, columns_of, &self.choices).await,
                None => {
                    Comparison::new(None, None, self.table.latest().await?, &self.choices).await
                }
            }
        };
        compared.await.map_err(|error| error.with_table(self.table.storage()))
    }

    async fn state(&self, reference: &Ref) -> Result<Option<Snapshot>> {
        match *reference == Ref::empty() {
            true => Ok(None),
            false => self.table.at(reference).await.map(Some),
        }
    }
}
