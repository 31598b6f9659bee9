//! Deleting a branch or a tag.

use futures::future::BoxFuture;
use futures::{TryStreamExt, future};
use prodelta_log::storage::{Spellings, Storage};
use prodelta_log::{Error, Result};
use prodelta_snapshot::family::{Family, Kind, MAIN, Notice, Record, Status, locations};
use prodelta_snapshot::{HeldTable, Snapshot};
use prodelta_write::maintenance::{empty_folder, free_kept_files, list_folder};

/// Deletes a branch with its files, whether or not it has been merged. Await it to run it.
///
/// It is refused while another branch, a tag or a merge base needs one of those files.
#[derive(Debug, Clone)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct DeleteBranch {
    family: Family,
    name: String,
    force: bool,
}

impl DeleteBranch {
    #[doc(hidden)]
    pub fn new(table: &HeldTable, name: String) -> Self {
        Self { family: Family::of(table.storage()), name, force: false }
    }

    /// Gives up the merge bases that lie in the branch. A later merge between two others that have
    /// both merged it then needs to be told its base. No branch or tag ever loses rows.
    pub fn force(mut self) -> Self {
        self.force = true;
        self
    }

    #[tracing::instrument(
        name = "delete_branch",
        skip_all,
        fields(table = %self.family.main(), name = self.name)
    )]
    async fn run(&self) -> Result<()> {
        let family = &self.family;
        let record = existing(family, &self.name, Kind::Branch).await?;
        let home = family.log(&self.name)?;
        self.check_unneeded(&home).await?;
        family.set_status(&record, Status::Deleting).await?;
        let paths = list_folder(&home).await?;
        let notice = Notice::post(&home, paths.clone()).await?;
        let deleted = async {
            // Something may have been pinned before the notice stood.
            let lost_bases = match self.check_unneeded(&home).await {
                Ok(lost_bases) => lost_bases,
                Err(error) => {
                    return family.set_status(&record, record.status).await.and(Err(error));
                }
            };
            for id in lost_bases {
                family.release(&id).await?;
            }
            empty_folder(&home, paths).await?;
            family.forget(&record).await
        };
        deleted.await.and(notice.withdraw().await)?;
        tidy(family).await
    }

    /// Gives the pins that cannot outlast the branch, if they may go.
    async fn check_unneeded(&self, home: &Storage) -> Result<Vec<String>> {
        let (family, name) = (&self.family, &self.name);
        let census = family.census().await?.without(name);
        let refusal = |what: String| Error::invalid(format!("{what} needs branch `{name}`"));
        for head in &census.heads {
            if family.unless_deleted(&head.name, has_files_in(&head.state, home).await).await? {
                return Err(refusal(format!("branch `{}`", head.name))
                    .with_hint("It shares files with it. Delete that branch first."));
            }
        }
        let mut lost = Vec::new();
        for pin in census.needed() {
            let Some(state) = family.still_pinned(pin).await? else { continue };
            let owner = census.owner(pin);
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
                None if census.is_being_merged(pin) => {
                    return Err(refusal(format!("an unfinished merge of {}", pin.state)).with_hint(
                        "If that merge was interrupted, run it again, or give it up with --force.",
                    ));
                }
                None => {
                    return Err(refusal(format!("the merge base {}", pin.state)).with_hint(
                        "Two other branches both contain that state. Merge one of them into the \
                         other first, or give the base up with --force.",
                    ));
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
        Box::pin(async move { self.run().await.map_err(|e| e.with_table(self.family.main())) })
    }
}

#[doc(hidden)]
pub async fn delete_tag(table: &HeldTable, name: &str) -> Result<()> {
    let family = Family::of(table.storage());
    let deleted = async {
        family.forget(&existing(&family, name, Kind::Tag).await?).await?;
        tidy(&family).await
    };
    deleted.await.map_err(|error| error.with_table(family.main()))
}

/// Releases the pins, and frees the kept files, that only a deleted branch or tag needed.
async fn tidy(family: &Family) -> Result<()> {
    family.tidy().await?;
    let _or_left_to_vacuum = free_kept_files(family).await;
    Ok(())
}

/// Whatever its status, so that an interrupted creation or deletion can be cleared away.
async fn existing(family: &Family, name: &str, kind: Kind) -> Result<Record> {
    if name == MAIN {
        return Err(Error::invalid("`main` is the table itself, and cannot be deleted"));
    }
    match family.record(name).await? {
        Some(record) if record.kind == kind => Ok(record),
        Some(other) => Err(Error::invalid(format!("`{name}` is a {}, not a {kind}", other.kind))),
        None => Err(family.unknown(name).await),
    }
}

async fn has_files_in(state: &Snapshot, folder: &Storage) -> Result<bool> {
    let folder = Spellings::within(folder)?;
    locations(state).try_any(|file| future::ready(!folder.paths_of(&file).is_empty())).await
}
