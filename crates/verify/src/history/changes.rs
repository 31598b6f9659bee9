//! Whether a commit changes the rows as it says: not at all in actions with `dataChange: false`,
//! and just as its `cdc` files have it.

use prodelta_core::storage::Storage;
use prodelta_core::{ErrorKind, Result, Version};
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::TableConfiguration;

use super::commit::Commit;
use super::if_readable;
use super::tally::{ChangeTypes, Tallier};
use crate::clause::{Clause, Findings};
use crate::contents::file_name;

const ROW_IDS_PRESERVED: &str = "delta.rowTracking.preserved";

pub(super) struct ChangeCheck {
    tallier: Tallier,
    /// The files that become live.
    added: Vec<DataFile>,
    /// The files that stop being live.
    removed: Vec<DataFile>,
    change_files: Vec<DataFile>,
    /// Whether the removed files can be read in the columns that the commit leaves.
    is_comparable: bool,
    /// Whether the commit says that it keeps the IDs of the rows that it copies.
    preserves_row_ids: bool,
    /// The commit's operation, if that has to write `cdc` files for any change and wrote none.
    lacks_change_files: Option<String>,
    /// The commit's version, if it was made by hand through Spark's API and has nothing but `cdc`
    /// files. It then sets out to publish a feed, and not to describe a change of the rows.
    bare_feed: Option<Version>,
}

impl ChangeCheck {
    /// Gives `None` if the commit makes no claim that its files could disprove.
    pub(super) fn of(storage: &Storage, commit: &Commit<'_>) -> Option<Self> {
        let files = commit.files;
        // An `add` of a live file only amends its statistics or row IDs.
        let added = commit.added.iter().filter(|file| !files.has_live(file));
        let removed = commit.removed.iter().filter(|file| files.has_live(file));
        let is_on = |test: fn(&TableConfiguration) -> bool| {
            commit.before.is_some_and(test) && test(commit.after)
        };
        // Without `cdc` files, the feed would show each row that was copied as deleted and inserted.
        let lacks_change_files = is_on(TableConfiguration::has_change_data_feed)
            && commit.change_files.is_empty()
            && matches!(commit.operation(), "UPDATE" | "DELETE" | "MERGE")
            && removed.clone().any(|file| file.data_change)
            && added.clone().any(|file| file.data_change && commit.wrote(file));
        let rearranges = added.clone().chain(removed.clone()).any(|file| !file.data_change);
        if !rearranges && !lacks_change_files && commit.change_files.is_empty() {
            return None;
        }
        let tag = commit.actions.commit_info.as_ref().and_then(|info| info.tag(ROW_IDS_PRESERVED));
        Some(Self {
            tallier: Tallier { storage: storage.clone(), config: commit.after.clone() },
            added: added.cloned().collect(),
            removed: removed.filter_map(|file| Some(files.live_at(file)?.complete(file))).collect(),
            change_files: commit.change_files.to_vec(),
            is_comparable: commit.before.is_none_or(|old| old.mapping() == commit.after.mapping()),
            preserves_row_ids: tag == Some("true") && is_on(TableConfiguration::tracks_rows),
            lacks_change_files: lacks_change_files.then(|| commit.operation().to_owned()),
            bare_feed: Some(commit.version).filter(|_| {
                commit.operation() == "Manual Update"
                    && commit.added.is_empty()
                    && commit.removed.is_empty()
            }),
        })
    }

    pub(super) async fn run(self) -> Result<Findings> {
        let mut found = Findings::default();
        if_readable(self.check_rearranged(&mut found).await)?;
        if !self.change_files.is_empty() {
            if_readable(self.check_change_files(&mut found).await)?;
        } else if let Some(operation) = &self.lacks_change_files
            && if_readable(self.changes_rows().await)? == Some(true)
        {
            let what =
                format!("the {operation} rewrites files of a table with the change data feed");
            found.add(Clause::ADD_CDC_FILE, format!("{what}, but has no `cdc` file"));
        }
        Ok(found)
    }

