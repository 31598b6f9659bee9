//! Gathering several operations in one transaction.
//!
//! Each is staged as a *step*: a transaction of its own, on the state that the earlier ones would
//! leave. The step is then absorbed, so that only the net change of the files is committed.

use std::collections::HashSet;
use std::sync::Arc;

use prodelta_core::{Error, Result};
use prodelta_log::actions::{Action, DataFile};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::UNCOMMITTED;
use serde_json::{Value, json};

use super::{Request, TransactionState};
use crate::files::NewFiles;
use crate::rows::Spool;

/// What is kept of a step once it is absorbed.
#[derive(Debug)]
pub(crate) struct StepRecord {
    /// The operation's name with its parameters.
    pub(crate) description: Value,
    /// The configuration that its rows follow.
    pub(crate) config: Arc<TableConfiguration>,
    /// Its rows for the change data feed. Without any, whole files came and went.
    pub(crate) feed_rows: Option<Spool>,
    pub(crate) added: Vec<DataFile>,
    pub(crate) removed: Vec<DataFile>,
    /// Whether it took rows from a file that an earlier step wrote.
    pub(crate) overlaps: bool,
    pub(crate) new_files: NewFiles,
}

impl TransactionState {
    /// An empty transaction on the state that `request` begins at.
    pub(crate) async fn begin_for_steps(mut request: Request) -> Result<Self> {
        let base = request.base.take();
        let mut transaction = Self::begin(request).await?;
        if let Some(base) = base {
            transaction.base = Some(transaction.own_state(base).await?);
        }
        transaction.existing().ok_or_else(|| transaction.log().no_table())?;
        Ok(transaction)
    }

    /// The table as it would be if this were committed now.
    pub(crate) fn working_state(&self) -> Result<Snapshot> {
        if self.is_empty() {
            return self.base().cloned();
        }
        let (config, mut lines) = (self.config()?, Vec::new());
        Action::Protocol(config.protocol()).write_line(&mut lines)?;
        Action::MetaData(config.metadata()).write_line(&mut lines)?;
        self.transactions.values().try_for_each(|txn| Action::Txn(txn).write_line(&mut lines))?;
        self.removed.iter().try_for_each(|file| Action::Remove(file).write_line(&mut lines))?;
        for file in &self.added {
            let base_row_id = file.base_row_id.or(Some(UNCOMMITTED));
            Action::Add(&DataFile { base_row_id, ..file.clone() }).write_line(&mut lines)?;
        }
        self.base()?.after_commit(&lines)
    }

    /// A step on the [working state](Self::working_state).
    pub(crate) fn step(&self, request: Request) -> Result<Self> {
        Ok(Self { is_step: true, ..Self::on(request, Some(self.working_state()?)) })
    }

    pub(crate) fn is_step(&self) -> bool {
        self.is_step
    }

    /// Keeps a step's rows for the change data feed, with each preimage batch before its postimages.
    pub(crate) fn keep_feed_rows(&mut self, rows: Spool) {
        self.feed_rows = Some(rows);
    }

    /// Takes over all that `step` has read and staged.
    pub(crate) fn absorb(&mut self, mut step: Self) -> Result<StepRecord> {
        let config = step.config()?.clone();
        let paths = |files: &[DataFile]| -> HashSet<String> {
            files.iter().map(|file| file.path.clone()).collect()
        };
        let (ours, of_table, gone) =
            (paths(&self.added), paths(&self.removed), paths(&step.removed));
        let overlaps = gone.iter().any(|path| ours.contains(path) && !of_table.contains(path));
        self.added.retain(|file| !gone.contains(&file.path));
        self.removed.extend(step.removed.iter().filter(|it| !ours.contains(&it.path)).cloned());
        self.added.extend(step.added.iter().map(|file| DataFile {
            base_row_id: file.base_row_id.filter(|id| *id != UNCOMMITTED),
            ..file.clone()
        }));
        if step.new_config.is_some() {
            self.update_metadata(TableConfiguration::clone(&config));
        }
        self.reads.extend(step.reads);
        self.transactions.append(&mut step.transactions);
        self.domains.append(&mut step.domains);
        self.warnings.append(&mut step.warnings);
        self.hook = self.hook.or(step.hook);

        let (ours, theirs) = (&mut self.description, step.description);
        for (key, count) in theirs.metrics {
            *ours.metrics.entry(key).or_default() += count;
        }
        ours.loses_row_ids |= theirs.loses_row_ids;
        let description = json!({theirs.operation: theirs.parameters});
        if ours.operation.is_empty() {
            (ours.operation, ours.parameters) = (theirs.operation, theirs.parameters);
        }
        let Self { feed_rows, added, removed, new_files, .. } = step;
        Ok(StepRecord { description, config, feed_rows, added, removed, overlaps, new_files })
    }

    /// Takes over the `gathered` steps, and returns the record of what this had staged before.
    pub(crate) fn absorb_gathered(&mut self, gathered: Self) -> Result<StepRecord> {
        let mut removed = gathered.removed.iter();
        if let Some(file) = removed.find(|it| self.reads.whole_files.contains(&it.path)) {
            return Err(Error::invalid("a file is removed whole, and changed by an operation too")
                .with_file(&file.path));
        }
        let own = StepRecord {
            description: json!({self.description.operation: self.description.parameters}),
            config: self.config()?.clone(),
            feed_rows: None,
            added: self.added.clone(),
            removed: self.removed.clone(),
            overlaps: false,
            new_files: NewFiles::default(),
        };
        self.absorb(gathered).map(|_| own)
    }

    /// Describes the commit as one of several `steps`.
    pub(crate) fn name_steps(&mut self, steps: &[StepRecord]) {
        self.description.parameters.clear();
        self.name("TRANSACTION");
        self.parameter(
            "operations",
            Value::from_iter(steps.iter().map(|it| it.description.clone())),
        );
    }
}
