//! The builders that create and refresh a view.

use std::fmt;

use futures::future::BoxFuture;
use prodelta_core::Result;
use prodelta_core::storage::Storage;
use prodelta_refs::TableHandle;
use prodelta_write::Outcome;

use crate::job::{Definition, Job};
use crate::round::run_rounds;
use crate::sink::{RECOMPUTED_ROWS, WRITTEN_ROWS};

/// Creates a view, with the rows that its query gives now. Await it to run it.
///
/// The views that it reads are refreshed first.
#[derive(Debug, Clone)]
#[must_use = "nothing is created until this is awaited"]
pub struct CreateView(Job);

/// Brings a view up to date with its sources. Await it to run it, or a clone to run it again.
///
/// The views that it reads are refreshed first, all from one version of each table. A view gets no
/// commit if none of its sources has a new version. If it has to be rebuilt, a warning says why.
#[derive(Debug, Clone)]
#[must_use = "nothing is refreshed until this is awaited"]
pub struct RefreshView {
    job: Job,
    /// The views to refresh before that of `job`.
    others: Vec<TableHandle>,
}

/// What a refresh did to one view.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Refreshed {
    /// The view's URL, or its name in a catalog.
    pub view: String,
    /// Its commit, if there was one.
    pub outcome: Outcome,
}

/// How a view came to have its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefreshMode {
    /// It was up to date.
    Unchanged,
    /// The changes of its sources were applied.
    Incremental,
    /// Its query was run anew.
    Full,
}

impl Refreshed {
    pub(crate) fn new(view: &Storage, outcome: Outcome) -> Self {
        Self { view: if view.is_named() { view.to_string() } else { view.url() }, outcome }
    }
}

impl RefreshMode {
    /// The mode of the creation or the refresh that gave `outcome`.
    pub fn of(outcome: &Outcome) -> Self {
        match [WRITTEN_ROWS, RECOMPUTED_ROWS].iter().any(|name| outcome.metrics.contains_key(*name))
        {
            _ if !outcome.committed => Self::Unchanged,
            true => Self::Full,
            false => Self::Incremental,
        }
    }
}

impl fmt::Display for RefreshMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unchanged => "unchanged",
            Self::Incremental => "incremental",
            Self::Full => "full",
        })
    }
}

/// The work of `Table::create_view`.
pub fn create_view(view: &TableHandle, sql: String) -> CreateView {
    let new = Definition { sql, properties: Vec::new(), may_replace: false };
    CreateView(Job { new: Some(new), ..Job::new(view) })
}

impl CreateView {
    /// Makes `table`, a `&Table`, the one that the query calls `name`. An unused one is ignored.
    pub fn source(mut self, name: impl Into<String>, table: impl Into<TableHandle>) -> Self {
        self.0.given.add(name.into(), table.into());
        self
    }

    /// Sets a property of the view's table. Deletion vectors are enabled unless this says otherwise.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        if let Some(new) = &mut self.0.new {
            new.properties.push((key.into(), value.into()));
        }
        self
    }

    /// If the table is a view already, gives it this query. It keeps its history, its properties,
    /// and the sources that are not given anew.
    pub fn replace(mut self) -> Self {
        if let Some(new) = &mut self.0.new {
            new.may_replace = true;
        }
        self
    }

    /// Reads other views as they are, and writes to none of them.
    pub fn alone(mut self) -> Self {
        self.0.is_alone = true;
        self
    }
}

/// The work of `Table::refresh_view`.
pub fn refresh_view(view: &TableHandle) -> RefreshView {
    RefreshView { job: Job::new(view), others: Vec::new() }
}

impl RefreshView {
    /// Reads the source `name` from `table`, a `&Table`, in place of its recorded location. Later
    /// refreshes use the new location too.
    pub fn source(mut self, name: impl Into<String>, table: impl Into<TableHandle>) -> Self {
        self.job.given.add(name.into(), table.into());
        self
    }

    /// Rebuilds the view, and those of [`Self::after`], from the sources' latest versions. That needs
    /// none of their history.
    pub fn full(mut self) -> Self {
        self.job.is_full = true;
        self
    }

    /// Reads other views as they are, and writes to none but those of [`Self::after`].
    pub fn alone(mut self) -> Self {
        self.job.is_alone = true;
        self
    }

    /// First refreshes `view`, a `&Table`, from the same versions of the sources.
    pub fn after(mut self, view: impl Into<TableHandle>) -> Self {
        self.others.push(view.into());
        self
    }

    /// Runs the refresh, and reports on every view that it reached. This one is the last.
    pub async fn each(self) -> Result<Vec<Refreshed>> {
        let (mut all, outcome) = self.run().await?;
        all.push(Refreshed::new(self.job.request.table.storage(), outcome));
        Ok(all)
    }

    async fn run(&self) -> Result<(Vec<Refreshed>, Outcome)> {
        let others = self
            .others
            .iter()
            .map(|view| Job { is_full: self.job.is_full, ..self.job.for_view(view) });
        run_rounds(&Vec::from_iter(others), &self.job).await
    }
}

impl IntoFuture for CreateView {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        RefreshView { job: self.0, others: Vec::new() }.into_future()
    }
}

impl IntoFuture for RefreshView {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (others, mut own) = self.run().await?;
            for Refreshed { view, outcome } in others {
                own.warnings.extend(outcome.warnings.iter().map(|text| format!("{view}: {text}")));
            }
            Ok(own)
        })
    }
}

prodelta_write::recordable!(CreateView, 0.request);
prodelta_write::recordable!(RefreshView, job.request);