    async fn check_rearranged(&self, found: &mut Findings) -> Result<()> {
        let [added, removed] = [&self.added, &self.removed]
            .map(|files| Vec::from_iter(files.iter().filter(|file| !file.data_change).cloned()));
        let mut broken = |what: &str| {
            found.add(Clause::ADD_AND_REMOVE, format!("actions with `dataChange: false` {what}"));
        };
        if added.len() < self.added.len() || removed.len() < self.removed.len() {
            for (part, whole, what) in [
                (&removed, &self.added, "remove rows that the commit does not add"),
                (&added, &self.removed, "add rows that the commit does not remove"),
            ] {
                let is_due = self.is_comparable && !part.is_empty();
                if is_due && !self.tallier.contains(whole, part).await? {
                    broken(what);
                }
            }
            return Ok(());
        }
        // The log's own counts show a loss even after vacuum has deleted the files.
        let count = |files: &[DataFile]| {
            files.iter().try_fold(0_u64, |sum, file| sum.checked_add(file.num_live()?))
        };
        if let Some((old, new)) = count(&removed).zip(count(&added)).filter(|(old, new)| old != new)
        {
            broken(&format!("change the row count: they remove {old} and add {new}"));
            return Ok(());
        }
        if !self.is_comparable {
            return Ok(());
        }
        let old = self.tallier.only_in(&removed, &added, self.preserves_row_ids).await?;
        let new = self.tallier.only_in(&added, &removed, self.preserves_row_ids).await?;
        if old.rows != new.rows {
            broken(&format!("change the row count: they remove {} and add {}", old.rows, new.rows));
        } else if old.values != new.values {
            broken("add other rows than they remove");
        } else if old.with_ids != new.with_ids {
            let what = format!("the commit changes row IDs, though `{ROW_IDS_PRESERVED}` is true");
            found.add(Clause::ROW_TRACKING, what);
        }
        Ok(())
    }

    async fn check_change_files(&self, found: &mut Findings) -> Result<()> {
        let storage = &self.tallier.storage;
        for file in &self.change_files {
            // Vacuum deletes `cdc` files by their age alone.
            let Some(stored) = storage.resolve(&file.path)?.head().await? else { return Ok(()) };
            if stored.size != file.size {
                let what =
                    format!("the file has {} bytes, but the log says {}", stored.size, file.size);
                let problem = Clause::ADD_CDC_FILE.broken(what);
                found.problems.push(problem.with_file(file_name(storage, &file.path)));
                return Ok(());
            }
        }
        let ChangeTypes { inserts, postimages, deletes, preimages, others } =
            match self.tallier.change_types(&self.change_files).await {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    found.problems.push(error);
                    return Ok(());
                }
                other => other?,
            };
        if others.rows > 0 {
            let what = "a row of the commit's `cdc` files has a null or unknown `_change_type`";
            found.add(Clause::CHANGE_DATA_FILES, what);
            return Ok(());
        }
        if preimages.rows != postimages.rows {
            let (old, new) = (preimages.rows, postimages.rows);
            let what = format!("the `cdc` files have unpaired updates: {old} before, {new} after");
            found.add(Clause::CHANGE_DATA_FILES, what);
        }
        if let Some(version) = self.bare_feed {
            let why = "a manual update has `cdc` files, but changes no data file";
            found.unchecked.push(format!("the change data feed of version {version}: {why}"));
        } else if self.is_comparable {
            let old = self.tallier.only_in(&self.removed, &self.added, false).await?;
            let new = self.tallier.only_in(&self.added, &self.removed, false).await?;
            if old + inserts + postimages != new + deletes + preimages {
                let what = "the `cdc` files have other changes than the commit makes to the rows";
                found.add(Clause::ADD_CDC_FILE, what);
            }
        }
        Ok(())
    }

    /// Spark leaves the `cdc` files out of a merge that copies rows and changes none.
    async fn changes_rows(&self) -> Result<bool> {
        let old = self.tallier.only_in(&self.removed, &self.added, false).await?;
        Ok(old != self.tallier.only_in(&self.added, &self.removed, false).await?)
    }
}
