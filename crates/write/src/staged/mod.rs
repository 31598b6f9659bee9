//! Writing files apart from committing them, so that many workers can feed one commit.

mod foreign;

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use prodelta_log::actions::DataFile;
use prodelta_log::checkpoint::Detail;
use prodelta_log::schema::keys;
use prodelta_log::{Error, Result, Version};
use prodelta_snapshot::{HeldTable, Snapshot};
use serde::{Deserialize, Serialize};

use crate::draft::Draft;
use crate::files::Content;
use crate::operation::{Operation, Request};
use crate::rows::{Input, Intake, RowRules};
use crate::write::{add_all, write_all};

const FORMAT_VERSION: u32 = 1;

/// Data files that lie in a table's folder, but are not yet part of the table.
///
/// Send it to the process that commits, with any self-describing `serde` format. Files that are
/// never committed are left to vacuum, so commit within the table's retention.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[must_use = "the rows are not in the table until this is committed"]
pub struct StagedFiles {
    version: u32,
    table_id: String,
    /// The state whose definition the files follow, and in which none of them is live.
    table_version: Version,
    files: Vec<DataFile>,
}

impl StagedFiles {
    /// The rows in the files.
    pub fn num_rows(&self) -> u64 {
        self.files.iter().filter_map(DataFile::num_records).sum()
    }

    #[doc(hidden)]
    #[tracing::instrument(name = "stage", skip_all, fields(table = %table.storage()))]
    pub async fn write(table: &HeldTable, input: Input) -> Result<Self> {
        let draft = Draft::begin(Request::new(table)).await?;
        let base = draft.base().map_err(|error| error.with_table(table.storage()))?.clone();
        let written = async {
            let intake = Intake::new(&input, Arc::new(rules_of(&base)?))?;
            let rows = input.map(draft.context().threads, move |batch| intake.accept(&batch));
            write_all(draft.file_writer(Content::NewRows)?, rows).await
        };
        match written.await {
            Ok(files) => Ok(Self::new(&base, files)),
            Err(error) => Err(base.blame()(draft.abandon(error).await)),
        }
    }

    #[doc(hidden)]
    pub async fn adopt(table: &HeldTable, paths: Vec<String>) -> Result<Self> {
        let base = table.latest().await?;
        Ok(Self::new(&base, foreign::describe(&base, paths).await.map_err(base.blame())?))
    }

    fn new(base: &Snapshot, files: Vec<DataFile>) -> Self {
        let table_id = base.table_id().to_owned();
        Self { version: FORMAT_VERSION, table_id, table_version: base.version(), files }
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
        None => RowRules::new(table.definition(), table.storage().context()),
    }
}

/// A commit of staged files. Await it.
///
/// It is a conflict if, since the first file was staged, the table's schema or properties have
/// changed, a staged file has been committed, or a file to be removed has lost rows.
#[derive(Debug)]
#[must_use = "nothing is committed until this is awaited"]
pub struct Transaction {
    request: Request,
    staged: Vec<StagedFiles>,
    removed: HashSet<String>,
}

impl Transaction {
    #[doc(hidden)]
    pub fn new(table: &HeldTable) -> Self {
        Self { request: Request::new(table), staged: Vec::new(), removed: HashSet::new() }
    }

    /// Adds files to the table.
    pub fn add_files(mut self, files: StagedFiles) -> Self {
        self.staged.push(files);
        self
    }

    /// Removes a live file with all its rows. `path` is spelled as the table's list of files has it.
    pub fn remove_file(mut self, path: impl Into<String>) -> Self {
        self.removed.insert(path.into());
        self
    }

    /// The staged files, and the oldest state that any was staged on.
    fn files(&mut self, table: &Snapshot) -> Result<(Vec<DataFile>, Version)> {
        let (mut files, mut oldest) = (Vec::new(), table.version());
        for staged in self.staged.drain(..) {
            if staged.version != FORMAT_VERSION {
                return Err(Error::unsupported("the files were staged by a newer prodelta"));
            }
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
}

crate::awaitable!(Transaction);

impl Operation for Transaction {
    async fn stage(mut self, draft: &mut Draft) -> Result<()> {
        let (files, staged_at) = self.files(draft.base()?)?;
        draft.name("WRITE");
        draft.parameter("mode", if self.removed.is_empty() { "Append" } else { "Overwrite" });
        add_all(draft, files);
        // The staged rows may be a rewrite of the removed files, as those were at `staged_at`.
        draft.depend_on(self.removed.iter().cloned());
        draft.check_since(staged_at).await?;
        if self.removed.is_empty() {
            return Ok(());
        }
        draft.lose_row_ids();
        let mut live = draft.base()?.data_files(None, Detail::Everything);
        while let Some(file) = live.try_next().await? {
            if self.removed.remove(&file.path) {
                draft.remove(file, true)?;
            }
        }
        match self.removed.iter().min() {
            Some(path) => Err(Error::not_found("the table has no such live file").with_file(path)),
            None => Ok(()),
        }
    }
}
