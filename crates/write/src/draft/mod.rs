//! A commit in the making: what it read, what it will write, and how it gets into the log.

mod commit;
mod companion;
mod conflicts;
mod render;
mod txn;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::TryStreamExt;
use prodelta_expr::BoundExpr;
use prodelta_log::actions::{AppTransaction, DataFile, DomainMetadata};
use prodelta_log::checkpoint::Detail;
use prodelta_log::definition::{Definition, property};
use prodelta_log::storage::{Location, Storage};
use prodelta_log::{Context, Error, Field, Result, Schema};
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::family::Notice;
use serde_json::{Map, Value};

use crate::design::Design;
use crate::files::{Content, FileWriter, NewFiles, is_on_partitions};
use crate::operation::{Outcome, Request};

/// The actions of one commit, staged on one state of a table.
///
/// Row IDs, the in-commit timestamp and the `.crc` companion are added when it is committed.
#[derive(Debug)]
#[doc(hidden)]
pub struct Draft {
    request: Request,
    /// `None` if there is no table yet.
    base: Option<Snapshot>,
    /// Set if this commit changes the protocol or the metadata.
    new_definition: Option<Arc<Definition>>,
    reads: Reads,
    added: Vec<DataFile>,
    /// Live files that are logged again with more fields.
    amended: Vec<DataFile>,
    removed: Vec<DataFile>,
    change_files: Vec<DataFile>,
    domains: BTreeMap<String, DomainMetadata>,
    transactions: BTreeMap<String, AppTransaction>,
    description: Description,
    warnings: Vec<String>,
    new_files: NewFiles,
    notice: Option<Notice>,
}

/// What the commit depends on. A commit that wins the race and touches it is a conflict.
#[derive(Debug, Default)]
struct Reads {
    /// Over partition columns alone.
    partitions: Vec<BoundExpr>,
    paths: HashSet<String>,
    /// Whether any other commit at all is a conflict.
    everything: bool,
}

/// What `commitInfo` says.
#[derive(Debug, Default)]
struct Description {
    operation: &'static str,
    parameters: Map<String, Value>,
    metrics: BTreeMap<String, u64>,
    loses_row_ids: bool,
}

#[doc(hidden)]
impl Draft {
    pub(crate) async fn begin(request: Request) -> Result<Self> {
        let base = request.table.latest_if_exists().await?;
        if let Some(base) = &base {
            base.definition().protocol().check_writable().map_err(base.blame())?;
            base.check_continuable().await.map_err(base.blame())?;
        }
        Ok(Self {
            request,
            base,
            new_definition: None,
            reads: Reads::default(),
            added: Vec::new(),
            amended: Vec::new(),
            removed: Vec::new(),
            change_files: Vec::new(),
            domains: BTreeMap::new(),
            transactions: BTreeMap::new(),
            description: Description::default(),
            warnings: Vec::new(),
            new_files: NewFiles::default(),
            notice: None,
        })
    }

    pub fn storage(&self) -> &Storage {
        self.request.table.storage()
    }

    pub fn context(&self) -> &Context {
        self.storage().context()
    }

    pub fn table_exists(&self) -> bool {
        self.base.is_some()
    }

    /// The state that the commit is staged on.
    pub fn base(&self) -> Result<&Snapshot> {
        self.base.as_ref().ok_or_else(|| {
            Error::not_found("there is no Delta table here: `_delta_log` has no commit")
                .with_hint("Check the path. Writing rows to it creates a table.")
        })
    }

    /// The table's definition once this is committed.
    pub fn definition(&self) -> Result<&Arc<Definition>> {
        match &self.new_definition {
            Some(definition) => Ok(definition),
            None => Ok(self.base()?.definition()),
        }
    }

    /// Checks `design`, and makes it the table's definition with the protocol that it needs.
    pub fn redesign(&mut self, design: Design) -> Result<()> {
        let (definition, warning) = design.finish(self.context())?;
        self.warnings.extend(warning);
        self.redefine(definition);
        Ok(())
    }

    /// Makes `definition` the table's, unchecked.
    pub fn redefine(&mut self, definition: Definition) {
        let is_new = self.base.as_ref().is_none_or(|base| **base.definition() != definition);
        self.new_definition = is_new.then(|| Arc::new(definition));
    }

    /// Takes back any change to the definition of an existing table.
    pub(crate) fn keep_definition(&mut self) {
        self.new_definition.take_if(|_| self.base.is_some());
    }

    /// Names the operation as Spark does, such as `DELETE`.
    pub fn name(&mut self, operation: &'static str) {
        self.description.operation = operation;
    }

    /// Records a parameter of the operation. Like Spark, it stores anything but text as JSON text.
    pub fn parameter(&mut self, key: &str, value: impl Into<Value>) {
        let text = match value.into() {
            Value::String(text) => text,
            other => other.to_string(),
        };
        self.description.parameters.insert(key.to_owned(), text.into());
    }

    pub fn metric(&mut self, key: &str, count: u64) {
        self.description.metrics.insert(key.to_owned(), count);
    }

    pub fn warn(&mut self, warning: String) {
        tracing::warn!("{warning}");
        self.warnings.push(warning);
    }

