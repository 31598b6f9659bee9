//! Listing a folder on a local disk. The store's own listing builds a URL for each entry, which
//! takes several times as long.

use std::fs::{self, DirEntry};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use futures::{TryStreamExt, stream};

use super::location::{FileInfo, absent_as_none};
use crate::tasks::compute;
use crate::{Error, Result, Runtime};

/// Each file's size takes a system call, so a long log is shared among the threads.
const ENTRIES_PER_JOB: usize = 256;

/// The files directly in `folder` whose names sort after `after`, in no order.
pub(super) async fn list_local(
    runtime: &Runtime,
    folder: PathBuf,
    after: String,
) -> Result<Vec<(String, FileInfo)>> {
    let started = compute(move || {
        let (mut entries, mut jobs) = (entries_after(&folder, &after)?, Vec::new());
        while entries.len() > ENTRIES_PER_JOB {
            jobs.push(Ok(entries.split_off(entries.len() - ENTRIES_PER_JOB)));
        }
        Ok((files_among(entries)?, jobs))
    });
    let (mut files, jobs) = started.await?;
    files.extend(runtime.map(stream::iter(jobs), files_among).try_concat().await?);
    Ok(files)
}

fn entries_after(folder: &Path, after: &str) -> Result<Vec<(String, DirEntry)>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(Vec::new()),
        other => other?,
    };
    let mut named = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().into_string().ok().filter(|name| **name > *after);
        named.extend(name.map(|name| (name, entry)));
    }
    Ok(named)
}

fn files_among(entries: Vec<(String, DirEntry)>) -> Result<Vec<(String, FileInfo)>> {
    let mut files = Vec::with_capacity(entries.len());
    for (name, entry) in entries {
        let meta = match entry.metadata() {
            Ok(link) if link.is_symlink() => fs::metadata(entry.path()),
            other => other,
        };
        // Another writer's staging file may be gone by now.
        if let Some(meta) = absent_as_none(meta.map_err(Error::from))?.filter(|m| m.is_file()) {
            let modified_ms = DateTime::<Utc>::from(meta.modified()?).timestamp_millis();
            files.push((name, FileInfo { size: meta.len(), modified_ms }));
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_later_file_is_listed_once_however_many_jobs_that_takes() {
        let (folder, count) = (tempfile::tempdir().unwrap(), 2 * ENTRIES_PER_JOB + 2);
        let name = |number: usize| format!("{number:04}");
        (0..count).for_each(|n| fs::write(folder.path().join(name(n)), vec![0; n]).unwrap());
        fs::create_dir(folder.path().join("subfolder")).unwrap();
        for after in [0, 2, ENTRIES_PER_JOB + 1, ENTRIES_PER_JOB + 2, count] {
            let listed = list_local(&Runtime::new(), folder.path().into(), name(after)).await;
            let sizes = listed.unwrap().into_iter().map(|(name, file)| (name, file.size as usize));
            let mut sizes = Vec::from_iter(sizes);
            sizes.sort();
            assert_eq!(sizes, Vec::from_iter((after + 1..count).map(|n| (name(n), n))));
        }
    }
}
