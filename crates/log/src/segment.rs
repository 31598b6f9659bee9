//! Log segments, and the names of the files in `_delta_log`.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use prodelta_core::storage::{FileInfo, Location, Storage};
use prodelta_core::{ErrorKind, Result, Version};
use serde_json::Value;

/// Within the table's folder, as are all paths here.
pub const LOG_FOLDER: &str = "_delta_log";
/// Holds the file actions of V2 checkpoints.
pub const SIDECAR_FOLDER: &str = "_delta_log/_sidecars";
/// A hint at the newest checkpoint, which spares readers a listing of the whole log.
pub const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

pub(crate) fn commit_path(version: Version) -> String {
    format!("{LOG_FOLDER}/{version:020}.json")
}

/// What errors call commit `version`. It is the file's path only if the commit is published.
pub fn commit_name(version: Version) -> String {
    commit_path(version)
}

/// Of a classic checkpoint.
pub fn checkpoint_path(version: Version) -> String {
    format!("{LOG_FOLDER}/{version:020}.checkpoint.parquet")
}

/// Of a `.crc` file.
pub fn checksum_path(version: Version) -> String {
    format!("{LOG_FOLDER}/{version:020}.crc")
}

/// Of the log compaction file for these commits.
pub fn compaction_path(first: Version, last: Version) -> String {
    format!("{LOG_FOLDER}/{first:020}.{last:020}.compacted.json")
}

/// The version that `_last_checkpoint` names, unless that file is missing or malformed.
pub(crate) async fn hinted_version(table: &Storage) -> Result<Option<Version>> {
    let hint = match table.file(LAST_CHECKPOINT)?.read_if_exists().await {
        // S3 answers so for a missing file, unless the whole bucket may be listed.
        Err(error) if error.kind() == ErrorKind::Refused => None,
        other => other?,
    };
    Ok(hint.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok()?["version"].as_u64()))
}

/// What a file in the log folder is, by its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFile {
    /// The actions of one version.
    Commit,
    /// A `.crc` file.
    Checksum,
    /// Commits up to `last` in one file.
    Compaction {
        /// The newest of those commits.
        last: Version,
    },
    /// One of `parts` files. A classic or V2 checkpoint has one.
    Checkpoint {
        /// Counted from 1.
        part: u32,
        /// How many there are.
        parts: u32,
    },
}

impl LogFile {
    /// The version and the kind of a file, or `None` if it is no part of the log.
    pub fn parse(name: &str) -> Option<(Version, Self)> {
        let words: Vec<&str> = name.split('.').collect();
        let version = number(words[0], 20).filter(|version| i64::try_from(*version).is_ok())?;
        let kind = match words[1..] {
            ["json"] => Self::Commit,
            ["crc"] => Self::Checksum,
            [last, "compacted", "json"] => {
                Self::Compaction { last: number(last, 20).filter(|last| *last >= version)? }
            }
            ["checkpoint", "parquet"] => Self::Checkpoint { part: 1, parts: 1 },
            ["checkpoint", _uuid, "json" | "parquet"] => Self::Checkpoint { part: 1, parts: 1 },
            ["checkpoint", part, parts, "parquet"] => {
                let (part, parts) = (number(part, 10)?, number(parts, 10)?);
                (1..=parts).contains(&part).then_some(Self::Checkpoint { part, parts })?
            }
            _ => return None,
        };
        Some((version, kind))
    }
}

fn number<T: std::str::FromStr>(word: &str, digits: usize) -> Option<T> {
    (word.len() == digits && word.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| word.parse().ok())?
}

/// All the files of one checkpoint, as paths within the table with their sizes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckpointFiles {
    /// The version whose state it holds.
    pub version: Version,
    /// In the order of their parts.
    pub files: Vec<(String, u64)>,
}

/// Where the actions of a commit are.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum CommitSource {
    /// In `_delta_log`, under the name of its version.
    Published,
    /// In another file.
    Staged(Location),
    /// In these lines of JSON.
    Inline(Bytes),
}

/// What a log has from some version on.
#[derive(Debug, Clone, Default)]
pub struct LogSegment {
    /// Nothing older was listed.
    pub from: Version,
    /// The size and time of each commit.
    pub commits: BTreeMap<Version, FileInfo>,
    /// Of the commits that were inserted. The others are published.
    sources: BTreeMap<Version, CommitSource>,
    /// The versions that have a `.crc` file.
    pub checksums: BTreeSet<Version>,
    /// Sizes, by first and last version.
    pub compactions: BTreeMap<(Version, Version), u64>,
    /// The complete ones, oldest first.
    pub checkpoints: Vec<CheckpointFiles>,
}

impl LogSegment {
    /// The files in `_delta_log` from version `from` on. A [`LogStore`](crate::LogStore) that keeps
    /// commits elsewhere starts with this, and [inserts](Self::insert_commit) its own.
    pub async fn list(table: &Storage, from: Version) -> Result<Self> {
        let after = if from == 0 { String::new() } else { format!("{from:020}") };
        Ok(Self::from_names(from, table.list_folder(LOG_FOLDER, &after).await?))
    }

    /// A segment with nothing in it, of a log that was asked for from version `from` on.
    pub fn empty(from: Version) -> Self {
        Self { from, ..Self::default() }
    }

    /// Adds commit `version`, in place of any that was listed. `modified_ms` in `info` is the time
    /// of the commit, unless it has an in-commit timestamp.
    pub fn insert_commit(&mut self, version: Version, info: FileInfo, source: CommitSource) {
        self.commits.insert(version, info);
        self.sources.insert(version, source);
    }

