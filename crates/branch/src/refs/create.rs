//! Creating a branch or a tag: claim the name, pin the state, and only then mark it ready.

use futures::future::BoxFuture;
use prodelta_core::storage::Storage;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::{DeltaLog, Maintenance};
use prodelta_refs::lake::LakeStore;
use prodelta_refs::{
    CommitId, Ref, RefEntry, RefKind, RefStatus, RefStore, TableHandle, check_name,
};
use prodelta_snapshot::Snapshot;
use prodelta_write::{empty_folder, list_folder};

use super::fork::fork;
use super::{BranchInfo, TagInfo};
use crate::{keep, pin};

/// Whether a new branch or tag copies its files (`deep`), or does not even keep them (`shallow`).
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Depth {
    pub(super) deep: bool,
    pub(super) shallow: bool,
}

/// Creates a branch. Await it to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is created until this is awaited"]
pub struct CreateBranch {
    table: TableHandle,
    name: String,
    from: Ref,
    depth: Depth,
}

/// Implements `Table::create_branch`.
pub fn create_branch(table: &TableHandle, name: String) -> CreateBranch {
    CreateBranch { table: table.clone(), name, from: Ref::latest(), depth: Depth::default() }
}

impl CreateBranch {
    /// The state to start from, which may be of another branch. The default is the latest.
    pub fn from(mut self, state: impl Into<Ref>) -> Self {
        self.from = state.into();
        self
    }

    /// Copies the data files. Another engine may then write the branch.
    pub fn deep(mut self) -> Self {
        self.depth.deep = true;
        self
    }

    /// Links and copies no file. Another engine's vacuum of the parent can then destroy the branch.
    pub fn shallow(mut self) -> Self {
        self.depth.shallow = true;
        self
    }

    #[tracing::instrument(
        name = "create_branch",
        skip_all,
        fields(table = %self.table.storage(), name = self.name)
    )]
    async fn run(self) -> Result<BranchInfo> {
        let state = state_to_name(&self.table, &self.name, &self.from).await?;
        let entry = claim(&state, self.name, RefKind::Branch, self.depth, None).await?;
        Ok(BranchInfo::new(&make_branch(&state, entry).await?, Some(state.version())))
    }
}

/// Makes the branch that `entry` has claimed, or gives the name up again.
pub(super) async fn make_branch(state: &Snapshot, entry: RefEntry) -> Result<RefEntry> {
    let refs = RefStore::of(state.log());
    let log = refs.log(&entry.name)?;
    let home = log.storage();
    if let Err(error) = require_empty(home).await {
        return Err(give_up(&refs, &entry, error).await);
    }
    match start(state, &log, entry.clone()).await {
        Ok(entry) => make_ready(&refs, &entry).await.map(|()| entry),
        Err(error) => {
            let emptied = async { empty_folder(home, list_folder(home).await?).await };
            // If files are left, the name stays claimed, so that deleting the branch clears them.
            Err(match emptied.await {
                Ok(()) => give_up(&refs, &entry, error).await,
                Err(_) => error,
            })
        }
    }
}

impl IntoFuture for CreateBranch {
    type Output = Result<BranchInfo>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let table = self.table.storage().clone();
        Box::pin(async move { self.run().await.map_err(|error| error.with_table(table)) })
    }
}

/// Implements `Table::create_tag`. A `shallow` tag gets no kept files.
#[tracing::instrument(skip_all, fields(table = %table.storage(), name = name))]
pub async fn create_tag(
    table: &TableHandle,
    name: String,
    state: Ref,
    shallow: bool,
) -> Result<TagInfo> {
    let created = async {
        let state = state_to_name(table, &name, &state).await?;
        let entry = claim(&state, name, RefKind::Tag, Depth { deep: false, shallow }, None).await?;
        make_tag(&state, &entry).await.map(|()| TagInfo::new(&entry))
    };
    created.await.map_err(|error| error.with_table(table.storage()))
}

/// Makes the tag that `entry` has claimed, or gives the name up again.
pub(super) async fn make_tag(state: &Snapshot, entry: &RefEntry) -> Result<()> {
    let refs = RefStore::of(state.log());
    if let Err(error) = pin::pin(state, &entry.id, &entry.id, entry.kept).await {
        return Err(give_up(&refs, entry, error).await);
    }
    make_ready(&refs, entry).await
}

async fn state_to_name(table: &TableHandle, name: &str, state: &Ref) -> Result<Snapshot> {
    check_name(name)?;
    table.log().located().await?;
    table.log().require(Maintenance::Refs)?;
    // The lake would take it for a part of its own, and miss its changes in a merge.
    if let Some((lake, _)) = LakeStore::around(table.storage())
        && lake.ready_branch(name).await?.is_some()
    {
        let message = format!("the table's lake has a branch `{name}`");
        return Err(Error::new(ErrorKind::AlreadyExists, message).with_hint("Choose another name."));
    }
    table.at(state).await
}

/// Claims `name` with an entry whose status is `Creating`. `lake` is the ID of the lake's branch or
/// tag that it is a part of.
pub(super) async fn claim(
    state: &Snapshot,
    name: String,
    kind: RefKind,
    Depth { deep, shallow }: Depth,
    lake: Option<String>,
) -> Result<RefEntry> {
    if deep && shallow {
        return Err(Error::invalid("a branch cannot be both deep and shallow"));
    }
    state.config().protocol().check_writable()?;
    // A deep branch is meant for other engines. Their vacuum of it would delete its merge base,
    // unless that is kept.
    let kept = deep || (!shallow && keep::is_wanted(state).await?);
    let context = state.storage().context();
    let (id, created_time) = (context.new_id().to_string(), context.now_ms());
    let (from, status) = (Some(CommitId::of(state)), RefStatus::Creating);
    let entry = RefEntry { name, kind, id, status, from, deep, kept, created_time, lake };
    RefStore::of(state.log()).claim(&entry).await.map(|()| entry)
}

async fn require_empty(home: &Storage) -> Result<()> {
    let Some(file) = list_folder(home).await?.pop() else { return Ok(()) };
    let message = format!("the folder {home} is in the way: it has the file {file}");
    Err(Error::new(ErrorKind::AlreadyExists, message).with_hint("Move it, or choose another name."))
}

/// Pins the state and writes the branch's log. A deep branch pins its own copies, so it forks
/// first.
async fn start(state: &Snapshot, home: &DeltaLog, entry: RefEntry) -> Result<RefEntry> {
    let id = &entry.id;
    let pinned = match entry.deep {
        true => state.clone(),
        false => pin::pin(state, id, id, entry.kept).await?,
    };
    let entry = RefEntry { created_time: fork(&pinned, home, &entry).await?, ..entry.clone() };
    if entry.deep {
        pin::pin_copy(state, &Snapshot::load(home, None).await?, id, id, entry.kept).await?;
    }
    Ok(entry)
}

/// Marks `entry` ready. A failure here is not rolled back: the write may have landed, or may yet.
async fn make_ready(refs: &RefStore, entry: &RefEntry) -> Result<()> {
    refs.set_status(entry, RefStatus::Ready).await.map_err(|error| {
        let error = error.prefixed(format!("{entry} may or may not have been created"));
        error.in_doubt().with_hint(format!("Delete the {}, and create it again.", entry.kind))
    })
}

/// Rolls back as much of the creation as it can, and returns `error`.
async fn give_up(refs: &RefStore, entry: &RefEntry, error: Error) -> Error {
    if refs.forget(entry).await.is_ok() {
        pin::roll_back(refs, &entry.id, &error).await;
    }
    error
}
