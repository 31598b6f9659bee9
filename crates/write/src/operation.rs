//! What every operation that commits has in common.

use std::collections::BTreeMap;

use prodelta_log::{Result, Version};
use prodelta_snapshot::HeldTable;

use crate::draft::Draft;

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
#[doc(hidden)]
pub struct Request {
    pub table: HeldTable,
    pub app_versions: Vec<(String, i64)>,
    pub message: Option<String>,
}

#[doc(hidden)]
impl Request {
    pub fn new(table: &HeldTable) -> Self {
        Self { table: table.clone(), app_versions: Vec::new(), message: None }
    }

    /// Stages `operation` on the latest state, and commits it if it changes or records anything.
    #[tracing::instrument(name = "write", skip_all, fields(table = %self.table.storage()))]
    pub async fn run(self, operation: impl Operation) -> Result<Outcome> {
        let storage = self.table.storage().clone();
        let run = async {
            let mut draft = Draft::begin(self).await?;
            if draft.is_replay().await? {
                return draft.unchanged();
            }
            match operation.stage(&mut draft).await {
                Ok(()) => draft.commit().await,
                Err(error) => Err(draft.abandon(error).await),
            }
        };
        run.await.map_err(|error| error.with_table(&storage))
    }
}

/// A change to a table.
#[doc(hidden)]
pub trait Operation: Send {
    /// Reads what it needs, writes its files and puts its actions into `draft`.
    fn stage(self, draft: &mut Draft) -> impl Future<Output = Result<()>> + Send;
}

/// Gives a builder with a field `request` the methods `txn` and `message`.
#[doc(hidden)]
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

/// Makes an [`Operation`] with a field `request` awaitable, and gives it `txn` and `message`.
#[doc(hidden)]
#[macro_export]
macro_rules! awaitable {
    ($builder:ty) => {
        $crate::recordable!($builder);

        impl std::future::IntoFuture for $builder {
            type Output = prodelta_log::Result<$crate::Outcome>;
            type IntoFuture = std::pin::Pin<Box<dyn Future<Output = Self::Output> + Send>>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.request.clone().run(self))
            }
        }
    };
}
