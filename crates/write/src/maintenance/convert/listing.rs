//! Choosing the files of a directory that the converted table gets.
//!
//! A directory that another log manages also holds dead files, from deletes and failed writes. A
//! Spark stream's log is followed; Delta, Hudi and Iceberg tables are refused.

use std::collections::{BTreeSet, HashSet};

use futures::{TryStreamExt, future};
use prodelta_core::storage::Storage;
use prodelta_core::{Error, ErrorKind, Result};

use super::stream_log::{self, STREAM_LOG};
use crate::folder::Entry;

pub(super) struct FolderListing {
    /// The files that Spark would read as the directory's data, sorted.
    pub(super) entries: Vec<Entry>,
    /// The files that a Spark stream wrote, but did not commit.
    pub(super) uncommitted: Vec<String>,
}

impl FolderListing {
    pub(super) async fn read(storage: &Storage) -> Result<Self> {
        refuse_part_of_a_table(storage).await?;
        let listed = storage.list_all().try_filter_map(|(location, file)| {
            future::ok(storage.relative(&location).map(|path| (path.to_owned(), file)))
        });
        let mut entries: Vec<Entry> = listed.try_collect().await?;
        entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let mut streams = BTreeSet::new();
        for (path, _) in &entries {
            refuse_table_file(path)?;
            let folder = folder_with(path, STREAM_LOG);
            streams.extend(folder.map(str::to_owned));
        }
        // A stream that has committed nothing has an empty log folder, which the listing omits.
        if storage.file(STREAM_LOG)?.local_path().is_some_and(|log| log.is_dir()) {
            streams.insert(String::new());
        }
        entries.retain(|(path, file)| file.size > 0 && !path.split('/').any(is_hidden));
        let mut uncommitted = Vec::new();
        for folder in streams {
            let within = entries.iter().filter_map(|(path, _)| path.strip_prefix(&folder));
            let within: HashSet<&str> = within.collect();
            let committed = stream_log::committed(storage, &folder, &within).await?;
            let is_uncommitted = |(path, _): &mut Entry| {
                path.strip_prefix(&folder).is_some_and(|path| !committed.contains(path))
            };
            uncommitted.extend(entries.extract_if(.., is_uncommitted).map(|(path, _)| path));
        }
        match (entries.is_empty(), uncommitted.is_empty()) {
            (false, _) => Ok(Self { entries, uncommitted }),
            (true, true) => {
                Err(Error::not_found("there are no files to convert here")
                    .with_hint("Check the path."))
            }
            (true, false) => {
                Err(Error::not_found("the Spark stream has committed none of the files")
                    .with_file(STREAM_LOG))
            }
        }
    }
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// If the first hidden component of `path` is `name`, the part of `path` before it.
fn folder_with<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    let visible = path.split('/').take_while(|part| !is_hidden(part));
    let (folder, rest) = path.split_at_checked(visible.map(|part| part.len() + 1).sum())?;
    (rest.split('/').next() == Some(name)).then_some(folder)
}

/// Fails if `path` is metadata of a Hudi or Iceberg table, or of a Delta table in a subfolder.
fn refuse_table_file(path: &str) -> Result<()> {
    let hudi = [".hoodie", ".hoodie_partition_metadata", ".hoodie_partition_metadata.parquet"];
    let format = if folder_with(path, "_delta_log").is_some_and(|folder| !folder.is_empty()) {
        "a Delta table"
    } else if hudi.iter().any(|name| folder_with(path, name).is_some()) {
        "a Hudi table"
    } else if is_iceberg_metadata(path) && !path.split('/').any(is_hidden) {
        "an Iceberg table"
    } else {
        return Ok(());
    };
    Err(with_dead_files(&format!("the directory holds {format}")).with_file(path))
}

fn is_iceberg_metadata(path: &str) -> bool {
    path.trim_end_matches(".gz").ends_with(".metadata.json")
}

/// Fails if the directory is a partition of a stream's output, or in an Iceberg table's `data`.
async fn refuse_part_of_a_table(storage: &Storage) -> Result<()> {
    let mut folder = storage.clone();
    while let Some(name) = folder.file("")?.path().filename().map(str::to_owned) {
        let (log, whole) = match name.as_str() {
            "data" => ("metadata", "an Iceberg table"),
            _ if name.contains('=') => (STREAM_LOG, "the output of a Spark stream"),
            _ => break,
        };
        folder = folder.below("..")?;
        let files = match folder.list_folder(log, "").await {
            Err(error) if error.kind() == ErrorKind::Unavailable && !folder.is_local() => {
                return Err(error);
            }
            // The caller may have no permission to list above the directory.
            listed => listed.unwrap_or_default(),
        };
        if files.iter().any(|(file, _)| log == STREAM_LOG || is_iceberg_metadata(file)) {
            return Err(with_dead_files(&format!("the directory is a part of {whole}")));
        }
    }
    Ok(())
}

fn with_dead_files(place: &str) -> Error {
    Error::invalid(format!("{place}, and only its log tells which files hold live rows"))
        .with_hint("Read it with an engine that knows its log, and write those rows to a table.")
}
