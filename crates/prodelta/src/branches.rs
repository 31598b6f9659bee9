//! The branches and tags of a [`Table`], and merging them.

pub use prodelta_branch::{
    BranchInfo, Conflict, CreateBranch, DeleteBranch, MergeBranch, MergeReport, Resolution,
    SchemaConflict, Strategy, TagInfo,
};

use crate::{Ref, Result, Table};

impl Table {
    /// A branch, or `main`, as a table on which every read and write works.
    ///
    /// Storage is not contacted. An operation on it fails if there is no such branch.
    pub fn branch(&self, name: impl AsRef<str>) -> Result<Self> {
        Ok(Self { handle: self.handle.on(name.as_ref())? })
    }

    /// Creates a branch, which shares the data files of the state that it starts from.
    ///
    /// Its files are kept from other engines' vacuums as a [tag's](Self::create_tag) are.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # use doc::orders;
    /// # doc::run(async |table, _| {
    /// table.create_branch("cleanup").await?;
    /// table.branch("cleanup")?.delete("status = 'void'").await?;
    /// table.append(orders(&[(4, "open", 42)])).await?;
    ///
    /// let report = table.merge_branch(prodelta::Ref::named("cleanup")).key(["id"]).await?;
    /// assert_eq!(report.counts.map(|rows| rows.deleted), Some(1));
    /// table.delete_branch("cleanup").await?;
    /// # Ok(()) });
    /// ```
    pub fn create_branch(&self, name: impl Into<String>) -> CreateBranch {
        prodelta_branch::create_branch(&self.handle, name.into())
    }

    /// The branches other than `main`, by name.
    pub async fn branches(&self) -> Result<Vec<BranchInfo>> {
        prodelta_branch::branches(&self.handle).await
    }

    /// Deletes a branch with its files. The next vacuum frees those that only it kept.
    pub fn delete_branch(&self, name: impl Into<String>) -> DeleteBranch {
        prodelta_branch::delete_branch(&self.handle, name.into())
    }

    /// Gives `state` a name, and keeps it from vacuum and log clean-up.
    ///
    /// Against other engines' vacuums, its files get hard links on a file system. On an object store
    /// they are copied, if the log shows that another engine writes the table.
    pub async fn create_tag(
        &self,
        name: impl Into<String>,
        state: impl Into<Ref>,
    ) -> Result<TagInfo> {
        prodelta_branch::create_tag(&self.handle, name.into(), state.into(), false).await
    }

    /// Like [`Self::create_tag`], but links and copies no file. Another engine's vacuum can destroy
    /// such a tag.
    pub async fn create_shallow_tag(
        &self,
        name: impl Into<String>,
        state: impl Into<Ref>,
    ) -> Result<TagInfo> {
        prodelta_branch::create_tag(&self.handle, name.into(), state.into(), true).await
    }

    /// The tags, by name.
    pub async fn tags(&self) -> Result<Vec<TagInfo>> {
        prodelta_branch::tags(&self.handle).await
    }

    /// Deletes a tag. The next vacuum frees the files that only it kept.
    pub async fn delete_tag(&self, name: impl AsRef<str>) -> Result<()> {
        prodelta_branch::delete_tag(&self.handle, name.as_ref()).await
    }

    /// Merges `source`, a state of another branch, into this table or branch as one commit.
    pub fn merge_branch(&self, source: impl Into<Ref>) -> MergeBranch {
        prodelta_branch::merge_branch(&self.handle, source.into())
    }

    /// Undoes the commit that made the state `commit`, and keeps the later ones.
    ///
    /// It is a merge whose base is that state, and whose source is the one before.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # use doc::orders;
    /// # doc::run(async |table, _| {
    /// let mistake = table.delete("id = 2").await?.version;
    /// table.append(orders(&[(4, "open", 42)])).await?;
    ///
    /// let report = table.revert(mistake).key(["id"]).await?;
    /// assert_eq!(report.counts.map(|rows| rows.added), Some(1));
    /// # Ok(()) });
    /// ```
    pub fn revert(&self, commit: impl Into<Ref>) -> MergeBranch {
        prodelta_branch::revert(&self.handle, commit.into())
    }

    /// Applies the commit that made the state `commit`, usually of another branch, and no other.
    ///
    /// It is a merge whose source is that state, and whose base is the one before.
    pub fn cherry_pick(&self, commit: impl Into<Ref>) -> MergeBranch {
        prodelta_branch::cherry_pick(&self.handle, commit.into())
    }
}