    /// Forgets all files of versions after `latest`.
    pub fn truncate(&mut self, latest: Version) {
        self.commits.retain(|version, _| *version <= latest);
        self.sources.retain(|version, _| *version <= latest);
        self.checksums.retain(|version| *version <= latest);
        self.compactions.retain(|(_, last), _| *last <= latest);
        self.checkpoints.retain(|checkpoint| checkpoint.version <= latest);
    }

    /// Where commit `version` is, if the segment has it.
    pub fn source(&self, version: Version) -> Option<CommitSource> {
        let published = || self.commits.contains_key(&version).then_some(CommitSource::Published);
        self.sources.get(&version).cloned().or_else(published)
    }

    /// The segment of these files of `_delta_log`. Other names are passed over.
    pub fn from_names(from: Version, names: impl IntoIterator<Item = (String, FileInfo)>) -> Self {
        let mut segment = Self::empty(from);
        let mut multi_part = BTreeMap::<_, Vec<_>>::new();
        for (name, info) in names {
            let Some((version, kind)) = LogFile::parse(&name) else { continue };
            let file = || (format!("{LOG_FOLDER}/{name}"), info.size);
            match kind {
                LogFile::Commit => drop(segment.commits.insert(version, info)),
                // What a failed writer left. The log does without it.
                _ if info.size == 0 => {}
                LogFile::Checksum => drop(segment.checksums.insert(version)),
                LogFile::Compaction { last } => {
                    segment.compactions.insert((version, last), info.size);
                }
                LogFile::Checkpoint { parts: 1, .. } => {
                    segment.checkpoints.push(CheckpointFiles { version, files: vec![file()] });
                }
                LogFile::Checkpoint { parts, .. } => {
                    multi_part.entry((version, parts)).or_default().push(file());
                }
            }
        }
        for ((version, parts), mut files) in multi_part {
            if files.len() == parts as usize {
                files.sort();
                segment.checkpoints.push(CheckpointFiles { version, files });
            }
        }
        segment.checkpoints.sort_by(|a, b| (a.version, &a.files).cmp(&(b.version, &b.files)));
        segment
    }

    /// The newest version, unless the segment is empty.
    pub fn latest(&self) -> Option<Version> {
        let commit = self.commits.last_key_value().map(|(version, _)| *version);
        commit.max(self.checkpoints.last().map(|checkpoint| checkpoint.version))
    }

    /// The first of the commits that run without a gap up to `version`, or the version after it.
    pub fn unbroken_since(&self, version: Version) -> Version {
        let present = self.commits.range(..=version).rev().map(|(version, _)| *version);
        let run = present.zip((0..=version).rev()).take_while(|(found, wanted)| found == wanted);
        version + 1 - run.count() as Version
    }

    /// The oldest version that the listed files can rebuild on the way to the latest.
    pub fn oldest_readable(&self) -> Option<Version> {
        match self.unbroken_since(self.latest()?) {
            0 => Some(0),
            first => {
                self.checkpoints.iter().map(|c| c.version).find(|version| version + 1 >= first)
            }
        }
    }

    /// The newest checkpoint at or before the state that was current at `time_ms`.
    pub fn checkpoint_as_of(&self, time_ms: i64) -> Option<&CheckpointFiles> {
        let made = self.commits.iter().take_while(|(_, file)| file.modified_ms <= time_ms);
        let (current, _) = made.last()?;
        self.checkpoints.iter().rfind(|files| files.version <= *current)
    }

    pub(crate) fn newest_gap(&self) -> Option<Version> {
        let missing = self.unbroken_since(*self.commits.last_key_value()?.0).checked_sub(1)?;
        let oldest = self.commits.first_key_value().map(|(version, _)| *version)?;
        (missing > oldest || (missing >= self.from && self.checkpoints.is_empty()))
            .then_some(missing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(names: &[(u64, &str, u64)]) -> LogSegment {
        let named = names.iter().map(|(version, suffix, size)| {
            (format!("{version:020}.{suffix}"), FileInfo { size: *size, modified_ms: 0 })
        });
        LogSegment::from_names(0, named)
    }

    #[test]
    fn staged_and_temporary_files_are_no_commits() {
        let staged = "3a0d65cd-4056-49b8-937b-95f9e3ee90e5.json";
        let found =
            segment(&[(4, "json", 1), (5, staged, 1), (5, "json#1", 1), (5, "json.tmp", 1)]);
        assert_eq!(found.latest(), Some(4));
        assert_eq!(LogFile::parse("5.json"), None);
    }

    #[test]
    fn empty_and_incomplete_checkpoints_do_not_count() {
        let found = segment(&[
            (1, "checkpoint.0000000001.0000000002.parquet", 1),
            (1, "checkpoint.0000000002.0000000002.parquet", 1),
            (2, "checkpoint.0000000001.0000000003.parquet", 1),
            (2, "checkpoint.0000000003.0000000003.parquet", 1),
            (3, "checkpoint.parquet", 0),
        ]);
        assert_eq!(found.checkpoints.iter().map(|c| c.version).collect::<Vec<_>>(), [1]);
    }

    #[test]
    fn the_oldest_readable_version_follows_the_last_gap() {
        let found = segment(&[
            (0, "json", 1),
            (2, "json", 1),
            (3, "json", 1),
            (2, "checkpoint.parquet", 1),
        ]);
        assert_eq!((found.unbroken_since(3), found.oldest_readable()), (2, Some(2)));
        assert_eq!(found.unbroken_since(1), 2);
    }
}
