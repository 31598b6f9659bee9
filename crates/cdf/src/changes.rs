//! The builder of a change feed, and how its two ends are resolved.

use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_expr::Expr;
use prodelta_log::protocol::Feature;
use prodelta_refs::{Ref, RefStore, Resolved, TableHandle};
use prodelta_snapshot::{RowStream, Snapshot, TooLate};

use crate::change_plan::ChangePlan;
use crate::options::{Algorithm, Images, Request, names};

/// The changes that turn one state of a table into a later one.
///
/// Rows have the table's columns and `_change_type`: `insert`, `delete`, `update_preimage` or
/// `update_postimage`. Unless the change is [net](Self::net), they also have `_commit_version` and
/// `_commit_timestamp`. The table need not have the change data feed enabled.
#[derive(Debug, Clone)]
#[must_use = "nothing is read until `stream`, `plan` or `subscribe` is called"]
pub struct Changes {
    table: TableHandle,
    pub(crate) since: Ref,
    until: Ref,
    net: bool,
    request: Request,
    algorithm: Algorithm,
}

/// Implements `Table::changes`.
pub fn changes(table: TableHandle) -> Changes {
    let (since, until) = (Ref::empty(), Ref::latest());
    let (request, algorithm) = Default::default();
    Changes { table, since, until, net: false, request, algorithm }
}

impl Changes {
    /// The state to start from, so that `since(3)` begins with commit 4. The default is empty.
    pub fn since(mut self, state: impl Into<Ref>) -> Self {
        self.since = state.into();
        self
    }

    /// The state to end with, whose schema the rows have. The default is the latest.
    pub fn until(mut self, state: impl Into<Ref>) -> Self {
        self.until = state.into();
        self
    }

    /// Gives one change for each row that differs between the states, and not one for each commit.
    pub fn net(mut self) -> Self {
        self.net = true;
        self
    }

