//! A transaction that the caller opens, fills with operations and files, and commits.

mod feed;

use std::pin::Pin;

use prodelta_core::{Error, Result};
use prodelta_expr::Expr;
use prodelta_refs::TableHandle;
use prodelta_snapshot::read::bind_filter;
use prodelta_snapshot::{Scan, Snapshot};

use crate::files::NewFiles;
use crate::staged::{FileEdit, StagedFiles};
use crate::transaction::{
    CommitOptions, Operation, Outcome, Prepared, Request, RowOperation, StepRecord,
    TransactionState,
};

/// Several operations that see each other, and staged files, as one commit. Await it to commit.
///
/// It is a [`Conflict`](prodelta_core::ErrorKind::Conflict) if, since it began, another commit has
/// changed the table's schema or properties, or rows that it read or changed. For staged files,
/// that counts from when the first was staged. Dropping it commits nothing.
#[derive(Debug)]
#[must_use = "nothing is committed until this is awaited"]
pub struct Transaction {
    request: Request,
    files: FileEdit,
    /// All that the steps have staged, from the first use on.
    gathered: Option<TransactionState>,
    steps: Vec<StepRecord>,
}

/// The work of `Table::transaction`.
pub fn transaction(table: &TableHandle) -> Transaction {
    Transaction {
        request: Request::new(table),
        files: FileEdit::default(),
        gathered: None,
        steps: Vec::new(),
    }
}

/// The work of `Snapshot::begin`.
pub fn begin(state: &Snapshot) -> Transaction {
    let mut transaction = transaction(&TableHandle::of(state));
    transaction.request.base = Some(state.clone());
    transaction
}

impl Transaction {
    /// Runs `operation` on the table as the earlier ones left it, and commits nothing yet. If it
    /// fails, the transaction is as it was before.
    ///
    /// The outcome has its metrics and warnings, and the version that the transaction began at.
    pub async fn run(&mut self, operation: impl RowOperation) -> Result<Outcome> {
        let table = self.request.table.storage().clone();
        self.run_step(operation).await.map_err(|error| error.with_table(&table))
    }

    /// Starts a read of the rows for which `predicate` is true, as the operations so far left them.
    /// A commit that changes or adds such a row meanwhile is then a conflict.
    pub async fn scan(&mut self, predicate: impl Into<Expr>) -> Result<Scan> {
        let (request, predicate) = (Request::new(&self.request.table), predicate.into());
        let gathered = self.gathered().await?;
        let mut step = gathered.step(request)?;
        let state = step.base()?.clone();
        let filter = bind_filter(state.config(), &predicate, step.context().now_ms())?;
        step.read_files(Some(&filter)).await?;
        gathered.absorb(step)?;
        Ok(state.scan().filter(predicate))
    }

    /// Adds files to the table. The transaction's operations do not see them.
    pub fn add_files(mut self, files: StagedFiles) -> Self {
        self.files.staged.push(files);
        self
    }

    /// Removes a live file with all its rows. `path` must be spelled as in the table's file list.
    pub fn remove_file(mut self, path: impl Into<String>) -> Self {
        self.files.removed.insert(path.into());
        self
    }

    /// Commits nothing, and deletes the files that the operations wrote.
    pub async fn rollback(self) {
        delete_all(self.new_files(), &self.request.table).await;
    }

    /// Stages the commit with `options`, as a part of a lake commit.
    #[doc(hidden)]
    pub async fn prepare(mut self, options: CommitOptions) -> Result<Prepared> {
        self.request.options = options;
        let (request, new_files) = (self.request.clone(), self.new_files());
        match request.clone().prepare(self).await {
            Ok(mut prepared) => {
                prepared.step_files = new_files;
                Ok(prepared)
            }
            Err(error) => {
                delete_all(new_files, &request.table).await;
                Err(error)
            }
        }
    }

    async fn gathered(&mut self) -> Result<&mut TransactionState> {
        let gathered = match self.gathered.take() {
            Some(gathered) => gathered,
            None => TransactionState::begin_for_steps(self.request.clone()).await?,
        };
        self.request.base = Some(gathered.base()?.clone());
        Ok(self.gathered.insert(gathered))
    }

    async fn run_step(&mut self, operation: impl RowOperation) -> Result<Outcome> {
        let request = operation.request().clone();
        if !request.table.storage().is_same_folder(self.request.table.storage()) {
            let other = request.table.storage();
            return Err(Error::invalid(format!("the operation is one of the table {other}")));
        }
        if request.options != CommitOptions::default() || request.base.is_some() {
            return Err(Error::invalid(
                "an operation within a transaction has no commit of its own",
            )
            .with_hint("Give its txns, message and conditions to the transaction."));
        }
        let gathered = self.gathered().await?;
        let mut step = gathered.step(request)?;
        if let Err(error) = step.stage(operation).await {
            return Err(step.abandon(error).await);
        }
        let outcome = Outcome { version: gathered.base()?.version(), ..step.unchanged()? };
        let record = gathered.absorb(step)?;
        self.steps.push(record);
        Ok(outcome)
    }

    fn new_files(&self) -> Vec<NewFiles> {
        self.steps.iter().map(|step| step.new_files.clone()).collect()
    }

    async fn commit(self) -> Result<Outcome> {
        let (request, new_files) = (self.request.clone(), self.new_files());
        let outcome = request.clone().run(self).await;
        if !outcome.as_ref().map_or_else(Error::is_in_doubt, |outcome| outcome.committed) {
            delete_all(new_files, &request.table).await;
        }
        outcome
    }
}

async fn delete_all(files: Vec<NewFiles>, table: &TableHandle) {
    for files in files {
        files.delete(table.storage().concurrency()).await;
    }
}

crate::recordable!(Transaction);

impl IntoFuture for Transaction {
    type Output = Result<Outcome>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.commit())
    }
}

impl Operation for Transaction {
    async fn stage(mut self, transaction: &mut TransactionState) -> Result<()> {
        let has_files = !self.files.is_empty() || self.steps.is_empty();
        if has_files {
            self.files.stage(transaction).await?;
        }
        let Some(gathered) = self.gathered else { return Ok(()) };
        let of_files = transaction.absorb_gathered(gathered)?;
        self.steps.extend(has_files.then_some(of_files));
        if self.steps.len() > 1 {
            transaction.name_steps(&self.steps);
        }
        feed::write(self.steps, transaction).await
    }
}
