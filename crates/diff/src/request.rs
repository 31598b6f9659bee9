//! The builder of a diff.

use prodelta_core::{Error, Result};
use prodelta_expr::Expr;
use prodelta_refs::{Ref, TableHandle};
use prodelta_snapshot::{RowStream, Snapshot};

use crate::choices::Choices;
use crate::comparison::Comparison;
use crate::report::{DiffReport, DiffState, Extent, Titles};
use crate::rows::DiffRows;
use crate::side::DiffSide;

/// The differences between two states of a table, or between two tables.
///
/// Read them as [rows](Self::stream), as a [report](Self::report), or as [both](Self::start).
#[derive(Debug, Clone)]
#[must_use = "nothing is read until `stream`, `report` or `start` is called"]
pub struct Diff {
    ends: Ends,
    choices: Choices,
    extent: Extent,
}

#[derive(Debug, Clone)]
enum Ends {
    States {
        table: TableHandle,
        from: Ref,
        to: Ref,
    },
    Sides {
        left: DiffSide,
        right: DiffSide,
    },
    /// One table in two states of a lake, of which one may lack it.
    InLake {
        name: String,
        old: Box<(Option<Snapshot>, DiffState)>,
        new: Box<(Option<Snapshot>, DiffState)>,
    },
}

const DEFAULT_EXTENT: Extent = Extent { sample_rows: 9, timeline_steps: 12 };

/// Implements `Table::diff`.
pub fn diff(table: TableHandle, from: Ref, to: Ref) -> Diff {
    let ends = Ends::States { table, from, to };
    Diff { ends, choices: Choices::default(), extent: DEFAULT_EXTENT }
}

/// The diff of the table `name` between two states of a lake, each with what its caller named it.
pub fn diff_in_lake(
    name: &str,
    old: (Option<Snapshot>, &Ref),
    new: (Option<Snapshot>, &Ref),
) -> Diff {
    let [old, new] = [old, new].map(|(state, title)| {
        let title = DiffState::of(state.as_ref(), title.to_string());
        Box::new((state, title))
    });
    let ends = Ends::InLake { name: name.to_owned(), old, new };
    Diff { ends, choices: Choices::default(), extent: DEFAULT_EXTENT }
}

/// Implements `prodelta::compare`.
pub fn compare(left: DiffSide, right: DiffSide) -> Diff {
    let choices = Choices { unrelated: true, ..Choices::default() };
    Diff { ends: Ends::Sides { left, right }, choices, extent: DEFAULT_EXTENT }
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

    /// Neither compares nor shows these columns. Several calls add up.
    pub fn ignore(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.choices.ignored.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Counts two numbers as equal if they differ by at most `amount`. It needs a key.
    ///
    /// It holds in every column but the key's, and within structs and lists. Null, NaN and infinity
    /// equal only themselves.
    pub fn tolerance(mut self, amount: f64) -> Self {
        self.choices.absolute.default = amount;
        self
    }

    /// Adds `share` times the larger of two numbers' magnitudes to their [tolerance](Self::tolerance).
    pub fn relative_tolerance(mut self, share: f64) -> Self {
        self.choices.relative.default = share;
        self
    }

    /// Gives one column a [tolerance](Self::tolerance) in place of the others'.
    pub fn column_tolerance(mut self, column: impl Into<String>, amount: f64) -> Self {
        self.choices.absolute.by_column.push((column.into(), amount));
        self
    }

    /// Gives one column a [relative tolerance](Self::relative_tolerance) in place of the others'.
    pub fn column_relative_tolerance(mut self, column: impl Into<String>, share: f64) -> Self {
        self.choices.relative.by_column.push((column.into(), share));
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
    #[tracing::instrument(name = "diff", skip_all, fields(table = %self.ends.name()))]
    pub async fn report(self) -> Result<DiffReport> {
        let (comparison, titles) = self.comparison().await?;
        comparison.report(self.extent, titles).await
    }

    /// The rows of [`stream`](Self::stream) and then the report, from one pass over the data.
    pub async fn start(self) -> Result<DiffRows> {
        let (comparison, titles) = self.comparison().await?;
        DiffRows::new(comparison, self.extent, titles).await
    }

    async fn comparison(&self) -> Result<(Comparison, Titles)> {
        let (comparison, from, to) = match &self.ends {
            Ends::States { table, from, to } => {
                let compared = self.of_states(table, from, to).await;
                let comparison = compared.map_err(|error| error.with_table(table.storage()))?;
                let from = DiffState::of(comparison.old.as_ref(), from.to_string());
                let to = DiffState::of(comparison.new.as_ref(), to.to_string());
                (comparison, from, to)
            }
            Ends::Sides { left, right } => {
                let (old, new) = (Some(left.state.clone()), right.state.clone());
                let mut comparison =
                    Comparison::new(old, Some(new.clone()), new, &self.choices).await?;
                comparison.folders.extend(left.folder.iter().chain(&right.folder).cloned());
                (comparison, left.title.clone(), right.title.clone())
            }
            Ends::InLake { name, old, new } => {
                let neither = || Error::not_found(format!("neither state has a table `{name}`"));
                let columns_of = new.0.clone().or(old.0.clone()).ok_or_else(neither)?;
                let comparison =
                    Comparison::new(old.0.clone(), new.0.clone(), columns_of, &self.choices);
                (comparison.await?, old.1.clone(), new.1.clone())
            }
        };
        Ok((comparison, Titles { table: self.ends.name(), from, to }))
    }

    async fn of_states(&self, table: &TableHandle, from: &Ref, to: &Ref) -> Result<Comparison> {
        let (old, new) = futures::try_join!(state(table, from), state(table, to))?;
        match old.iter().chain(&new).last().cloned() {
            Some(columns_of) => Comparison::new(old, new, columns_of, &self.choices).await,
            None => Comparison::new(None, None, table.latest().await?, &self.choices).await,
        }
    }
}

impl Ends {
    /// What a report's title starts with.
    fn name(&self) -> String {
        match self {
            Self::States { table, .. } => table.storage().to_string(),
            Self::Sides { .. } => "Comparison".to_owned(),
            Self::InLake { name, .. } => name.clone(),
        }
    }
}

async fn state(table: &TableHandle, reference: &Ref) -> Result<Option<Snapshot>> {
    match *reference == Ref::empty() {
        true => Ok(None),
        false => table.at(reference).await.map(Some),
    }
}
