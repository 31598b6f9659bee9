//! Merging by three-way comparison: a branch from its merge base, or one commit from the state
//! before or after it.

mod added;
mod ancestry;
mod appends;
mod base;
mod config;
mod conflict;
mod decide;
mod disjoint;
mod dropped;
mod latest;
mod pick;
mod prepare;
mod report;
mod resolve;
mod rows;
mod schema;
mod stage;
mod three_way;
mod whole;

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::{Ref, RefStore, TableHandle};
use prodelta_write::{Input, Request};

pub use self::conflict::{Conflict, Resolution};
use self::pick::{Direction, Pick};
pub use self::prepare::{MergeSettings, prepare_merge, prepare_undo};
use self::report::Findings;
pub use self::report::{MergeReport, SchemaConflict};
use self::resolve::Resolutions;
use self::stage::{Attempt, MergeSource};
pub(crate) use self::whole::inherited_view;

/// What becomes of a row that both sides changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Strategy {
    /// Edits to different columns combine. A row is a conflict if one column got two values, one
    /// side deleted what the other edited, or both added it differently.
    #[default]
    Property,
    /// Like `Property`, and a conflicting row is taken whole from the source.
    Source,
    /// Like `Property`, and a conflicting row is taken whole from the target.
    Target,
    /// Like `Property`, and a conflicting row is taken whole from the side whose commit last
    /// changed it. If both have the same time, it stays a conflict.
    Latest,
    /// Nothing combines: every row that the sides changed differently is a conflict.
    Manual,
}

type Resolver = Arc<dyn Fn(&Conflict) -> Result<Resolution> + Send + Sync>;

/// A merge of another branch's changes, a revert or a cherry-pick, as one commit.
///
/// Awaiting it fails with [`ErrorKind::MergeConflict`] if conflicts are left. To see them, call
/// [`attempt`](Self::attempt) or [`dry_run`](Self::dry_run) instead.
#[derive(Debug)]
#[must_use = "nothing is merged until this is awaited"]
pub struct MergeBranch {
    request: Request,
    source: Ref,
    /// `None` merges all that the source has.
    pick: Option<Direction>,
    resolutions: Vec<Input>,
    options: Options,
}

#[derive(Clone, Default)]
struct Options {
    key: Vec<String>,
    ignores_key: bool,
    /// Whether it is a part of a lake's merge, which needs no key if one side only appended.
    is_of_lake: bool,
    base: Option<Ref>,
    strategy: Strategy,
    resolver: Option<Resolver>,
    resolutions: Option<Arc<Resolutions>>,
    dry_run: bool,
}

/// Implements `Table::merge_branch`.
pub fn merge_branch(table: &TableHandle, source: Ref) -> MergeBranch {
    MergeBranch {
        request: Request::new(table),
        source,
        pick: None,
        resolutions: Vec::new(),
        options: Options::default(),
    }
}

/// Implements `Table::revert`.
pub fn revert(table: &TableHandle, commit: Ref) -> MergeBranch {
    MergeBranch { pick: Some(Direction::Undo), ..merge_branch(table, commit) }
}

/// Implements `Table::cherry_pick`.
pub fn cherry_pick(table: &TableHandle, commit: Ref) -> MergeBranch {
    MergeBranch { pick: Some(Direction::Apply), ..merge_branch(table, commit) }
}

impl MergeBranch {
    /// The columns that identify a row. The default is the table property `prodelta.key`. No key
    /// is needed unless both sides changed rows or, for a single commit, the same rows.
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.key = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Knows rows by all their values, whatever key the table has. It is the way to revert a commit
    /// that repeated keys.
    pub fn whole_rows(mut self) -> Self {
        self.options.ignores_key = true;
        self
    }

    /// Says what combines, and settles the conflicts that are left to it.
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.options.strategy = strategy;
        self
    }

    /// Asks `resolver` about each conflict, before the strategy. It runs on a blocking thread, and
    /// is asked again if the merge starts over.
    pub fn resolve_with(
        mut self,
        resolver: impl Fn(&Conflict) -> Result<Resolution> + Send + Sync + 'static,
    ) -> Self {
        self.options.resolver = Some(Arc::new(resolver));
        self
    }

    /// Settles conflicts before anything else does, with one row for each.
    ///
    /// The rows have all the table's columns, as those of [`MergeReport::conflict_rows`] do. One
    /// whose `_deleted` is true deletes its key. One whose key has no conflict is an error. The
    /// rows of several calls all count.
    pub fn resolutions(mut self, rows: impl Into<Input>) -> Self {
        self.resolutions.push(rows.into());
        self
    }

    /// Compares from this state, and not from the newest one that both sides contain. It is an error
    /// for a single commit.
    pub fn base(mut self, state: impl Into<Ref>) -> Self {
        self.options.base = Some(state.into());
        self
    }

    /// Reports what would change and what conflicts, and writes nothing.
    pub async fn dry_run(mut self) -> Result<MergeReport> {
        self.options.dry_run = true;
        self.attempt().await
    }

    /// Commits the merge unless conflicts are left, and reports either way.
    #[tracing::instrument(
        name = "merge_branch",
        skip_all,
        fields(table = %self.request.table.storage())
    )]
    pub async fn attempt(self) -> Result<MergeReport> {
        let Self { request, source, pick, resolutions, mut options } = self;
        let refs = RefStore::of(request.table.log());
        let source = match pick {
            None => MergeSource::Branch(request.table.at(&source).await?),
            Some(_) if options.base.is_some() => {
                return Err(Error::invalid("a revert or a cherry-pick takes no other base"));
            }
            Some(direction) => {
                MergeSource::Commit(Pick::new(&request.table, &source, direction).await?)
            }
        };
        if !resolutions.is_empty() {
            options.resolutions = Some(Arc::new(Resolutions::store(resolutions).await?));
        }
        let mut attempts = 0;
        loop {
            attempts += 1;
            let (mut findings, mut pin) = (Findings::default(), None);
            let attempt = Attempt {
                source: &source,
                options: &options,
                findings: &mut findings,
                pin: &mut pin,
            };
            let error = match request.clone().run(attempt).await {
                Ok(mut outcome) => {
                    if outcome.committed
                        && pick.is_none()
                        && let Err(error) = refs.tidy().await
                    {
                        outcome
                            .warnings
                            .push(format!("old merge bases were not released: {error}"));
                    }
                    return Ok(findings.into_report(outcome, request.table.storage().to_string()));
                }
                Err(error) => error,
            };
            // A commit that is in doubt may still land, and would then need its pin.
            if let Some(pin) = pin.filter(|_| !error.is_in_doubt()) {
                crate::pin::roll_back(&refs, &pin, &error).await;
            }
            if error.kind() != ErrorKind::Conflict || attempts > request.retries() {
                return Err(if pick.is_some() { pick::explain(error) } else { error });
            }
        }
    }
}

prodelta_write::recordable!(MergeBranch);

impl IntoFuture for MergeBranch {
    type Output = Result<MergeReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let report = self.attempt().await?;
            report.check()?;
            Ok(report)
        })
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Options");
        fields.field("key", &self.key).field("strategy", &self.strategy).finish_non_exhaustive()
    }
}
