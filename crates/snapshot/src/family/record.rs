//! The files that give branches and tags their names.

use std::fmt;

use prodelta_log::storage::Location;
use prodelta_log::{Error, ErrorKind, Result, Version};
use serde::{Deserialize, Serialize};

use super::{Family, check_name, read, to_bytes};
use crate::Snapshot;

const RECORD_FOLDER: &str = "_refs";

/// A branch or a tag. They share one namespace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub name: String,
    pub kind: Kind,
    /// Of the pin made with it, and of a branch's table.
    pub id: String,
    pub status: Status,
    /// The state that a tag names, or that a branch started from.
    pub from: Place,
    pub deep: bool,
    /// Whether its pin is [kept](super::Pin::kept). The merge bases of a branch then are too.
    #[serde(default)]
    pub kept: bool,
    pub created_time: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Branch,
    Tag,
}

/// Only what is ready can be used. The others hold the name meanwhile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    Creating,
    Ready,
    Deleting,
}

/// One version of one log. It prints as a reference.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    /// `main`, or a branch's name.
    pub log: String,
    /// A name can be used again, and an ID cannot.
    pub table_id: String,
    pub version: Version,
}

impl Place {
    pub fn of(state: &Snapshot) -> Self {
        let (log, table_id) = (Family::name_of(state.storage()), state.table_id().to_owned());
        Self { log, table_id, version: state.version() }
    }
}

impl Family {
    /// Every branch and tag, whatever its status, by name.
    pub async fn records(&self) -> Result<Vec<Record>> {
        let read = self.read_all(RECORD_FOLDER).await?;
        let mut records: Vec<Record> = read.into_iter().map(|(.., record)| record).collect();
        records.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(records)
    }

    pub async fn record(&self, name: &str) -> Result<Option<Record>> {
        // Some file systems ignore case.
        Ok(read(&self.record_file(name)?).await?.filter(|record: &Record| record.name == name))
    }

    /// The branch or tag called `name`, which must be ready.
    pub async fn ready_record(&self, name: &str) -> Result<Record> {
        let Some(record) = self.record(name).await? else { return Err(self.unknown(name).await) };
        let doing = match record.status {
            Status::Ready => return Ok(record),
            Status::Creating => "created",
            Status::Deleting => "deleted",
        };
        Err(Error::not_found(format!("{record} is being {doing}"))
            .with_table(&self.main)
            .with_hint(format!("If that was interrupted, delete the {}.", record.kind)))
    }

    /// The error for a name that nothing has.
    pub async fn unknown(&self, name: &str) -> Error {
        const MOST_LISTED: usize = 20;
        let known = self.records().await.unwrap_or_default();
        let mut names: Vec<_> = known.iter().take(MOST_LISTED).map(Record::to_string).collect();
        names.extend((known.len() > MOST_LISTED).then(|| "and more".to_owned()));
        let hint = match names.is_empty() {
            true => "The table has none.".to_owned(),
            false => format!("The table has {}.", names.join(", ")),
        };
        let error = Error::not_found(format!("there is no branch or tag `{name}`"));
        error.with_table(&self.main).with_hint(hint)
    }

    /// Takes the name for `record`. Of several who try at once, one wins.
    pub async fn claim(&self, record: &Record) -> Result<()> {
        let file = self.record_file(&record.name)?;
        self.refuse_other_case(&record.name).await?;
        let Err(error) = file.create(to_bytes(record)?).await else { return Ok(()) };
        // The request may have landed and lost its reply.
        match read::<Record>(&file).await {
            Ok(Some(found)) if found.id == record.id => Ok(()),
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
        let listed = self.main.list_folder(RECORD_FOLDER, "").await?;
        let mut names = listed.iter().filter_map(|(file, _)| file.strip_suffix(".json"));
        let Some(taken) = names.find(|taken| *taken != name && taken.eq_ignore_ascii_case(name))
        else {
            return Ok(());
        };
        let message =
            format!("`{taken}` already exists, and `{name}` differs from it only in case");
        Err(Error::new(ErrorKind::AlreadyExists, message).with_hint("Choose another name."))
    }

    pub async fn set_status(&self, record: &Record, status: Status) -> Result<()> {
        let bytes = to_bytes(&Record { status, ..record.clone() })?;
        self.record_file(&record.name)?.write(bytes).await
    }

    /// Frees the name, unless it has passed to another meanwhile.
    pub async fn forget(&self, record: &Record) -> Result<()> {
        match self.record(&record.name).await? {
            Some(found) if found.id == record.id => self.record_file(&record.name)?.delete().await,
            _ => Ok(()),
        }
    }

    fn record_file(&self, name: &str) -> Result<Location> {
        check_name(name)?;
        self.main.file(&format!("{RECORD_FOLDER}/{name}.json"))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Branch { "branch" } else { "tag" })
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.kind, self.name)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.log, self.version)
    }
}
