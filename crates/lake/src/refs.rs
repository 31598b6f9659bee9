//! Creating, listing and deleting the branches and tags of a lake.

use chrono::{DateTime, Utc};
use prodelta_branch::LakePart;
use prodelta_core::{Error, Result};
use prodelta_refs::lake::LakeRef;
use prodelta_refs::{MAIN, Ref, RefKind, RefStatus, check_name};

use crate::{LakeHandle, LakeSnapshot, read};

/// A branch or a tag of a lake.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LakeRefInfo {
    /// Its name.
    pub name: String,
    /// The state that it was made from, as its creator named it.
    pub from: String,
    /// The lake's newest commit in that state.
    pub commit: u64,
    /// False while it is being created or deleted, or if that was interrupted.
    pub ready: bool,
    /// When it was created.
    pub created: DateTime<Utc>,
}

impl LakeRefInfo {
    fn of(LakeRef { name, from, commit, status, created_time, .. }: LakeRef) -> Self {
        let created = DateTime::from_timestamp_millis(created_time).unwrap_or_default();
        Self { name, from, commit, ready: status == RefStatus::Ready, created }
    }
}

/// The work of `Lake::branches` and `Lake::tags`.
pub async fn list_refs(lake: &LakeHandle, kind: RefKind) -> Result<Vec<LakeRefInfo>> {
    let (_, all) = futures::try_join!(lake.last_record(), lake.store.lake_refs())?;
    Ok(all.into_iter().filter(|it| it.kind == kind).map(LakeRefInfo::of).collect())
}

/// Creates a branch or a tag in every table of a lake, from one state. Await it to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is created until this is awaited"]
pub struct CreateLakeRef {
    lake: LakeHandle,
    kind: RefKind,
    name: String,
    from: Ref,
    shallow: bool,
}

/// The work of `Lake::create_branch` and `Lake::create_tag`.
pub fn create_ref(lake: &LakeHandle, kind: RefKind, name: String) -> CreateLakeRef {
    CreateLakeRef { lake: lake.clone(), kind, name, from: Ref::named(&lake.branch), shallow: false }
}

impl CreateLakeRef {
    /// The state to start from or to name. The default is the latest.
    pub fn from(self, state: impl Into<Ref>) -> Self {
        let state = state.into();
        if state == Ref::latest() { self } else { Self { from: state, ..self } }
    }

    /// Links and copies no file. Another engine's vacuum of a table can then destroy its part.
    pub fn shallow(self) -> Self {
        Self { shallow: true, ..self }
    }

    #[tracing::instrument(name = "create_lake_ref", skip_all, fields(lake = %self.lake.root(), name = self.name))]
    async fn run(self) -> Result<LakeRefInfo> {
        check_name(&self.name)?;
        let (lake, reading) = (&self.lake, read(&self.lake, self.from.clone()));
        let state = reading.as_of(reading.origin().await?, &lake.settle().await?).await?;
        let context = lake.root().storage().context();
        let new = LakeRef {
            name: self.name.clone(),
            kind: self.kind,
            id: context.new_id().to_string(),
            status: RefStatus::Creating,
            from: self.from.to_string(),
            commit: state.commit,
            created_time: context.now_ms(),
            tables: state.logs.keys().cloned().collect(),
        };
        lake.store.claim(&new).await?;
        if let Err(error) = self.fill(&new, &state).await {
            // If this fails too, the name stays taken, and deleting it clears what is left.
            let _or_left =
                async { delete_parts(lake, &new, parts_of(lake, &new).await?).await }.await;
            return Err(error);
        }
        lake.store.set_status(&new, RefStatus::Ready).await.map_err(|error| {
            let error = error.prefixed(format!(
                "the {} `{}` may or may not have been created",
                new.kind, new.name
            ));
            error.in_doubt().with_hint(format!("Delete the {}, and create it again.", new.kind))
        })?;
        Ok(LakeRefInfo::of(LakeRef { status: RefStatus::Ready, ..new }))
    }

    async fn fill(&self, new: &LakeRef, state: &LakeSnapshot) -> Result<()> {
        let lake = &self.lake;
        let parts = state.logs.values().map(|table| LakePart::create(new, table, self.shallow));
        lake.each(parts).await.into_iter().collect::<Result<()>>()?;
        // What its origin has beyond `main`, it has too.
        let Some(origin) = &state.origin else { return Ok(()) };
        let changed = lake.store.changed_tables(origin).await?;
        lake.each(changed.iter().map(|name| lake.store.mark_changed(new, name)))
            .await
            .into_iter()
            .collect()
    }
}

prodelta_write::runnable!(CreateLakeRef => LakeRefInfo);

/// Deletes a branch or a tag in every table of a lake. Await it to run it.
///
/// Nothing is deleted if any table would refuse: while the branch has commits that are not merged,
/// or another branch or a tag needs its files.
#[derive(Debug, Clone)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct DeleteLakeRef {
    lake: LakeHandle,
    kind: RefKind,
    name: String,
    force: bool,
}

/// The work of `Lake::delete_branch` and `Lake::delete_tag`.
pub fn delete_ref(lake: &LakeHandle, kind: RefKind, name: String) -> DeleteLakeRef {
    DeleteLakeRef { lake: lake.clone(), kind, name, force: false }
}

impl DeleteLakeRef {
    /// Gives up a branch's commits that are not merged, and the merge bases that lie in it.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    #[tracing::instrument(name = "delete_lake_ref", skip_all, fields(lake = %self.lake.root(), name = self.name))]
    async fn run(self) -> Result<()> {
        let Self { lake, kind, name, force } = &self;
        if name == MAIN {
            return Err(Error::invalid("`main` is the lake itself, and cannot be deleted"));
        }
        // An unfinished merge may need the branch, as its source or its target.
        lake.settle().await?;
        let old = lake.any_ref(name).await?;
        if old.kind != *kind {
            return Err(Error::invalid(format!("`{name}` is a {}, not a {kind}", old.kind)));
        }
        let (parts, force) =
            (parts_of(lake, &old).await?, *force || old.status != RefStatus::Ready);
        lake.each(parts.iter().map(|part| part.check_deletable(force)))
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        lake.store.set_status(&old, RefStatus::Deleting).await?;
        delete_parts(lake, &old, parts).await
    }
}

prodelta_write::runnable!(DeleteLakeRef => ());

async fn parts_of(lake: &LakeHandle, whole: &LakeRef) -> Result<Vec<LakePart>> {
    let (main, names) = (lake.on(MAIN)?, lake.folders().await?);
    let parts = names.iter().map(|name| async { LakePart::find(whole, &main.table(name)?).await });
    lake.each(parts).await.into_iter().filter_map(Result::transpose).collect()
}

async fn delete_parts(lake: &LakeHandle, whole: &LakeRef, parts: Vec<LakePart>) -> Result<()> {
    lake.each(parts.iter().map(LakePart::delete)).await.into_iter().collect::<Result<()>>()?;
    lake.store.forget(whole).await
}
