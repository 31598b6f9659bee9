//! A state's files, as a new branch's log names them.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage, encode_path};
use prodelta_log::actions::{FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::deletion_vector::DeletionVector;
use prodelta_refs::{BRANCH_FOLDER, MAIN, RefStore, original_of};
use prodelta_snapshot::Snapshot;
use uuid::Uuid;

use crate::pin::{Files, files_of};

const TO_MAIN: &str = "../..";

/// The files of `state`, with paths that lead from a branch's folder to where they are.
pub(super) fn shared(state: &Snapshot) -> Files {
    let parent = RefStore::name_of(state.storage());
    state.replay(FileKind::Add, Detail::Everything, move |list, rows| {
        let paths = rows.set_indices().map(|row| {
            let vector = list.deletion_vector(row);
            let vector = vector.map(|vector| vector.with_folder(|at| from_branch(at, &parent)));
            (from_branch(list.path(row), &parent), vector)
        });
        Ok((list.relocated(&rows, paths.collect()), rows.clone()))
    })
}

/// How any branch spells what the log of `parent` calls `path`.
fn from_branch(path: &str, parent: &str) -> String {
    let has_scheme = path.split('/').next().is_some_and(|first| first.ends_with(':'));
    let leaves_branch = parent != MAIN && path.split('/').take(2).eq(["..", ".."]);
    match parent {
        _ if has_scheme || path.starts_with('/') || leaves_branch => path.to_owned(),
        MAIN => format!("{TO_MAIN}/{path}"),
        _ => format!("{TO_MAIN}/{BRANCH_FOLDER}/{parent}/{path}"),
    }
}

/// Copies of the files in the folder of `home`. They are made as the lists are polled.
pub(super) fn copied(state: &Snapshot, home: &Storage) -> Files {
    let copier = Copier {
        parent: state.storage().clone(),
        home: home.clone(),
        vector_files: HashMap::new(),
        pending: Vec::new(),
    };
    let lists = stream::try_unfold((files_of(state), copier), |(mut lists, mut copier)| async {
        let Some((list, rows)) = lists.try_next().await? else { return Ok(None) };
        let paths = rows.set_indices().map(|row| copier.plan_copy(&list, row));
        let list = list.relocated(&rows, paths.collect::<Result<_>>()?);
        copier.copy_pending().await?;
        Ok(Some(((list, rows), (lists, copier))))
    });
    lists.boxed()
}

struct Copier {
    parent: Storage,
    home: Storage,
    /// The ID of each deletion vector file's copy. Many vectors share a file, which is copied once.
    vector_files: HashMap<Location, Uuid>,
    /// The copies still to make, as (original, copy).
    pending: Vec<(Location, Location)>,
}

impl Copier {
    fn plan_copy(
        &mut self,
        list: &FileList,
        row: usize,
    ) -> Result<(String, Option<DeletionVector>)> {
        let original = self.parent.resolve(list.path(row))?;
        // A file outside the parent's folder gets a fresh name, as its own could collide.
        let fresh = || format!("part-{}.parquet", self.home.context().new_id());
        let named_as = original_of(&self.home, original.clone());
        let path = self.parent.relative(&named_as).map_or_else(fresh, str::to_owned);
        self.pending.push((original, self.home.file(&path)?));
        let vector = list.deletion_vector(row).map(|vector| self.plan_vector_copy(vector));
        Ok((encode_path(&path), vector.transpose()?))
    }

    fn plan_vector_copy(&mut self, vector: DeletionVector) -> Result<DeletionVector> {
        let Some(original) = vector.location(&self.parent)? else { return Ok(vector) };
        if let Some(&id) = self.vector_files.get(&original) {
            return Ok(vector.in_file(id));
        }
        let id = self.home.context().new_id();
        let vector = vector.in_file(id);
        self.pending.extend(vector.location(&self.home)?.map(|copy| (original.clone(), copy)));
        self.vector_files.insert(original, id);
        Ok(vector)
    }

    async fn copy_pending(&mut self) -> Result<()> {
        let pending = stream::iter(std::mem::take(&mut self.pending));
        let copies = pending.map(|(original, copy)| async move { original.copy_to(&copy).await });
        // Every copy must have ended before a failure clears the folder.
        let ended: Vec<_> = copies.buffered(self.home.concurrency()).boxed().collect().await;
        ended.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_relative_to_the_parent_are_spelled_anew() {
        assert_eq!(from_branch("p=a%3Ab/f", MAIN), "../../p=a%3Ab/f");
        assert_eq!(from_branch("../../f", MAIN), "../../../../f");
        assert_eq!(from_branch("f", "dev"), "../../_branches/dev/f");
        for kept in ["../../f", "../..", "s3://lake/t/f", "file:/t/f", "/t/f"] {
            assert_eq!(from_branch(kept, "dev"), kept);
        }
    }
}
