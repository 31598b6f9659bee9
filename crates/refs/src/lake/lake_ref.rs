//! The files that give a lake's branches and tags their names, and say which tables they changed.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use prodelta_core::storage::Location;
use prodelta_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{LakeStore, check_table_name};
use crate::{RefKind, RefStatus, check_name};

/// A branch or tag of a lake. Each of its tables has an entry of the same name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LakeRef {
    /// Its name.
    pub name: String,
    /// Whether it is a branch or a tag.
    pub kind: RefKind,
    /// A UUID, which the tables' entries have as their [`lake`](crate::RefEntry::lake).
    pub id: String,
    /// Whether it is ready for use.
    pub status: RefStatus,
    /// The state that it was made from, as its creator named it.
    pub from: String,
    /// The newest finished lake commit when it was made.
    pub commit: u64,
    /// In milliseconds since the Unix epoch.
    pub created_time: i64,
    /// The tables that it was made with.
    pub tables: BTreeSet<String>,
}

fn path(name: &str) -> Result<String> {
    check_name(name).map(|()| format!("refs/{name}.json"))
}

impl LakeStore {
    /// The branch or tag called `name`, whatever its status.
    pub async fn lake_ref(&self, name: &str) -> Result<Option<LakeRef>> {
        // A file system that ignores case may return the file of another name.
        let found = self.read::<LakeRef>(&path(name)?).await?.filter(|found| found.name == name);
        let mut tables = found.iter().flat_map(|found| &found.tables);
        tables.try_for_each(|name| check_table_name(name)).map_err(Error::into_corrupt)?;
        Ok(found)
    }

    /// The branch called `name`, if it is ready. `None` too if the folder may not be read.
    pub async fn ready_branch(&self, name: &str) -> Result<Option<LakeRef>> {
        match self.lake_ref(name).await {
            Err(error) if error.kind() == ErrorKind::Refused => Ok(None),
            found => {
                Ok(found?.filter(|it| (it.kind, it.status) == (RefKind::Branch, RefStatus::Ready)))
            }
        }
    }

    /// Every branch and tag, whatever its status, sorted by name.
    pub async fn lake_refs(&self) -> Result<Vec<LakeRef>> {
        let names = self.ref_names().await?;
        let found =
            try_join_all(Vec::from_iter(names.iter().map(|name| self.lake_ref(name)))).await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn ref_names(&self) -> Result<BTreeSet<String>> {
        let files = self.names_in("refs").await?;
        let names = files.iter().filter_map(|file| file.strip_suffix(".json"));
        Ok(names.filter(|name| check_name(name).is_ok()).map(str::to_owned).collect())
    }

    /// Takes the name of `new` with put-if-absent, so that only one of several creations gets it.
    pub async fn claim(&self, new: &LakeRef) -> Result<()> {
        let names = self.ref_names().await?;
        let taken = match names.into_iter().find(|taken| taken.eq_ignore_ascii_case(&new.name)) {
            Some(taken) => taken,
            None if self.create(&path(&new.name)?, new.clone()).await?.id == new.id => {
                return Ok(());
            }
            None => new.name.clone(),
        };
        let message = format!("the lake has a branch or tag `{taken}` already");
        Err(Error::new(ErrorKind::AlreadyExists, message)
            .with_hint("Choose another name, or delete it."))
    }

    /// Overwrites the stored `lake_ref` with one that has `status`.
    pub async fn set_status(&self, lake_ref: &LakeRef, status: RefStatus) -> Result<()> {
        self.write(&path(&lake_ref.name)?, &LakeRef { status, ..lake_ref.clone() }).await
    }

    /// Deletes `lake_ref` with its list of changed tables, unless another has taken its name.
    pub async fn forget(&self, lake_ref: &LakeRef) -> Result<()> {
        let changed = self.changed_tables(lake_ref).await?;
        let deletions =
            changed.iter().map(async |name| self.change_mark(lake_ref, name)?.delete().await);
        try_join_all(Vec::from_iter(deletions)).await?;
        if let Some(folder) = self.file(&changed_folder(lake_ref)?)?.local_path() {
            let _stays_unless_empty = std::fs::remove_dir(folder);
        }
        match self.lake_ref(&lake_ref.name).await? {
            Some(found) if found.id == lake_ref.id => {
                self.file(&path(&found.name)?)?.delete().await
            }
            _ => Ok(()),
        }
    }

    /// The tables in which `lake_ref` may have commits that `main` lacks. A merge reads no other.
    pub async fn changed_tables(&self, lake_ref: &LakeRef) -> Result<BTreeSet<String>> {
        let files = self.names_in(&changed_folder(lake_ref)?).await?;
        Ok(files
            .iter()
            .filter_map(|file| file.strip_suffix(".changed"))
            .map(str::to_owned)
            .collect())
    }

    /// Adds the table `name` to the [changed](Self::changed_tables) ones, before it gets a commit.
    pub async fn mark_changed(&self, lake_ref: &LakeRef, name: &str) -> Result<()> {
        self.change_mark(lake_ref, name)?.write(bytes::Bytes::new()).await
    }

    fn change_mark(&self, lake_ref: &LakeRef, name: &str) -> Result<Location> {
        check_table_name(name)?;
        self.file(&format!("{}/{name}.changed", changed_folder(lake_ref)?))
    }
}

/// The ID was read from storage, so it is checked not to lead out of the folder.
fn changed_folder(LakeRef { id, .. }: &LakeRef) -> Result<String> {
    Uuid::try_parse(id)
        .map_err(|_| Error::corrupt(format!("`{id}` is no ID of a branch or tag")))?;
    Ok(format!("changed/{id}"))
}
