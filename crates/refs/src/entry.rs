//! The files that give branches and tags their names.

use std::fmt;

use prodelta_core::storage::Location;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use crate::store::{read, to_bytes};
use crate::{RefStore, check_name};

const ENTRY_FOLDER: &str = "_refs";

/// A branch or a tag. They share one namespace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RefEntry {
    pub name: String,
    pub kind: RefKind,
    /// Of the pin made with it, and of a branch's table.
    pub id: String,
    pub status: RefStatus,
    /// The state that a tag names, or that a branch started from.
    pub from: CommitId,
    pub deep: bool,
    /// Whether its pin is [kept](crate::Pin::kept). The merge bases of a branch then are too.
    #[serde(default)]
    pub kept: bool,
    pub created_time: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RefKind {
    Branch,
    Tag,
}

/// Only what is ready can be used. The others hold the name meanwhile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RefStatus {
    Creating,
    Ready,
    Deleting,
}

/// One version of one log. It prints as a reference.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitId {
    /// `main`, or a branch's name.
    pub log: String,
    /// A name can be used again, and an ID cannot.
    pub table_id: String,
    pub version: Version,
}

impl CommitId {
    pub fn of(state: &Snapshot) -> Self {
        let (log, table_id) = (RefStore::name_of(state.storage()), state.table_id().to_owned());
        Self { log, table_id, version: state.version() }
    }
}

impl RefStore {
    /// Every branch and tag, whatever its status, by name.
    pub async fn entries(&self) -> Result<Vec<RefEntry>> {
        let read = self.read_all(ENTRY_FOLDER).await?;
        let mut entries: Vec<RefEntry> = read.into_iter().map(|(.., entry)| entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    pub async fn entry(&self, name: &str) -> Result<Option<RefEntry>> {
        // Some file systems ignore case.
        Ok(read(&self.entry_file(name)?).await?.filter(|entry: &RefEntry| entry.name == name))
    }

    /// The branch or tag called `name`, which must be ready.
    pub async fn ready_entry(&self, name: &str) -> Result<RefEntry> {
        let Some(entry) = self.entry(name).await? else { return Err(self.unknown(name).await) };
        let doing = match entry.status {
            RefStatus::Ready => return Ok(entry),
            RefStatus::Creating => "created",
            RefStatus::Deleting => "deleted",
        };
        Err(Error::not_found(format!("{entry} is being {doing}"))
            .with_table(self.main())
            .with_hint(format!("If that was interrupted, delete the {}.", entry.kind)))
    }

    /// The error for a name that nothing has.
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

    /// Takes the name for `entry`. Of several who try at once, one wins.
    pub async fn claim(&self, entry: &RefEntry) -> Result<()> {
        let file = self.entry_file(&entry.name)?;
        self.refuse_other_case(&entry.name).await?;
        let Err(error) = file.create(to_bytes(entry)?).await else { return Ok(()) };
        // The request may have landed and lost its reply.
        match read::<RefEntry>(&file).await {
            Ok(Some(found)) if found.id == entry.id => Ok(()),
            Ok(Some(found)) => {
                Err(Error::new(ErrorKind::AlreadyExists, format!("{found} already exists"))
                    .with_hint(format!("Choose another name, or delete the {}.", found.kind)))
            }
            // What is in the way may be our own record, so the name is not known to be taken.
            Err(unread) if error.kind() == ErrorKind::AlreadyExists => Err(unread),
            _ => Err(error),
        }
    }

    /// Two such names would be one file if the folder came to a file system that ignores case.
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

    pub async fn set_status(&self, entry: &RefEntry, status: RefStatus) -> Result<()> {
        let bytes = to_bytes(&RefEntry { status, ..entry.clone() })?;
        self.entry_file(&entry.name)?.write(bytes).await
    }

    /// Frees the name, unless it has passed to another meanwhile.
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
