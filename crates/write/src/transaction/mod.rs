//! A commit in the making: what it read, what it will write, and how it gets into the log.

mod commit;
mod conflicts;
mod head_start;
mod operation;
mod own_folder;
mod prepared;
mod reads;
mod render;
mod request;
mod steps;
mod txn;
mod untyped;
mod vectors;

use std::collections::BTreeMap;
use std::sync::Arc;

use prodelta_core::schema::keys;
use prodelta_core::storage::{Location, Storage};
use prodelta_core::{Context, Error, Result};
use prodelta_log::DeltaLog;
use prodelta_log::actions::{AppTransaction, DataFile, DomainMetadata};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_log::queue::QueuePlace;
use prodelta_refs::FileIntent;
use prodelta_snapshot::Snapshot;
use serde_json::{Map, Value};

pub(crate) use self::operation::HasRequest;
pub use self::operation::{Operation, Outcome, RowOperation};
pub use self::prepared::{Landed, Prepared};
pub(crate) use self::reads::KeySet;
use self::reads::Reads;
pub(crate) use self::render::ROW_TRACKING_DOMAIN;
pub use self::request::{CommitOptions, Request};
pub(crate) use self::request::{dry_run_method, row_operation};
pub(crate) use self::steps::StepRecord;
pub(crate) use self::vectors::{Mask, VECTOR_FILE_BYTES};
use crate::configuration::ConfigurationBuilder;
use crate::files::{Content, FileWriter, NewFiles};
use crate::hooks::PostCommitHook;
use crate::rows::{RowRules, Spool};

/// The actions of one commit, staged on one state of a table.
///
/// Row IDs, the in-commit timestamp and the `.crc` file are added when it is committed.
#[derive(Debug)]
pub struct TransactionState {
    request: Request,
    /// `None` if there is no table yet.
    base: Option<Snapshot>,
    /// Whether `base` is of a dropped table, which an operation may create anew.
    is_dropped: bool,
    /// The features that a new table needs where it is created.
    pub(crate) place_features: Vec<Feature>,
    /// Set if this commit changes the protocol or the metadata.
    new_config: Option<Arc<TableConfiguration>>,
    /// The properties that the log store asks of a new table.
    required: Vec<(String, String)>,
    reads: Reads,
    added: Vec<DataFile>,
    /// Live files that are logged again with more fields.
    amended: Vec<DataFile>,
    removed: Vec<DataFile>,
    change_files: Vec<DataFile>,
    /// `remove` actions for files that were never live, which only keep vacuums from them.
    tombstones: Vec<DataFile>,
    /// Whether it is committed even without an action.
    may_be_empty: bool,
    domains: BTreeMap<String, DomainMetadata>,
    transactions: BTreeMap<String, AppTransaction>,
    description: Description,
    warnings: Vec<String>,
    new_files: NewFiles,
    intent: Option<FileIntent>,
    hook: Option<&'static dyn PostCommitHook>,
    place: Option<QueuePlace>,
    /// Whether this is one operation of several, which `steps` gathers.
    is_step: bool,
    /// What a step has in place of `change_files`.
    feed_rows: Option<Spool>,
}

/// What `commitInfo` says.
#[derive(Debug, Default)]
struct Description {
    operation: &'static str,
    parameters: Map<String, Value>,
    metrics: BTreeMap<String, u64>,
    loses_row_ids: bool,
}

impl TransactionState {
    pub(crate) async fn begin(request: Request) -> Result<Self> {
        let base = request.table.latest_if_exists().await?;
        let mut is_dropped = false;
        if let Some(base) = &base {
            is_dropped = crate::is_dropped(base).await?;
            base.config().protocol().check_writable().map_err(base.with_context())?;
            base.check_continuable().await.map_err(base.with_context())?;
        }
        Ok(Self { is_dropped, ..Self::on(request, base) })
    }

    fn on(request: Request, base: Option<Snapshot>) -> Self {
        Self {
            request,
            base,
            is_dropped: false,
            place_features: Vec::new(),
            new_config: None,
            required: Vec::new(),
            reads: Reads::default(),
            added: Vec::new(),
            amended: Vec::new(),
            removed: Vec::new(),
            change_files: Vec::new(),
            tombstones: Vec::new(),
            may_be_empty: false,
            domains: BTreeMap::new(),
            transactions: BTreeMap::new(),
            description: Description::default(),
            warnings: Vec::new(),
            new_files: NewFiles::default(),
            intent: None,
            hook: None,
            place: None,
            is_step: false,
            feed_rows: None,
        }
    }

    /// The table's folder.
    pub fn storage(&self) -> &Storage {
        self.request.table.storage()
    }

    /// The table's log.
    pub fn log(&self) -> &DeltaLog {
        self.request.table.log()
    }

    /// The runtime, clock and IDs that the operation uses.
    pub fn context(&self) -> &Context {
        self.storage().context()
    }

    /// False if this commit creates the table.
    pub fn table_exists(&self) -> bool {
        self.existing().is_some()
    }

    /// The state that the commit is staged on, unless there is no table or it was dropped.
    pub fn existing(&self) -> Option<&Snapshot> {
        self.base.as_ref().filter(|_| !self.is_dropped)
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.request.options.is_dry_run
    }

    /// The state that the commit is staged on.
    pub fn base(&self) -> Result<&Snapshot> {
        self.base.as_ref().ok_or_else(|| self.log().no_table())
    }

    /// The table's configuration once this is committed.
    pub fn config(&self) -> Result<&Arc<TableConfiguration>> {
        match &self.new_config {
            Some(config) => Ok(config),
            None => Ok(self.base()?.config()),
        }
    }

