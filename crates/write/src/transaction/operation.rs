//! What every operation that commits has in common.

use std::collections::BTreeMap;

use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::queue::QueuePlace;

use super::{Request, TransactionState};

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

/// A change to a table.
pub trait Operation: Send + Sized {
    /// Whether it creates the table if there is none.
    fn may_create(&self) -> bool {
        false
    }

    /// Reads what it needs, writes its files and puts its actions into `transaction`.
    fn stage(self, transaction: &mut TransactionState) -> impl Future<Output = Result<()>> + Send;

    /// A copy to run if this one meets a conflict. `None` if running it again could change its
    /// meaning.
    fn duplicate(&mut self) -> Option<Self> {
        None
    }

    /// Whether a [duplicate](Self::duplicate) has all of its input, once the original has run.
    fn is_complete(&self) -> bool {
        true
    }

    /// A copy, if this only adds a few rows and staging it twice has no effect but on files. The
    /// future may be dropped at any time, and the operation then still has all of its input.
    #[doc(hidden)]
    fn copy_of_small_append(&mut self) -> impl Future<Output = Option<Self>> + Send {
        async { None }
    }
}

/// A write, delete, update or merge, which a [`Transaction`](crate::Transaction) can run.
pub trait RowOperation: Operation + HasRequest {}

/// Seals [`RowOperation`].
pub trait HasRequest {
    /// The operation's table and settings.
    fn request(&self) -> &Request;
}

impl Request {
    /// Stages `operation` on its base, and commits it if it changes or records anything. After a
    /// conflict it starts over, as far as the operation and [`Self::retries`] allow.
    #[tracing::instrument(name = "write", skip_all, fields(table = %self.table.storage()))]
    pub async fn run(self, operation: impl Operation) -> Result<Outcome> {
        self.run_with_retries(operation).await.map_err(|it| it.with_table(self.table.storage()))
    }

    async fn run_with_retries(&self, mut operation: impl Operation) -> Result<Outcome> {
        self.options.check()?;
        let (mut retries, mut lost) = (0, None::<(Option<String>, Error)>);
        loop {
            let mut place = QueuePlace::new(self.table.log());
            if retries > 0 {
                // With the turn held throughout, no clone of the table can beat this attempt.
                place.wait_for_turn().await;
            }
            let begun = self.begin(operation.may_create());
            let (transaction, is_staged) = self.with_head_start(&mut operation, begun).await?;
            let table_id = transaction.base().ok().map(|base| base.table_id().to_owned());
            if let Some((Some(lost_on), conflict)) = lost
                && table_id != Some(lost_on)
            {
                return Err(transaction.abandon(conflict).await);
            }
            if transaction.is_replay().await? {
                return transaction.unchanged();
            }
            let duplicate = (retries < self.retries()).then(|| operation.duplicate()).flatten();
            let unstaged = Some(operation).filter(|_| !is_staged);
            match (transaction.run(unstaged, place).await, duplicate) {
                (Err(error), Some(duplicate))
                    if error.kind() == ErrorKind::Conflict && duplicate.is_complete() =>
                {
                    tracing::debug!(%error, "running the operation again");
                    (operation, retries, lost) = (duplicate, retries + 1, Some((table_id, error)));
                }
                (done, _) => return done,
            }
            self.table.storage().context().back_off(retries).await;
        }
    }

    /// A catalog is asked for a new table's folder before any input is read, so that a rival who has
    /// just created the table costs no attempt.
    async fn begin(&self, may_create: bool) -> Result<TransactionState> {
        let transaction = TransactionState::begin(self.clone()).await?;
        if transaction.table_exists() || !may_create || transaction.is_dry_run() {
            return Ok(transaction);
        }
        match self.table.log().prepare_creation().await {
            Ok(required) => Ok(TransactionState { required, ..transaction }),
            Err(error) if error.kind() == ErrorKind::Conflict => {
                let again = TransactionState::begin(self.clone()).await?;
                if again.table_exists() { Ok(again) } else { Err(error) }
            }
            Err(error) => Err(error),
        }
    }
}

impl TransactionState {
    /// Stages the operation, unless that has been done, and commits.
    async fn run(mut self, unstaged: Option<impl Operation>, place: QueuePlace) -> Result<Outcome> {
        self.place = Some(place);
        let staged = match unstaged {
            Some(operation) => self.stage(operation).await,
            None => Ok(()),
        };
        match staged {
            Ok(()) if self.is_dry_run() => {
                self.new_files.delete(self.storage().concurrency()).await;
                self.unchanged()
            }
            Ok(()) => self.commit().await,
            Err(error) => Err(self.abandon(error).await),
        }
    }
}

/// Makes a builder awaitable, by calling its `async fn run(self)`.
#[macro_export]
macro_rules! runnable {
    ($builder:ty => $output:ty) => {
        impl IntoFuture for $builder {
            type Output = prodelta_core::Result<$output>;
            type IntoFuture = std::pin::Pin<Box<dyn Future<Output = Self::Output> + Send>>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.run())
            }
        }
    };
}

/// Makes an [`Operation`] with a field `request` awaitable, and [`recordable`](crate::recordable).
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
