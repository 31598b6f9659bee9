//! Deleting a branch or a tag.

use futures::future::BoxFuture;
use futures::{TryStreamExt, future};
use prodelta_core::storage::{Spellings, Storage};
use prodelta_core::{Error, Result};
use prodelta_refs::lake::LakeStore;
use prodelta_refs::{
    FileIntent, MAIN, RefEntry, RefKind, RefStatus, RefStore, TableHandle, locations,
};
use prodelta_snapshot::Snapshot;
use prodelta_write::maintenance::free_kept_files;
use prodelta_write::{empty_folder, list_folder};

/// Deletes a branch with its files. Await it to run it.
///
/// It is refused while it has commits that are not merged, or another branch, a tag or a merge base
/// needs one of its files.
#[derive(Debug, Clone)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct DeleteBranch {
    refs: RefStore,
    name: String,
    force: bool,
}

/// Implements `Table::delete_branch`.
pub fn delete_branch(table: &TableHandle, name: String) -> DeleteBranch {
    DeleteBranch { refs: RefStore::of(table.log()), name, force: false }
}

impl DeleteBranch {
    /// Gives up the commits that are not merged, and the merge bases that lie in the branch. A later
    /// merge between two others that have both merged it then needs to be told its base. No other
    /// branch or tag ever loses rows.
    pub fn force(mut self) -> Self {
        self.force = true;
        self
    }

    #[tracing::instrument(
        name = "delete_branch",
        skip_all,
        fields(table = %self.refs.main(), name = self.name)
    )]
    async fn run(&self) -> Result<()> {
        let entry = existing(&self.refs, &self.name, RefKind::Branch).await?;
        self.check(&entry).await?;
        self.delete(&entry).await
    }

    /// Fails if the branch of `entry` may not be deleted.
    pub(super) async fn check(&self, entry: &RefEntry) -> Result<()> {
        self.check_unneeded(self.refs.log(&self.name)?.storage()).await?;
        self.check_merged(entry).await
    }

    pub(super) async fn delete(&self, entry: &RefEntry) -> Result<()> {
        let refs = &self.refs;
        let home = refs.log(&self.name)?.storage().clone();
        refs.set_status(entry, RefStatus::Deleting).await?;
        let paths = list_folder(&home).await?;
        let intent = FileIntent::post(&refs.log(&self.name)?, paths.clone()).await?;
        let deleted = async {
            // Check again: a state may have been pinned between the first check and the posting of
            // the intent. A later pin sees the intent, and fails.
            let lost_bases = match self.check_unneeded(&home).await {
                Ok(lost_bases) => lost_bases,
                Err(error) => {
                    return refs.set_status(entry, entry.status).await.and(Err(error));
                }
            };
            for id in lost_bases {
                refs.release(&id).await?;
            }
            empty_folder(&home, paths).await?;
            refs.forget(entry).await
        };
        deleted.await.and(intent.withdraw().await)?;
        tidy(refs).await
    }

    async fn check_merged(&self, entry: &RefEntry) -> Result<()> {
        let commits = match self.force {
            true => 0,
            false => self.refs.roots().await?.unmerged_commits(entry),
        };
        let what = match commits {
            0 => return Ok(()),
            1 => "1 commit that is".to_owned(),
            _ => format!("{commits} commits that are"),
        };
        Err(Error::invalid(format!("branch `{}` has {what} not merged", self.name))
            .with_hint("Merge it first, or give its changes up with `force`.")
            .with_option("force"))
    }

    /// Fails if anything else needs the branch's files. Returns the IDs of the merge bases that
    /// `force` gives up.
    async fn check_unneeded(&self, home: &Storage) -> Result<Vec<String>> {
        let (refs, name) = (&self.refs, &self.name);
        let roots = refs.roots().await?.without(name);
        let refusal = |what: String| Error::invalid(format!("{what} needs branch `{name}`"));
        for head in &roots.heads {
            if refs.unless_deleted(&head.name, has_files_in(&head.state, home).await).await? {
                return Err(refusal(format!("branch `{}`", head.name))
                    .with_hint("It shares files with it. Delete that branch first."));
            }
        }
        let mut lost = Vec::new();
        for pin in roots.needed() {
            let Some(state) = refs.still_pinned(pin).await? else { continue };
            let owner = roots.owner(pin);
            let is_its_tag = owner.is_some() && pin.home == *name;
            if !is_its_tag && !has_files_in(&state, home).await? {
                continue;
            }
            match owner {
                Some(owner) => {
                    let hint = format!("Delete that {} first.", owner.kind);
                    return Err(refusal(owner.to_string()).with_hint(hint));
                }
                None if self.force => lost.push(pin.id.clone()),
                None if roots.is_being_merged(pin) => {
                    return Err(refusal(format!("an unfinished merge of {}", pin.state)).with_hint(
                        "If that merge was interrupted, run it again, or give it up with `force`.",
                    ).with_option("force"));
                }
                None => {
                    return Err(refusal(format!("the merge base {}", pin.state)).with_hint(
                        "Two other branches both contain that state. Merge one of them into the \
                         other first, or give the base up with `force`.",
                    ).with_option("force"));
                }
            }
        }
        Ok(lost)
    }
}

impl IntoFuture for DeleteBranch {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.run().await.map_err(|e| e.with_table(self.refs.main())) })
    }
}

/// Implements `Table::delete_tag`.
pub async fn delete_tag(table: &TableHandle, name: &str) -> Result<()> {
    let refs = RefStore::of(table.log());
    let deleted = async {
        refs.forget(&existing(&refs, name, RefKind::Tag).await?).await?;
        tidy(&refs).await
    };
    deleted.await.map_err(|error| error.with_table(refs.main()))
}

/// Releases the pins, and frees the kept files, that only a deleted branch or tag needed.
pub(super) async fn tidy(refs: &RefStore) -> Result<()> {
    refs.tidy().await?;
    let _or_left_to_vacuum = free_kept_files(refs).await;
    Ok(())
}

/// The entry `name`, whatever its status, so that an interrupted creation or deletion can be
/// cleared away.
async fn existing(refs: &RefStore, name: &str, kind: RefKind) -> Result<RefEntry> {
    if name == MAIN {
        return Err(Error::invalid("`main` is the table itself, and cannot be deleted"));
    }
    match refs.entry(name).await? {
        Some(entry) if entry.kind == kind && is_in_lake(refs, &entry).await? => {
            Err(Error::invalid(format!("{entry} is a part of the lake's {kind} of that name"))
                .with_hint(format!("Delete the lake's {kind}, or drop the table on it.")))
        }
        Some(entry) if entry.kind == kind => Ok(entry),
        Some(other) => Err(Error::invalid(format!("`{name}` is a {}, not a {kind}", other.kind))),
        None => Err(refs.unknown(name).await),
    }
}

/// Whether `entry` is a part of a branch or tag that the lake around the table still has.
async fn is_in_lake(refs: &RefStore, entry: &RefEntry) -> Result<bool> {
    let (Some(id), Some((lake, _))) = (&entry.lake, LakeStore::around(refs.main())) else {
        return Ok(false);
    };
    Ok(lake.lake_ref(&entry.name).await?.is_some_and(|found| found.id == *id))
}

async fn has_files_in(state: &Snapshot, folder: &Storage) -> Result<bool> {
    let folder = Spellings::within(folder)?;
    locations(state).try_any(|file| future::ready(!folder.paths_of(&file).is_empty())).await
}
