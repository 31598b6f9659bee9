//! What a caller asks of a commit, whatever its operation.

use std::collections::BTreeMap;

use prodelta_core::{Error, Result, Version};
use prodelta_expr::Expr;
use prodelta_log::actions::CommitInfo;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use tokio::sync::mpsc::UnboundedSender;

use crate::hooks::Committed;

/// Of writers that all conflict, at least one lands in each round. So this many can race.
const DEFAULT_RETRIES: u32 = 32;

/// The table to change, and the caller's settings for the commit.
#[derive(Debug, Clone)]
pub struct Request {
    /// The table to commit to.
    pub table: TableHandle,
    /// What the builder's methods have set.
    pub options: CommitOptions,
    /// The state that the transaction begins at, if not the latest.
    pub(crate) base: Option<Snapshot>,
    /// The rows of that state that the caller has read.
    pub(crate) reads: Vec<Expr>,
    /// Takes the commit for its upkeep, which the operation then does not wait for.
    pub(crate) upkeep: Option<UnboundedSender<Committed>>,
}

/// What a commit records, and when it may land.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CommitOptions {
    /// The application transactions, as (application, version).
    pub app_versions: Vec<(String, i64)>,
    /// The versions that applications must be at.
    pub expected_app_versions: Vec<(String, Option<i64>)>,
    /// The version that the table must be at.
    pub expected_version: Option<Version>,
    /// The commit's message.
    pub message: Option<String>,
    /// Who commits, if not the table's user.
    pub user: Option<String>,
    /// More fields for `commitInfo`.
    pub metadata: BTreeMap<String, String>,
    /// How often to run the operation again after a conflict.
    pub retries: Option<u32>,
    /// Whether the operation only counts the rows that it would change.
    pub is_dry_run: bool,
}

impl Request {
    /// A request that begins at the latest state, and records nothing.
    pub fn new(table: &TableHandle) -> Self {
        Self {
            table: table.clone(),
            options: CommitOptions::default(),
            base: None,
            reads: Vec::new(),
            upkeep: None,
        }
    }

    /// How often the operation may run again after a conflict. One that was computed from what the
    /// caller read would only repeat a stale result.
    pub fn retries(&self) -> u32 {
        let is_self_contained =
            self.base.is_none() && self.reads.is_empty() && self.options.expected_version.is_none();
        if is_self_contained { self.options.retry_limit() } else { 0 }
    }
}

impl CommitOptions {
    /// The caller's `retries`, or the default.
    pub fn retry_limit(&self) -> u32 {
        self.retries.unwrap_or(DEFAULT_RETRIES)
    }

    /// Refuses metadata that a commit cannot have.
    pub fn check(&self) -> Result<()> {
        match self.metadata.keys().find(|key| key.is_empty() || CommitInfo::is_standard_key(key)) {
            Some(key) => {
                Err(Error::invalid(format!("`{key}` cannot be a key of a commit's metadata"))
                    .with_hint("Choose a name that Delta's `commitInfo` does not use."))
            }
            None => Ok(()),
        }
    }
}

/// Gives a builder with a field `request` the methods that set its [`CommitOptions`].
#[macro_export]
macro_rules! recordable {
    ($builder:ty) => {
        $crate::recordable!($builder, request);
    };
    ($builder:ty, $($request:tt).+) => {
        impl $builder {
            /// Does nothing if application `app_id` has already written `version` or a later one,
            /// and else records `version` in the same commit, even if no row changes. A replayed
            /// job then writes once.
            ///
            /// Several calls record several versions. If only some of them were written before,
            /// the operation fails.
            pub fn txn(mut self, app_id: impl Into<String>, version: i64) -> Self {
                self.$($request).+.options.app_versions.push((app_id.into(), version));
                self
            }

            /// Commits only while application `app_id` is at `version`, or has none. Otherwise it
            /// is a [`Conflict`](prodelta_core::ErrorKind::Conflict), unless it is a replay.
            pub fn if_txn(mut self, app_id: impl Into<String>, version: Option<i64>) -> Self {
                self.$($request).+.options.expected_app_versions.push((app_id.into(), version));
                self
            }

            /// Commits only as the next version after `version`. Otherwise it is a
            /// [`Conflict`](prodelta_core::ErrorKind::Conflict), unless it is a replay.
            pub fn if_version(mut self, version: prodelta_core::Version) -> Self {
                self.$($request).+.options.expected_version = Some(version);
                self
            }

            /// Stores `text` with the commit. It shows in the table's history.
            pub fn message(mut self, text: impl Into<String>) -> Self {
                self.$($request).+.options.message = Some(text.into());
                self
            }

            /// Records `name` as the commit's user, in place of the system's.
            pub fn user(mut self, name: impl Into<String>) -> Self {
                self.$($request).+.options.user = Some(name.into());
                self
            }

            /// Adds a field of the caller's own to the commit's `commitInfo`.
            pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
                self.$($request).+.options.metadata.insert(key.into(), value.into());
                self
            }

            /// Runs a self-contained operation again after a conflict up to `count` times, and
            /// not 32.
            pub fn retries(mut self, count: u32) -> Self {
                self.$($request).+.options.retries = Some(count);
                self
            }
        }
    };
}

/// Gives a builder with a field `request` the methods `based_on` and `depends_on`, and lets it run
/// within a transaction.
macro_rules! row_operation {
    ($builder:ty) => {
        impl $builder {
            /// Works on `state`, and not on the latest. Every commit since is then checked as one
            /// that won a race, so a change to the rows that this touches is a
            /// [`Conflict`](prodelta_core::ErrorKind::Conflict). It is not run again after one.
            pub fn based_on(mut self, state: &prodelta_snapshot::Snapshot) -> Self {
                self.request.base = Some(state.clone());
                self
            }

            /// Says that the caller has read the rows for which `predicate` is true, in the state
            /// that this is [based on](Self::based_on). A commit that has changed or added such
            /// rows is then a conflict too. Several calls add up.
            pub fn depends_on(mut self, predicate: impl Into<prodelta_expr::Expr>) -> Self {
                self.request.reads.push(predicate.into());
                self
            }
        }

        impl $crate::transaction::HasRequest for $builder {
            fn request(&self) -> &$crate::Request {
                &self.request
            }
        }

        impl $crate::RowOperation for $builder {}
    };
}
pub(crate) use row_operation;

/// Gives a builder with a field `request` the method `dry_run`.
macro_rules! dry_run_method {
    () => {
        /// Finds and checks the rows, and commits nothing. The metrics count the rows that would be
        /// inserted, updated and deleted.
        pub fn dry_run(mut self) -> Self {
            self.request.options.is_dry_run = true;
            self
        }
    };
}
pub(crate) use dry_run_method;
