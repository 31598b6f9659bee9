//! What every operation that commits has in common.

use std::collections::BTreeMap;

use prodelta_core::{Result, Version};
use prodelta_expr::Expr;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;

use super::TransactionState;

/// What an operation did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The table's version afterwards.
    pub version: Version,
    /// False if there was nothing to change or record, or its `txn` had been committed before.
    pub committed: bool,
    /// Counts of rows, files and bytes, under Spark's names for the operation.
    pub metrics: BTreeMap<String, u64>,
    /// What the caller should know although the operation succeeded, such as a failed checkpoint.
    pub warnings: Vec<String>,
}

/// The table to change, and what the caller wants recorded with the commit.
#[derive(Debug, Clone)]
pub struct Request {
    /// The table to commit to.
    pub table: TableHandle,
    /// The application transactions, as (application, version).
    pub app_versions: Vec<(String, i64)>,
    /// The commit's message.
    pub message: Option<String>,
    /// The state that the transaction begins at, if not the latest.
    pub(crate) base: Option<Snapshot>,
    /// The rows of that state that the caller has read.
    pub(crate) reads: Vec<Expr>,
}

impl Request {
    /// A request that begins at the latest state, and records nothing.
    pub fn new(table: &TableHandle) -> Self {
        Self {
            table: table.clone(),
            app_versions: Vec::new(),
            message: None,
            base: None,
            reads: Vec::new(),
        }
    }

    /// Stages `operation` on its base, and commits it if it changes or records anything.
    #[tracing::instrument(name = "write", skip_all, fields(table = %self.table.storage()))]
    pub async fn run(self, operation: impl Operation) -> Result<Outcome> {
        let storage = self.table.storage().clone();
        let run = async {
            let mut transaction = TransactionState::begin(self).await?;
            if transaction.is_replay().await? {
                return transaction.unchanged();
            }
            match transaction.stage(operation).await {
                Ok(()) => transaction.commit().await,
                Err(error) => Err(transaction.abandon(error).await),
            }
        };
        run.await.map_err(|error| error.with_table(&storage))
    }
}

/// A change to a table.
pub trait Operation: Send {
    /// Reads what it needs, writes its files and puts its actions into `transaction`.
    fn stage(self, transaction: &mut TransactionState) -> impl Future<Output = Result<()>> + Send;
}

/// Gives a builder with a field `request` the methods `txn` and `message`.
#[macro_export]
macro_rules! recordable {
    ($builder:ty) => {
        impl $builder {
            /// Does nothing if application `app_id` has already written `version` or a later one,
            /// and else records `version` in the same commit, even if no row changes. A replayed
            /// job then writes once.
            ///
            /// Several calls record several versions. If only some of them were written before,
            /// the operation fails.
            pub fn txn(mut self, app_id: impl Into<String>, version: i64) -> Self {
                self.request.app_versions.push((app_id.into(), version));
                self
            }

            /// Stores `text` with the commit. It shows in the table's history.
            pub fn message(mut self, text: impl Into<String>) -> Self {
                self.request.message = Some(text.into());
                self
            }
        }
    };
}

/// Gives a builder with a field `request` the methods `based_on` and `depends_on`.
macro_rules! based_on_a_read {
    ($builder:ty) => {
        impl $builder {
            /// Works on `state`, and not on the latest. Every commit since is then checked as one
            /// that won a race, so a change to the rows that this touches is a
            /// [`Conflict`](prodelta_core::ErrorKind::Conflict).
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
    };
}
pub(crate) use based_on_a_read;

/// Makes an [`Operation`] with a field `request` awaitable, and gives it `txn` and `message`.
#[macro_export]
macro_rules! awaitable {
    ($builder:ty) => {
        $crate::recordable!($builder);

        impl std::future::IntoFuture for $builder {
            type Output = prodelta_core::Result<$crate::Outcome>;
            type IntoFuture = std::pin::Pin<Box<dyn Future<Output = Self::Output> + Send>>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.request.clone().run(self))
            }
        }
    };
}
