//! The last commit that changed each live row.
//!
//! The history is read backwards, as whole rows that each commit inserted once its copies have
//! cancelled. A live row is dated by the first such row that equals it.

mod dating;
mod output;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, concatenate, deferred, in_span};
use prodelta_core::{Error, Result};
use prodelta_expr::{BoundExpr, Expr};
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::property;
use prodelta_refs::{Ref, TableHandle};
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, bind_filter};
use prodelta_snapshot::{RowStream, Snapshot};

use self::dating::{Dated, Event, date_rows};
use self::output::Output;
use crate::columns::{Pairing, Target};
use crate::options::{Request, names};
use crate::plan::{History, PastCommits};
use crate::run::paired;

/// Each live row of a table, with the commit that last changed it.
///
/// The columns `_commit_version`, `_commit_timestamp`, `_commit_operation`, `_commit_user` and
/// `_commit_message` follow the table's. Where the history is gone they are null, and the last
/// column, `_unchanged_since`, has the oldest version in which the row is known to be as it is.
#[derive(Debug, Clone)]
#[must_use = "nothing is read until `stream` is called"]
pub struct Blame {
    table: TableHandle,
    state: Ref,
    request: Request,
    per_column: bool,
}

/// Implements `Table::blame`.
pub fn blame(table: TableHandle) -> Blame {
    Blame { table, state: Ref::latest(), request: Request::default(), per_column: false }
}

impl Blame {
    /// The state whose rows are dated. The default is the latest.
    pub fn at(mut self, state: impl Into<Ref>) -> Self {
        self.state = state.into();
        self
    }

    /// The columns that identify a row. The default is the table property `prodelta.key`.
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.key = names(columns);
        self
    }

    /// Returns only the key and these columns. With a key, changes to the others do not count.
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.columns = names(columns);
        self
    }

    /// Keeps the rows for which `predicate` is true, and reads only the files that can hold one.
    /// Several filters must all hold.
    pub fn filter(mut self, predicate: impl Into<Expr>) -> Self {
        self.request.add_filter(predicate.into());
        self
    }

    /// Dates each value on its own. A row then has the key, `_column`, `_value` as text, and the
    /// commit's columns. It needs a key.
    pub fn per_column(mut self) -> Self {
        self.per_column = true;
        self
    }

    /// The rows, in no order.
    pub async fn stream(self) -> Result<RowStream> {
        let state = self.table.at(&self.state).await?;
        self.rows_of(state).map_err(|error| error.with_table(self.table.storage()))
    }

    fn rows_of(&self, state: Snapshot) -> Result<RowStream> {
        let (config, now_ms) = (state.config().clone(), state.storage().context().now_ms());
        let target = Target::new(self.request.clone(), config.clone(), now_ms)?;
        let (key, chosen) = (target.key.clone(), target.chosen_columns()?);
        let filter = self.request.filter.as_ref().map(|it| bind_filter(&config, it, now_ms));
        let search = Search { state: state.clone(), filter: filter.transpose()?, now_ms };
        let output = match self.per_column {
            false => Output::of_rows(config.schema(), &chosen)?,
            true if key.is_empty() => {
                return Err(Error::invalid("values can be followed one by one only with a key")
                    .with_hint(format!("Name its columns (`key`), or set {}.", property::KEY))
                    .with_option("key"));
            }
            true => Output::of_values(config.schema(), &key)?,
        };
        // Each pass has the columns that it compares, and the one whose values it shows.
        let passes: Vec<(Vec<usize>, Option<usize>)> = match self.per_column {
            false if key.is_empty() => vec![((0..config.schema().fields.len()).collect(), None)],
            false => vec![(chosen, None)],
            true => (chosen.into_iter().filter(|column| !key.contains(column)))
                .map(|column| ([&key[..], &[column]].concat(), Some(column)))
                .collect(),
        };
        let (schema, output) = (output.schema(), Arc::new(output));
        let batches = stream::iter(passes).flat_map(move |(compared, value)| {
            let compared = Vec::from_iter(BTreeSet::from_iter(compared));
            let (output, dated) = (output.clone(), search.clone().run(compared.clone()));
            let runtime = search.state.storage().runtime();
            runtime.map(dated, move |dated| output.present(&dated, &compared, value))
        });
        let table = state.storage().clone();
        let span = tracing::info_span!("blame", %table);
        let batches = batches.map_err(move |error| error.with_table(&table));
        Ok(RowStream::new(schema, in_span(batches.boxed(), span)))
    }
}

/// The rows to date.
#[derive(Clone)]
struct Search {
    state: Snapshot,
    filter: Option<BoundExpr>,
    now_ms: i64,
}

impl Search {
    /// Dates the rows by the last change to the `compared` columns, which ascend. It gives those.
    fn run(self, compared: Vec<usize>) -> TryStream<Dated> {
        let Self { state, filter, now_ms } = self;
        deferred(async move {
            let (storage, config) = (state.storage(), state.config());
            let columns = names(compared.iter().map(|&at| &config.schema().fields[at].name));
            let request = Request { keyless: true, columns, ..Request::default() };
            // A term on another column need not have held when the compared ones last changed.
            let mut terms = Vec::from_iter(filter.iter().flat_map(BoundExpr::conjuncts));
            terms.retain(|term| term.columns().iter().all(|at| compared.contains(at)));
            let sought = (!terms.is_empty()).then(|| BoundExpr::all(terms));
            let target = Target { sought, ..Target::new(request, config.clone(), now_ms)? };
            let schema = target.shape(Pairing::WholeRow)?.schema;

            let files = state.data_files(filter.as_ref(), Detail::NoStatistics);
            let read = compared.into_iter().map(ReadColumn::Table).collect();
            let reader = RowReader::new(storage, config, read, filter).lossy(true);
            let live = reader.read_all(files.map_ok(FileRead::live));
            let events = events(History::new(state.clone(), target));
            date_rows(&schema, live, events, storage.runtime()).await
        })
    }
}

/// The inserts of each commit, from the newest back, and then the end of the history.
fn events(history: History) -> TryStream<Event> {
    const BATCHES_AHEAD: usize = 2;
    let rounds = stream::try_unfold(Some(history), |history| async move {
        let Some(mut history) = history else { return Ok::<_, Error>(None) };
        let PastCommits { prepared, steps, rest } = history.go_back().await?;
        let (width, history) = (prepared.runtime.threads(), rest.is_none().then_some(history));
        let runs = stream::iter(steps).map(move |(dating, step)| {
            let dating = Arc::new(dating);
            let changes = paired(&prepared, step);
            Ok(changes.map_ok(move |it| Event::Inserted(dating.clone(), it.inserted)).boxed())
        });
        let end = stream::iter(rest).map(|dating| Ok(Event::End(Arc::new(dating))));
        Ok(Some((concatenate(runs, width, BATCHES_AHEAD).chain(end), history)))
    });
    rounds.try_flatten().boxed()
}
