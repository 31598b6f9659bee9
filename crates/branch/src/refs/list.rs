//! Describing branches and tags.

use chrono::{DateTime, Utc};
use prodelta_core::{Result, Version};
use prodelta_refs::{Ref, RefEntry, RefKind, RefStatus, RefStore, TableHandle};

/// A branch.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchInfo {
    /// Its name.
    pub name: String,
    /// Its latest version. `None` while it is being created or deleted, or if its log is gone.
    pub version: Option<Version>,
    /// The state that it started from, which is empty for a table created on a lake's branch.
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
    pub(super) fn new(entry: &RefEntry, version: Option<Version>) -> Self {
        let from = entry.from.as_ref().map(|fork| Ref::version(fork.version).on(&fork.log));
        let (deep, shallow) = (entry.deep, from.is_some() && !entry.deep && !entry.kept);
        let (name, from) = (entry.name.clone(), from.unwrap_or(Ref::empty()));
        Self { name, version, from, deep, shallow, created: created(entry) }
    }
}

impl TagInfo {
    pub(super) fn new(entry: &RefEntry) -> Self {
        let (branch, version) =
            entry.from.clone().map(|it| (it.log, it.version)).unwrap_or_default();
        let (name, shallow) = (entry.name.clone(), !entry.kept);
        Self { name, branch, version, shallow, created: created(entry) }
    }
}

fn created(entry: &RefEntry) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(entry.created_time).unwrap_or_default()
}

/// Implements `Table::branches`.
pub async fn branches(table: &TableHandle) -> Result<Vec<BranchInfo>> {
    table.latest().await?;
    let roots = RefStore::of(table.log()).roots().await?;
    let branches = roots.entries.iter().filter(|entry| entry.kind == RefKind::Branch);
    let described = branches.map(|entry| {
        let head = roots.heads.iter().find(|head| head.name == entry.name);
        BranchInfo::new(entry, head.map(|head| head.state.version()))
    });
    Ok(described.collect())
}

/// Implements `Table::tags`.
pub async fn tags(table: &TableHandle) -> Result<Vec<TagInfo>> {
    table.latest().await?;
    let entries = RefStore::of(table.log()).entries().await?;
    let tags = entries.iter().filter(|r| (r.kind, r.status) == (RefKind::Tag, RefStatus::Ready));
    Ok(tags.map(TagInfo::new).collect())
}
