//! One table's part in a branch or tag of its lake.

use prodelta_core::Result;
use prodelta_log::Maintenance;
use prodelta_refs::lake::LakeRef;
use prodelta_refs::{RefEntry, RefKind, RefStore, TableHandle};
use prodelta_snapshot::Snapshot;

use super::create::{Depth, claim, make_branch, make_tag};
use super::delete::{delete_branch, tidy};

/// The branch or tag of one table that belongs to a [`LakeRef`].
#[derive(Debug)]
pub struct LakePart {
    table: TableHandle,
    entry: RefEntry,
}

impl LakePart {
    /// Gives the table of `state` its part of `whole`.
    pub async fn create(whole: &LakeRef, state: &Snapshot, shallow: bool) -> Result<()> {
        let created = async {
            state.log().require(Maintenance::Refs)?;
            let (depth, id) = (Depth { deep: false, shallow }, Some(whole.id.clone()));
            let entry = claim(state, whole.name.clone(), whole.kind, depth, id).await?;
            match whole.kind {
                RefKind::Branch => make_branch(state, entry).await.map(drop),
                RefKind::Tag => make_tag(state, &entry).await,
            }
        };
        created.await.map_err(|error| error.with_table(state.storage()))
    }

    /// The part of `whole` that `table` has, if any.
    pub async fn find(whole: &LakeRef, table: &TableHandle) -> Result<Option<Self>> {
        let entry = RefStore::of(table.log()).entry(&whole.name).await?;
        let entry = entry.filter(|entry| entry.lake.as_ref() == Some(&whole.id));
        Ok(entry.map(|entry| Self { table: table.clone(), entry }))
    }

    /// Fails where the deletion of a single table's branch would.
    pub async fn check_deletable(&self, force: bool) -> Result<()> {
        if self.entry.kind == RefKind::Tag {
            return Ok(());
        }
        let delete = delete_branch(&self.table, self.entry.name.clone());
        let checked = if force { delete.force() } else { delete }.check(&self.entry).await;
        checked.map_err(|error| error.with_table(self.table.storage()))
    }

    /// Deletes it with its files, merged or not.
    pub async fn delete(&self) -> Result<()> {
        let (refs, entry) = (RefStore::of(self.table.log()), &self.entry);
        let deleted = match entry.kind {
            RefKind::Branch => {
                delete_branch(&self.table, entry.name.clone()).force().delete(entry).await
            }
            RefKind::Tag => {
                async {
                    refs.forget(entry).await?;
                    tidy(&refs).await
                }
                .await
            }
        };
        deleted.map_err(|error| error.with_table(refs.main()))
    }
}