    /// Says that rows may have been rewritten without their row IDs.
    pub fn lose_row_ids(&mut self) {
        self.description.loses_row_ids = true;
    }

    /// The live files that may hold rows for which `filter` is true, with all their fields.
    ///
    /// The commit then conflicts with one that removes any of them, or adds rows to a partition
    /// that `filter` allows.
    pub async fn read_files(&mut self, filter: Option<&BoundExpr>) -> Result<Vec<DataFile>> {
        let (base, schema) = (self.base()?, self.definition()?.schema());
        let type_in = |schema: &Schema, column| schema.fields.get(column).map(Field::to_arrow);
        // The log knows nothing yet of columns that this commit adds, moves or widens.
        let is_as_logged = |&column: &usize| match type_in(schema, column) {
            None => schema.fields.len() == base.schema().fields.len(),
            known => known == type_in(base.schema(), column),
        };
        let mut terms = filter.map(BoundExpr::conjuncts).unwrap_or_default();
        terms.retain(|term| term.columns().iter().all(is_as_logged));
        let files = base.data_files(Some(&BoundExpr::all(terms.clone())), Detail::Everything);
        let files: Vec<DataFile> = files.try_collect().await?;
        terms.retain(|term| is_on_partitions(term, base.definition()));
        self.reads.partitions.push(BoundExpr::all(terms));
        self.reads.paths.extend(files.iter().map(|file| file.path.clone()));
        Ok(files)
    }

    /// Makes the commit conflict with one that removes or masks any of these files.
    pub(crate) fn depend_on(&mut self, paths: impl IntoIterator<Item = String>) {
        self.reads.paths.extend(paths);
    }

    /// Makes the commit conflict with any other that lands first.
    pub fn forbid_rebase(&mut self) {
        self.reads.everything = true;
    }

    /// A writer whose files are deleted again if the commit fails.
    pub fn file_writer(&self, content: Content) -> Result<FileWriter> {
        FileWriter::new(self.storage(), self.definition()?, content, &self.new_files)
    }

    /// The place for a new file at `path` within the table, which is deleted if the commit fails.
    pub fn new_file(&self, path: &str) -> Result<Location> {
        let location = self.storage().file(path)?;
        self.new_files.note(&location);
        Ok(location)
    }

    /// Withdraws `notice` once the commit has landed, or is certain not to.
    pub(crate) fn withdraw_at_end(&mut self, notice: Notice) {
        self.notice = Some(notice);
    }

    async fn withdraw_notice(&mut self) {
        if let Some(notice) = self.notice.take() {
            let _expires_otherwise = notice.withdraw().await;
        }
    }

    /// Adds a file that is not live. It gets row IDs unless it has them.
    pub fn add(&mut self, file: DataFile, data_change: bool) {
        self.added.push(DataFile { data_change, ..file });
    }

    /// Logs a live file again, with the same deletion vector. It gets row IDs unless it has them.
    pub fn amend(&mut self, file: DataFile) {
        self.amended.push(DataFile { data_change: false, ..file });
    }

    /// Removes a live file, given as the log has it.
    pub fn remove(&mut self, file: DataFile, data_change: bool) -> Result<()> {
        if data_change {
            self.require_removable()?;
        }
        self.removed.push(DataFile { data_change, time_ms: self.context().now_ms(), ..file });
        Ok(())
    }

    pub fn add_change_file(&mut self, file: DataFile) {
        self.change_files.push(file);
    }

    /// Fails if rows may not be deleted or updated.
    pub fn require_removable(&self) -> Result<()> {
        match self.base.as_ref().is_some_and(|base| base.definition().is_append_only()) {
            true => Err(Error::invalid("the table is append-only: its rows cannot be changed")
                .with_hint(format!("Set the property {}=false first.", property::APPEND_ONLY))),
            false => Ok(()),
        }
    }

    pub fn set_domain(&mut self, domain: DomainMetadata) {
        self.domains.insert(domain.domain.clone(), domain);
    }

    pub(crate) fn unchanged(self) -> Result<Outcome> {
        Ok(Outcome {
            version: self.base()?.version(),
            committed: false,
            metrics: self.description.metrics,
            warnings: self.warnings,
        })
    }

    /// Deletes the files written for a commit that is certain not to land, and hands `error` back.
    pub(crate) async fn abandon(mut self, error: Error) -> Error {
        self.withdraw_notice().await;
        self.new_files.delete(self.storage().concurrency()).await;
        error
    }

    fn file_actions(&self) -> impl Iterator<Item = &DataFile> {
        self.added.iter().chain(&self.amended).chain(&self.removed)
    }

    fn is_empty(&self) -> bool {
        self.new_definition.is_none()
            && self.file_actions().next().is_none()
            && self.domains.is_empty()
            && self.transactions.is_empty()
    }

    /// Whether the commit depends on no row of the table.
    fn is_blind_append(&self) -> bool {
        let Reads { partitions, everything, .. } = &self.reads;
        partitions.is_empty() && !everything && self.removed.is_empty() && self.amended.is_empty()
    }
}
