//! Writing files separately from committing them, so that many workers can feed one commit.

mod foreign;

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use prodelta_core::schema::keys;
use prodelta_core::versioned::Format;
use prodelta_core::{Error, Result, Version};
use prodelta_log::actions::DataFile;
use prodelta_log::checkpoint::Detail;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use crate::files::Content;
use crate::rows::{Decoder, Input, InputMapping, NewFields, RowRules};
use crate::transaction::{Request, TransactionState};
use crate::write::{add_all, write_all};

const FORMAT: Format =
    Format { name: "the list of staged files", field: "version", versions: 1..=1 };

/// Data files that lie in a table's folder, but are not yet part of the table.
///
/// Send it to the process that commits, with any self-describing `serde` format. Files that are
/// never committed are left to vacuum, so commit within the table's retention.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[must_use = "the rows are not in the table until this is committed"]
pub struct StagedFiles {
    version: u32,
    table_id: String,
    /// The version that the files were staged on. They follow its configuration, and none is live
    /// in it.
    table_version: Version,
    files: Vec<DataFile>,
}

/// The work of `Table::stage`.
#[tracing::instrument(name = "stage", skip_all, fields(table = %table.storage()))]
pub async fn stage(table: &TableHandle, mut input: Input) -> Result<StagedFiles> {
    let transaction = TransactionState::begin(Request::new(table)).await?;
    let base = transaction.base().map_err(|error| error.with_table(table.storage()))?.clone();
    let written = async {
        let context = transaction.context();
        let decoder =
            Decoder::new(&mut input, base.schema(), NewFields::None, context.now_ms()).await?;
        let mapping = InputMapping::new(&decoder.schema, Arc::new(rules_of(&base)?))?;
        let rows = input.map(&context.runtime, move |rows| mapping.accept(&decoder.decode(&rows)?));
        write_all(transaction.file_writer(Content::NewRows)?, rows).await
    };
    match written.await {
        Ok(files) => Ok(StagedFiles::new(&base, files)),
        Err(error) => Err(base.with_context()(transaction.abandon(error).await)),
    }
}

/// The work of `Table::stage_parquet`.
pub async fn stage_parquet(table: &TableHandle, paths: Vec<String>) -> Result<StagedFiles> {
    let base = table.latest().await?;
    Ok(StagedFiles::new(&base, foreign::describe(&base, paths).await.map_err(base.with_context())?))
}

impl StagedFiles {
    /// The number of rows in the files.
    pub fn num_rows(&self) -> u64 {
        self.files.iter().filter_map(DataFile::num_records).sum()
    }

    fn new(base: &Snapshot, files: Vec<DataFile>) -> Self {
        let table_id = base.table_id().to_owned();
        Self { version: *FORMAT.versions.end(), table_id, table_version: base.version(), files }
    }
}

fn rules_of(table: &Snapshot) -> Result<RowRules> {
    let mut columns = table.schema().fields.iter();
    match columns.find(|field| field.metadata.contains_key(keys::IDENTITY_START)) {
        Some(field) => Err(Error::unsupported(format!(
            "files cannot be staged for a table with the identity column `{}`",
            field.name
        ))
        .with_hint("Workers would give out the same values. Append the rows instead.")),
        None => RowRules::new(table.config(), table.storage().context()),
    }
}

/// Staged files to add, and whole files to remove.
#[derive(Debug, Default)]
pub(crate) struct FileEdit {
    pub(crate) staged: Vec<StagedFiles>,
    pub(crate) removed: HashSet<String>,
}

impl FileEdit {
    pub(crate) fn is_empty(&self) -> bool {
        self.staged.is_empty() && self.removed.is_empty()
    }

    /// Takes the staged files, with the oldest version that any of them was staged on.
    fn files(&mut self, table: &Snapshot) -> Result<(Vec<DataFile>, Version)> {
        let (mut files, mut oldest) = (Vec::new(), table.version());
        for staged in self.staged.drain(..) {
            FORMAT.check(staged.version)?;
            if staged.table_id != table.table_id() {
                return Err(Error::invalid("the files were staged for another table"));
            }
            oldest = oldest.min(staged.table_version);
            files.extend(staged.files);
        }
        let mut paths = HashSet::new();
        match files.iter().find(|file| !paths.insert(&file.path)) {
            Some(file) => Err(Error::invalid("a file is added twice").with_file(&file.path)),
            None => Ok((files, oldest)),
        }
    }

    pub(crate) async fn stage(mut self, transaction: &mut TransactionState) -> Result<()> {
        let (files, staged_at) = self.files(transaction.base()?)?;
        transaction.name("WRITE");
        transaction.parameter("mode", if self.removed.is_empty() { "Append" } else { "Overwrite" });
        add_all(transaction, files);
        // The staged rows may be a rewrite of the removed files as of `staged_at`, so a later
        // change to one of those files must be a conflict.
        transaction.depend_on(self.removed.iter().cloned());
        transaction.check_since(staged_at).await?;
        if self.removed.is_empty() {
            return Ok(());
        }
        transaction.lose_row_ids();
        let mut live = transaction.base()?.data_files(None, Detail::Everything);
        while let Some(file) = live.try_next().await? {
            if self.removed.remove(&file.path) {
                transaction.remove(file, true)?;
            }
        }
        match self.removed.iter().min() {
            Some(path) => Err(Error::not_found("the table has no such live file").with_file(path)),
            None => Ok(()),
        }
    }
}
