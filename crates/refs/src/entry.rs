//! The files that give branches and tags their names.

use std::fmt;

use prodelta_core::storage::Location;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use crate::store::{read, to_bytes};
use crate::{RefStore, check_name};

const ENTRY_FOLDER: &str = "_refs";

/// The stored description of a branch or a tag. Branches and tags share one namespace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RefEntry {
    /// The name of the branch or tag.
    pub name: String,
    /// Whether it is a branch or a tag.
    pub kind: RefKind,
    /// The ID of the pin that was made with this entry. For a branch, it is also the table ID.
    pub id: String,
    /// Whether it is ready for use.
    pub status: RefStatus,
    /// The state that a tag names, or that a branch started from. `None` for a table that was
    /// created on a lake's branch.
    pub from: Option<CommitId>,
    /// Whether the branch has its own copies of the data files.
    pub deep: bool,
    /// Whether the entry's pin is [kept](crate::Pin::kept). If a branch's is, so are its merge
    /// bases.
    #[serde(default)]
    pub kept: bool,
    /// In milliseconds since the Unix epoch. For a ready branch, the time of its first commit.
    pub created_time: i64,
    /// The ID of the lake's branch or tag that this is a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lake: Option<String>,
}

/// What a [`RefEntry`] names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RefKind {
    /// A Delta table under `_branches/`, which takes commits of its own.
    Branch,
    /// A name for one state, which never changes.
    Tag,
}

/// How far a branch or tag is in its life. Its name is taken in every status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RefStatus {
    /// Its creation is under way, or was interrupted.
    Creating,
    /// It can be used.
    Ready,
    /// Its deletion is under way, or was interrupted.
    Deleting,
}

/// One version of the main table or of a branch. It prints as a [`Ref`](crate::Ref), such as
/// `main@7`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitId {
    /// `main`, or a branch's name.
    pub log: String,
    /// The ID of that log's table, which tells a deleted branch from a new one of the same name.
    pub table_id: String,
    /// The version in that log.
    pub version: Version,
}

impl CommitId {
    /// The commit that `state` is the snapshot of.
    pub fn of(state: &Snapshot) -> Self {
        let (log, table_id) = (RefStore::name_of(state.storage()), state.table_id().to_owned());
        Self { log, table_id, version: state.version() }
    }
}

impl RefStore {
    /// Every branch and tag, whatever its status, sorted by name.
    pub async fn entries(&self) -> Result<Vec<RefEntry>> {
        let read = self.read_all(ENTRY_FOLDER).await?;
        let mut entries: Vec<RefEntry> = read.into_iter().map(|(.., entry)| entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// The branch or tag called `name`, whatever its status.
    pub async fn entry(&self, name: &str) -> Result<Option<RefEntry>> {
        self.located().await?;
        // Compare the stored name, as a file system that ignores case may return another entry's
        // file.
        Ok(read(&self.entry_file(name)?).await?.filter(|entry: &RefEntry| entry.name == name))
    }

    /// The branch or tag called `name`, which must be ready.
    pub async fn ready_entry(&self, name: &str) -> Result<RefEntry> {
        self.require_ready(name, self.entry(name).await?).await
    }

    /// `entry`, which was read for `name`, if it is there and ready.
    pub(crate) async fn require_ready(
        &self,
        name: &str,
        entry: Option<RefEntry>,
    ) -> Result<RefEntry> {
        let Some(entry) = entry else { return Err(self.unknown(name).await) };
        let doing = match entry.status {
            RefStatus::Ready => return Ok(entry),
            RefStatus::Creating => "created",
            RefStatus::Deleting => "deleted",
        };
        Err(Error::not_found(format!("{entry} is being {doing}"))
            .with_table(self.main())
            .with_hint(format!("If that was interrupted, delete the {}.", entry.kind)))
    }

    /// The error for a name that no branch or tag has. Its hint lists those that exist.
    pub async fn unknown(&self, name: &str) -> Error {
        const MAX_LISTED: usize = 20;
        let known = self.entries().await.unwrap_or_default();
        let mut names: Vec<_> = known.iter().take(MAX_LISTED).map(RefEntry::to_string).collect();
        names.extend((known.len() > MAX_LISTED).then(|| "and more".to_owned()));
        let hint = match names.is_empty() {
            true => "The table has none.".to_owned(),
            false => format!("The table has {}.", names.join(", ")),
        };
        let error = Error::not_found(format!("there is no branch or tag `{name}`"));
        error.with_table(self.main()).with_hint(hint)
    }

    /// Writes `entry` with put-if-absent, so that only one of several racing creations gets the
    /// name.
    pub async fn claim(&self, entry: &RefEntry) -> Result<()> {
        let file = self.entry_file(&entry.name)?;
        self.refuse_other_case(&entry.name).await?;
        let Err(error) = file.create(to_bytes(entry)?).await else { return Ok(()) };
        // Our own write may have landed although its reply was lost, so see whose entry is there.
        match read::<RefEntry>(&file).await {
            Ok(Some(found)) if found.id == entry.id => Ok(()),
            Ok(Some(found)) => {
                Err(Error::new(ErrorKind::AlreadyExists, format!("{found} already exists"))
                    .with_hint(format!("Choose another name, or delete the {}.", found.kind)))
            }
            // The existing file may be our own entry, so report the failed read and not
            // `AlreadyExists`.
            Err(unread) if error.kind() == ErrorKind::AlreadyExists => Err(unread),
            _ => Err(error),
        }
    }

    /// Refuses a name that differs from an existing one only in case. The two entries would collide
    /// if the table were copied to a file system that ignores case.
    async fn refuse_other_case(&self, name: &str) -> Result<()> {
        let listed = self.main().list_folder(ENTRY_FOLDER, "").await?;
        let mut names = listed.iter().filter_map(|(file, _)| file.strip_suffix(".json"));
        let Some(taken) = names.find(|taken| *taken != name && taken.eq_ignore_ascii_case(name))
        else {
            return Ok(());
        };
        let message =
            format!("`{taken}` already exists, and `{name}` differs from it only in case");
        Err(Error::new(ErrorKind::AlreadyExists, message).with_hint("Choose another name."))
    }

    /// Overwrites the stored `entry` with one that has `status`.
    pub async fn set_status(&self, entry: &RefEntry, status: RefStatus) -> Result<()> {
        let bytes = to_bytes(&RefEntry { status, ..entry.clone() })?;
        self.entry_file(&entry.name)?.write(bytes).await
    }

    /// Deletes `entry`, unless another branch or tag has taken its name meanwhile.
    pub async fn forget(&self, entry: &RefEntry) -> Result<()> {
        match self.entry(&entry.name).await? {
            Some(found) if found.id == entry.id => self.entry_file(&entry.name)?.delete().await,
            _ => Ok(()),
        }
    }

    fn entry_file(&self, name: &str) -> Result<Location> {
        check_name(name)?;
        self.main().file(&format!("{ENTRY_FOLDER}/{name}.json"))
    }
}

impl fmt::Display for RefKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Branch { "branch" } else { "tag" })
    }
}

impl fmt::Display for RefEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.kind, self.name)
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.log, self.version)
    }
}
