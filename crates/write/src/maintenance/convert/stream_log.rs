//! The log in which a Spark stream commits the Parquet files that it writes.
//!
//! Batch N has the file `N`: a line with the version, and then a line of JSON for each data file.
//! Every few batches the file is `N.compact`, which also lists the data files of all earlier ones.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use prodelta_core::storage::Storage;
use prodelta_core::{Error, ErrorKind, Result};
use serde::Deserialize;

pub(super) const STREAM_LOG: &str = "_spark_metadata";

#[derive(Deserialize)]
struct LoggedFile {
    /// An absolute URI.
    path: String,
    size: u64,
    /// `add`, or in old logs also `delete`.
    action: String,
}

/// The paths in `within` that the stream has committed. All are relative to the stream's `folder`.
pub(super) async fn committed(
    storage: &Storage,
    folder: &str,
    within: &HashSet<&str>,
) -> Result<HashSet<String>> {
    let (log, mut live) = (format!("{folder}{STREAM_LOG}"), HashSet::new());
    let names = storage.list_folder(&log, "").await?.into_iter().map(|(name, _)| name);
    for name in needed_batches(names).map_err(|error| error.with_file(&log))? {
        let batch = storage.file(&format!("{log}/{name}"))?;
        for LoggedFile { path, size, action } in
            parse(&batch.read().await?).map_err(batch.with_context())?
        {
            if action == "delete" {
                live.remove(&path);
            } else if size > 0 {
                live.insert(path);
            }
        }
    }
    live.iter().map(|uri| find(uri, within)).collect()
}

/// The log files to replay, in order: the last compact one and those after it. Fails on a gap.
fn needed_batches(names: impl Iterator<Item = String>) -> Result<Vec<String>> {
    let numbered = names.filter_map(|name| {
        let number: u64 = name.strip_suffix(".compact").unwrap_or(&name).parse().ok()?;
        Some((number, name))
    });
    let mut batches = Vec::from_iter(numbered);
    batches.sort_unstable();
    let compact = batches.iter().rposition(|(_, name)| name.ends_with(".compact"));
    let first = compact.map_or(0, |at| batches[at].0);
    let needed = batches.into_iter().skip(compact.unwrap_or(0)).zip(0..);
    let checked = needed.map(|((number, name), at)| match number - first == at {
        true => Ok(name),
        false => Err(Error::corrupt(format!("the Spark stream's log lacks batch {}", first + at))),
    });
    checked.collect()
}

fn parse(batch: &[u8]) -> Result<Vec<LoggedFile>> {
    let (version, files) =
        batch.split_at(batch.iter().position(|b| *b == b'\n').unwrap_or(batch.len()));
    if version.trim_ascii() != b"v1" {
        return Err(Error::unsupported("the Spark stream's log is not of version `v1`"));
    }
    let files = serde_json::Deserializer::from_slice(files).into_iter().collect::<Result<_, _>>();
    files.map_err(|error| {
        Error::wrap(ErrorKind::Corrupt, error).prefixed("the Spark stream's log is damaged")
    })
}

/// The path in `within` that `uri` refers to. It matches by suffix, because the folder may have
/// moved or be reached by another URL.
fn find(uri: &str, within: &HashSet<&str>) -> Result<String> {
    let path = percent_decode_str(uri).decode_utf8_lossy();
    let mut ends = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
    ends.find(|end| within.contains(end)).map(str::to_owned).ok_or_else(|| {
        Error::not_found("a file that the Spark stream committed is missing").with_file(uri)
    })
}