    /// Pairs old and new rows by these columns.
    ///
    /// The default is the table property `prodelta.key`, or else row IDs if the table tracks rows.
    /// Failing both, whole rows are compared, and an update is a delete and an insert.
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.key = names(columns);
        self
    }

    /// Adds the column `_row_id`. The table must track rows.
    pub fn row_ids(mut self) -> Self {
        self.request.row_ids = true;
        self
    }

    /// Returns only the key and these columns, in this order, and ignores changes to any but the
    /// filter's.
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.columns = names(columns);
        self
    }

    /// Keeps the rows for which `predicate` is true, and an update whole if it is for either image.
    /// Several filters must all hold.
    pub fn filter(mut self, predicate: impl Into<Expr>) -> Self {
        self.request.add_filter(predicate.into());
        self
    }

    /// Which rows of an update to give.
    pub fn images(mut self, images: Images) -> Self {
        self.request.images = images;
        self
    }

    /// Adds the columns `_commit_operation`, `_commit_user` and `_commit_message`.
    pub fn audit(mut self) -> Self {
        self.request.audit = true;
        self
    }

    /// Insists on one way to find the changes.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.algorithm = algorithm;
        self
    }

    /// The changes, commit by commit. Within a commit they have no order.
    pub async fn stream(self) -> Result<RowStream> {
        Ok(self.plan().await?.stream())
    }

    /// Finds the files to read and checks that they exist, without opening any.
    #[tracing::instrument(name = "plan_changes", skip_all, fields(table = %self.table.storage()))]
    pub async fn plan(self) -> Result<ChangePlan> {
        if self.net && self.until != Ref::empty() && self.since != Ref::empty() {
            let since = self.table.locate(&self.since, TooLate::TakeLatest).await?;
            let until = self.table.locate(&self.until, TooLate::TakeLatest).await?;
            // A tag pins its state even after log clean-up, so the state is not loaded from the
            // log.
            let is_tag = self.since.name().is_some_and(|name| name != since.log_name());
            if since.log_name() != until.log_name() || is_tag {
                let (since, until) = futures::try_join!(since.state(), until.state())?;
                if since.table_id() == until.table_id() && since.version() > until.version() {
                    return Err(out_of_order(&self.since, &self.until));
                }
                let add_context = until.with_context();
                let planned = ChangePlan::net(Some(since), until, self.request, self.algorithm);
                return planned.await.map_err(add_context);
            }
        }
        self.in_last_log().await?.plan_in_one_log().await
    }

    /// The same feed, with the branch that `until` is on as its table.
    pub(crate) async fn in_last_log(mut self) -> Result<Self> {
        if self.until == Ref::latest() {
            return Ok(self);
        }
        let table = self.table.locate(&self.until, TooLate::TakeLatest).await?.table;
        let here = RefStore::name_of(self.table.storage());
        if RefStore::name_of(table.storage()) != here {
            for end in [&mut self.since, &mut self.until] {
                *end = if end.name().is_some() { end.clone() } else { end.clone().on(&here) };
            }
            self.table = table;
        }
        Ok(self)
    }

    async fn plan_in_one_log(self) -> Result<ChangePlan> {
        let (until, first) = futures::join!(self.last_state(), self.first_state_if_known());
        let until = until?;
        let since = self.first_version(&until).await?;
        match until {
            Until::Empty(latest) if since.is_none() => {
                self.plan_between(Some(latest.version()), latest, None).await
            }
            Until::Empty(_) => Err(out_of_order(&self.since, &self.until)),
            Until::State(until) => self.plan_between(since, until, first).await,
        }
    }

    /// The state that a net change starts from, if `since` is a version and so does not depend on
    /// `until`. A failure gives `None`, and [`Self::plan_between`] then reports it.
    async fn first_state_if_known(&self) -> Option<Snapshot> {
        let version =
            self.since.as_version().filter(|_| self.net && self.since.name().is_none())?;
        Snapshot::load(self.table.log(), Some(version)).await.ok()
    }

    /// Plans from version `since`, or from the empty state, to `until`, all in this table's log.
    /// `first` is the state at `since`, if that has been loaded.
    pub(crate) async fn plan_between(
        &self,
        since: Option<Version>,
        until: Snapshot,
        first: Option<Snapshot>,
    ) -> Result<ChangePlan> {
        let (log, request) = (self.table.log(), self.request.clone());
        let planned = async {
            match since {
                Some(since) if since > until.version() => {
                    // If `since` does not exist, that is the more useful error.
                    Snapshot::load(log, Some(since)).await?;
                    Err(out_of_order(&since, &until.version()))
                }
                None if !self.net && until.config().protocol().has(Feature::BRANCH) => {
                    Err(starts_at_fork(&until).await)
                }
                _ if !self.net => {
                    ChangePlan::per_commit(since, until, request, self.algorithm).await
                }
                _ => {
                    let since = match since {
                        _ if first.is_some() => first,
                        Some(since) if since == until.version() => Some(until.clone()),
                        Some(since) => Some(Snapshot::load(log, Some(since)).await?),
                        None => None,
                    };
                    ChangePlan::net(since, until, request, self.algorithm).await
                }
            }
        };
        planned.await.map_err(|error| error.with_table(log))
    }

    /// The rows of `state` as inserts, in this feed's columns.
    pub(crate) async fn plan_rows_of(&self, state: Snapshot) -> Result<ChangePlan> {
        let (add_context, request) = (state.with_context(), self.request.clone());
        let planned = match self.net {
            true => ChangePlan::net(None, state, request, Algorithm::Auto).await,
            false => ChangePlan::dated_rows(state, request).await,
        };
        planned.map_err(add_context)
    }

    /// Loads the state that `until` names now.
    pub(crate) async fn last_state(&self) -> Result<Until> {
        let until = self.table.locate(&self.until, TooLate::TakeLatest).await?;
        Ok(match until.point {
            Resolved::Empty => Until::Empty(self.table.latest().await?),
            _ => Until::State(until.state().await?),
        })
    }

    /// Whether the feed ends at or before `version`, so that no later commit can be part of it.
    pub(crate) async fn ends_by(&self, version: Version) -> Result<bool> {
        match self.table.resolve(&self.until, TooLate::Refuse).await {
            Ok(Resolved::Latest) => Ok(false),
            Ok(Resolved::Empty) => Ok(true),
            Ok(Resolved::Version(last)) => Ok(last <= version),
            // `until` is a time after the last commit, so more commits may fall before it.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The version of `since`, or `None` for the empty state.
    pub(crate) async fn first_version(&self, until: &Until) -> Result<Option<Version>> {
        Ok(match (self.table.resolve(&self.since, TooLate::TakeLatest).await?, until) {
            (Resolved::Empty, _) => None,
            (Resolved::Version(version), _) => Some(version),
            (Resolved::Latest, Until::State(state)) if self.until == Ref::latest() => {
                Some(state.version())
            }
            (Resolved::Latest, _) => Some(self.table.latest().await?.version()),
        })
    }
}

/// Where a feed ends.
#[derive(Debug)]
pub(crate) enum Until {
    /// Before version 0. The snapshot is the latest state, which gives the feed its columns.
    Empty(Snapshot),
    State(Snapshot),
}

fn out_of_order(since: &impl std::fmt::Display, until: &impl std::fmt::Display) -> Error {
    Error::invalid(format!("`since` ({since}) comes after `until` ({until})"))
        .with_hint("Changes lead from an earlier state to a later one. A diff can go either way.")
}

/// The error for a per-commit feed of a branch from the empty state. A branch's log starts at its
/// fork.
async fn starts_at_fork(branch: &Snapshot) -> Error {
    let (refs, name) = (RefStore::of(branch.log()), RefStore::name_of(branch.storage()));
    let fork = refs.entry(&name).await.ok().flatten().and_then(|entry| Some(entry.from?.version));
    let fork = fork.map_or("its fork".to_owned(), |version| format!("{name}@{version}"));
    Error::invalid(format!("the commits of branch `{name}` do not go back to the empty state"))
        .with_hint(format!("Start at {fork} (`since`), or ask for the net change (`net`)."))
        .with_option("since")
        .with_option("net")
}