    /// Checks `builder`, and makes it the table's configuration with the protocol that it needs.
    pub fn reconfigure(&mut self, mut builder: ConfigurationBuilder) -> Result<()> {
        if self.is_dropped && builder.old.is_none() {
            builder = self.continue_dropped(builder)?;
        }
        builder.features.extend(&self.place_features);
        self.required.iter().try_for_each(|(key, value)| builder.require_property(key, value))?;
        let (config, warning) = builder.finish(self.context())?;
        self.warnings.extend(warning);
        self.update_metadata(config);
        Ok(())
    }

    /// Makes `config` the table's, unchecked.
    pub fn update_metadata(&mut self, config: TableConfiguration) {
        let is_new = self.base.as_ref().is_none_or(|base| **base.config() != config);
        self.new_config = is_new.then(|| Arc::new(config));
    }

    /// Records how far the identity columns of `rules` have got.
    pub(crate) fn record_identities(&mut self, rules: &RowRules) -> Result<()> {
        for (column, mark) in rules.high_water_marks() {
            let mut builder = ConfigurationBuilder::of(self.config()?);
            let key = keys::IDENTITY_HIGH_WATER_MARK.to_owned();
            builder.schema.fields[column].metadata.insert(key, mark.into());
            self.reconfigure(builder)?;
        }
        Ok(())
    }

    /// Takes back any change to the configuration of an existing table.
    pub(crate) fn keep_config(&mut self) {
        self.new_config.take_if(|_| self.base.is_some() && !self.is_dropped);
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

    /// Records a count under Spark's name for it, such as `numOutputRows`.
    pub fn metric(&mut self, key: &str, count: u64) {
        self.description.metrics.insert(key.to_owned(), count);
    }

    /// Adds a warning to the outcome.
    pub fn warn(&mut self, warning: String) {
        tracing::warn!("{warning}");
        self.warnings.push(warning);
    }

    /// Says that rows may have been rewritten without their row IDs.
    pub fn lose_row_ids(&mut self) {
        self.description.loses_row_ids = true;
    }

    /// Has `hook` run with the upkeep after the commit.
    pub(crate) fn register_hook(&mut self, hook: &'static dyn PostCommitHook) {
        self.hook = Some(hook);
    }

    /// A writer whose files are deleted again if the commit fails.
    pub fn file_writer(&self, content: Content) -> Result<FileWriter> {
        FileWriter::new(self.storage(), self.config()?, content, &self.new_files)
    }

    /// Like [`Self::file_writer`], for files in `folder` that are not the table's rows.
    pub(crate) fn side_file_writer(
        &self,
        folder: &Storage,
        config: &TableConfiguration,
    ) -> Result<FileWriter> {
        FileWriter::new(folder, config, Content::NewRows, &self.new_files)
    }

    /// The place for a new file at `path` within the table, which is deleted if the commit fails.
    pub fn new_file(&self, path: &str) -> Result<Location> {
        let location = self.storage().file(path)?;
        self.new_files.note(&location);
        Ok(location)
    }

    /// Withdraws `intent` once the commit has landed, or is certain not to.
    pub(crate) fn withdraw_at_end(&mut self, intent: FileIntent) {
        self.intent = Some(intent);
    }

    async fn withdraw_intent(&mut self) {
        if let Some(intent) = self.intent.take() {
            let _expires_otherwise = intent.withdraw().await;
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

    /// Commits even if nothing changes. Each of `paths` gets a tombstone, though it is no data file.
    pub(crate) fn commit_with_tombstones(&mut self, paths: impl IntoIterator<Item = String>) {
        let time_ms = self.context().now_ms();
        let tombstone =
            |path| DataFile { path, time_ms, data_change: false, ..DataFile::default() };
        self.tombstones.extend(paths.into_iter().map(tombstone));
        self.may_be_empty = true;
    }

    /// Adds a file of the change data feed.
    pub fn add_change_file(&mut self, file: DataFile) {
        self.change_files.push(file);
    }

    /// Fails if rows may not be deleted or updated.
    pub fn require_removable(&self) -> Result<()> {
        match self.base.as_ref().is_some_and(|base| base.config().is_append_only()) {
            true => Err(Error::invalid("the table is append-only: its rows cannot be changed")
                .with_hint(format!("Set the property {}=false first.", property::APPEND_ONLY))),
            false => Ok(()),
        }
    }

    /// Sets the content of a metadata domain.
    pub fn set_domain(&mut self, domain: DomainMetadata) {
        self.domains.insert(domain.domain.clone(), domain);
    }

    /// What an operation has done so far, as if it had nothing to commit.
    pub(crate) fn unchanged(&self) -> Result<Outcome> {
        Ok(Outcome {
            version: match self.base() {
                Err(_) if self.is_dry_run() => 0,
                base => base?.version(),
            },
            committed: false,
            metrics: self.description.metrics.clone(),
            warnings: self.warnings.clone(),
        })
    }

    /// Deletes the files written for a commit that is certain not to land, and hands `error` back.
    pub(crate) async fn abandon(mut self, error: Error) -> Error {
        self.place = None;
        self.withdraw_intent().await;
        self.new_files.delete(self.storage().concurrency()).await;
        error
    }

    fn file_actions(&self) -> impl Iterator<Item = &DataFile> {
        self.added.iter().chain(&self.amended).chain(&self.removed)
    }

    fn is_empty(&self) -> bool {
        !self.may_be_empty
            && self.new_config.is_none()
            && self.file_actions().next().is_none()
            && self.domains.is_empty()
            && self.transactions.is_empty()
    }

    /// Whether the commit depends on no row of the table.
    fn is_blind_append(&self) -> bool {
        let Reads { rows, everything, .. } = &self.reads;
        rows.is_empty() && !everything && self.removed.is_empty() && self.amended.is_empty()
    }
}
