//! How far a consumer has got (spec/cursor.md).

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use prodelta_core::versioned::Format;
use prodelta_core::{Error, Result, Version};
use prodelta_log::checksum::Digest;
use prodelta_log::commits::{commit_digest, was_replaced};
use prodelta_snapshot::Snapshot;
use serde::Deserialize;

const FORMAT: Format = Format { name: "the cursor", field: "version", versions: 1..=1 };

/// The state of one table that a consumer has reached.
///
/// It prints as one line of text, and parses from that. A consumer that stores the text in the same
/// transaction as the rows gets each change exactly once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cursor(Stored);

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    table_id: String,
    table_version: Version,
    /// A digest of the commit at `table_version`, to detect that it was replaced. `None` if
    /// unknown.
    commit: Option<Digest>,
}

impl Cursor {
    pub(crate) fn new(table_id: &str, table_version: Version, commit: Option<Digest>) -> Self {
        Self(Stored { table_id: table_id.to_owned(), table_version, commit })
    }

    /// The cursor of a consumer that has all of `state`.
    pub async fn of(state: &Snapshot) -> Result<Self> {
        Self::at(state, state.version()).await
    }

    /// The cursor at `version` of the log that leads to `latest`.
    pub(crate) async fn at(latest: &Snapshot, version: Version) -> Result<Self> {
        let commit = commit_digest(latest.log(), version).await.map_err(latest.with_context())?;
        Ok(Self::new(latest.table_id(), version, commit))
    }

    /// The version of the last commit that was consumed.
    pub fn version(&self) -> Version {
        self.0.table_version
    }

    /// The ID of its table.
    pub fn table_id(&self) -> &str {
        &self.0.table_id
    }

    /// Fails unless the cursor points into the history of `latest`.
    pub async fn check(&self, latest: &Snapshot) -> Result<()> {
        let (ours, theirs) = (&self.0.table_id, latest.table_id());
        let message = if ours != theirs {
            format!("the cursor belongs to the table with ID {ours}, and this one has {theirs}")
        } else if self.0.table_version > latest.version() {
            let (ours, theirs) = (self.0.table_version, latest.version());
            format!("the cursor is at version {ours}, and the table only at {theirs}")
        } else if was_replaced(latest.log(), self.version(), self.0.commit).await? {
            format!("commit {} is not the one that the cursor has passed", self.version())
        } else {
            return Ok(());
        };
        Err(Error::invalid(message).with_table(latest.storage()).with_hint(
            "If the table was made anew or came back from a backup, discard the cursor and what \
             it delivered, and start again.",
        ))
    }

    /// The cursor in the file at `path`, if there is that file. Blocks.
    pub(crate) fn load(path: &Path) -> Result<Option<Self>> {
        let loaded = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => Err(Error::from(error).prefixed("cannot read the cursor")),
            Ok(bytes) => FORMAT.from_json(&bytes).map(Self),
        };
        loaded.map(Some).map_err(|error| error.with_file(path.display()))
    }

    /// Replaces the file at `path` atomically and durably. Blocks.
    pub(crate) fn store(&self, path: &Path) -> Result<()> {
        let stored = temp_file_beside(path).and_then(|(mut temp_file, folder)| {
            writeln!(temp_file, "{self}")?;
            temp_file.as_file().sync_all()?;
            temp_file.persist(path)?;
            // Syncing the folder makes the rename durable. Only Unix can open a folder.
            if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
        });
        stored.map_err(|error| cannot_store(path, error))
    }

    /// Fails if no cursor could be stored at `path`. Called before any row is delivered.
    pub(crate) fn check_storable(path: &Path) -> Result<()> {
        temp_file_beside(path).map(drop).map_err(|error| cannot_store(path, error))
    }
}

fn temp_file_beside(path: &Path) -> io::Result<(tempfile::NamedTempFile, &Path)> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    Ok((tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?, folder))
}

fn cannot_store(path: &Path, error: io::Error) -> Error {
    Error::from(error).prefixed("cannot store the cursor").with_file(path.display())
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stored { table_id, table_version, commit } = &self.0;
        let mut json = serde_json::json!({
            FORMAT.field: FORMAT.versions.end(),
            "tableId": table_id,
            "tableVersion": table_version,
        });
        if let Some(commit) = commit {
            json["commit"] = serde_json::json!(commit);
        }
        json.fmt(f)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        FORMAT.from_json(text.as_bytes()).map(Self)
    }
}
