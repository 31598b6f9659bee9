//! Describing branches and tags.

use chrono::{DateTime, Utc};
use prodelta_log::{Result, Version};
use prodelta_snapshot::family::{Family, Kind, Place, Record, Status};
use prodelta_snapshot::{HeldTable, Ref};

/// A branch.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchInfo {
    /// Its name.
    pub name: String,
    /// Its latest version. `None` while it is being created or deleted, or if its log is gone.
    pub version: Option<Version>,
    /// The state that it started from.
    pub from: Ref,
    /// Whether it has its own copy of that state's files.
    pub deep: bool,
    /// Whether another engine's vacuum of its parent can destroy it.
    pub shallow: bool,
    /// When it was created.
    pub created: DateTime<Utc>,
}

/// A tag.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TagInfo {
    /// Its name.
    pub name: String,
    /// `main`, or the branch of which it names a state.
    pub branch: String,
    /// That state's version.
    pub version: Version,
    /// Whether another engine's vacuum can destroy it.
    pub shallow: bool,
    /// When it was created.
    pub created: DateTime<Utc>,
}

impl BranchInfo {
    pub(super) fn new(record: &Record, version: Option<Version>) -> Self {
        let Place { log, version: fork, .. } = &record.from;
        let (name, from) = (record.name.clone(), Ref::version(*fork).on(log));
        let (deep, shallow) = (record.deep, !record.deep && !record.kept);
        Self { name, version, from, deep, shallow, created: created(record) }
    }
}

impl TagInfo {
    pub(super) fn new(record: &Record) -> Self {
        let Place { log: branch, version, .. } = record.from.clone();
        let (name, shallow) = (record.name.clone(), !record.kept);
        Self { name, branch, version, shallow, created: created(record) }
    }
}

fn created(record: &Record) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(record.created_time).unwrap_or_default()
}

#[doc(hidden)]
pub async fn branches(table: &HeldTable) -> Result<Vec<BranchInfo>> {
    table.latest().await?;
    let census = Family::of(table.storage()).census().await?;
    let branches = census.records.iter().filter(|record| record.kind == Kind::Branch);
    let described = branches.map(|record| {
        let head = census.heads.iter().find(|head| head.name == record.name);
        BranchInfo::new(record, head.map(|head| head.state.version()))
    });
    Ok(described.collect())
}

#[doc(hidden)]
pub async fn tags(table: &HeldTable) -> Result<Vec<TagInfo>> {
    table.latest().await?;
    let records = Family::of(table.storage()).records().await?;
    let tags = records.iter().filter(|r| (r.kind, r.status) == (Kind::Tag, Status::Ready));
    Ok(tags.map(TagInfo::new).collect())
}
