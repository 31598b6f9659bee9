//! Creating a branch or a tag: take the name, pin the state, and only then call it ready.

use futures::future::BoxFuture;
use prodelta_log::storage::Storage;
use prodelta_log::{Error, ErrorKind, Result};
use prodelta_snapshot::family::{Family, Kind, Place, Record, Status, check_name};
use prodelta_snapshot::{HeldTable, Ref, Snapshot};
use prodelta_write::maintenance::{empty_folder, list_folder};

use super::fork::fork;
use super::{BranchInfo, TagInfo};
use crate::{keep, pin};

/// How a new branch or tag holds on to its files.
#[derive(Debug, Clone, Copy, Default)]
struct Depth {
    deep: bool,
    shallow: bool,
}

/// Creates a branch. Await it to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is created until this is awaited"]
pub struct CreateBranch {
    table: HeldTable,
    name: String,
    from: Ref,
    depth: Depth,
}

impl CreateBranch {
    #[doc(hidden)]
    pub fn new(table: &HeldTable, name: String) -> Self {
        Self { table: table.clone(), name, from: Ref::latest(), depth: Depth::default() }
    }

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
        let family = Family::of(self.table.storage());
        let (state, record) =
            claim(&self.table, self.name, Kind::Branch, &self.from, self.depth).await?;
        let home = family.log(&record.name)?;
        if let Err(error) = require_empty(&home).await {
            return Err(give_up(&family, &record, error).await);
        }
        match start(&state, &home, record.clone()).await {
            Ok(record) => {
                make_ready(&family, &record).await?;
                Ok(BranchInfo::new(&record, Some(state.version())))
            }
            Err(error) => {
                let emptied = async { empty_folder(&home, list_folder(&home).await?).await };
                // The name stays taken while files are left, so that deleting it clears them.
                Err(match emptied.await {
                    Ok(()) => give_up(&family, &record, error).await,
                    Err(_) => error,
                })
            }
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

#[doc(hidden)]
#[tracing::instrument(skip_all, fields(table = %table.storage(), name = name))]
pub async fn create_tag(
    table: &HeldTable,
    name: String,
    state: Ref,
    shallow: bool,
) -> Result<TagInfo> {
    let family = Family::of(table.storage());
    let blame = |error: Error| error.with_table(table.storage());
    let depth = Depth { deep: false, shallow };
    let (state, record) = claim(table, name, Kind::Tag, &state, depth).await.map_err(blame)?;
    if let Err(error) = pin::pin(&state, &record.id, &record.id, record.kept).await {
        return Err(blame(give_up(&family, &record, error).await));
    }
    make_ready(&family, &record).await.map_err(blame)?;
    Ok(TagInfo::new(&record))
}

async fn claim(
    table: &HeldTable,
    name: String,
    kind: Kind,
    state: &Ref,
    Depth { deep, shallow }: Depth,
) -> Result<(Snapshot, Record)> {
    check_name(&name)?;
    if deep && shallow {
        return Err(Error::invalid("a branch cannot be both deep and shallow"));
    }
    let (state, context) = (table.at(state).await?, table.storage().context());
    state.definition().protocol().check_writable()?;
    // A deep branch is there for other engines, whose vacuum of it would take its merge base.
    let kept = deep || (!shallow && keep::is_wanted(&state).await?);
    let (id, created_time) = (context.new_id().to_string(), context.now_ms());
    let from = Place::of(&state);
    let record =
        Record { name, kind, id, status: Status::Creating, from, deep, kept, created_time };
    Family::of(table.storage()).claim(&record).await?;
    Ok((state, record))
}

async fn require_empty(home: &Storage) -> Result<()> {
    let Some(file) = list_folder(home).await?.pop() else { return Ok(()) };
    let message = format!("the folder {home} is in the way: it has the file {file}");
    Err(Error::new(ErrorKind::AlreadyExists, message).with_hint("Move it, or choose another name."))
}

async fn start(state: &Snapshot, home: &Storage, record: Record) -> Result<Record> {
    let id = &record.id;
    let pinned = match record.deep {
        true => state.clone(),
        false => pin::pin(state, id, id, record.kept).await?,
    };
    let record = Record { created_time: fork(&pinned, home, &record).await?, ..record.clone() };
    if record.deep {
        pin::pin_copy(state, &Snapshot::load(home, None).await?, id, id, record.kept).await?;
    }
    Ok(record)
}

/// Nothing is taken back after a failure here: the write may have landed, or may yet.
async fn make_ready(family: &Family, record: &Record) -> Result<()> {
    family.set_status(record, Status::Ready).await.map_err(|error| {
        let error = error.prefixed(format!("{record} may or may not have been created"));
        error.in_doubt().with_hint(format!("Delete the {}, and create it again.", record.kind))
    })
}

/// Takes back what can be, and hands `error` back.
async fn give_up(family: &Family, record: &Record, error: Error) -> Error {
    if family.forget(record).await.is_ok() {
        pin::take_back(family, &record.id, &error).await;
    }
    error
}
