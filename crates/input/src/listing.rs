//! The files that a folder or a pattern stands for.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use prodelta::{Error, Result};

use crate::file::InputFormat;

const DELTA_LOG: &str = "_delta_log";

/// Whether `path` stands for input files, and not for a table or a place for one.
pub fn names_files(path: &str) -> bool {
    let (is_url, path) = (path.contains("://"), Path::new(path));
    match fs::read_dir(path) {
        _ if is_url => false,
        Ok(mut entries) => !path.join(DELTA_LOG).exists() && entries.next().is_some(),
        Err(_) => path.exists() || is_pattern(path) || InputFormat::by_name(path).is_some(),
    }
}

/// `path` if it is a file, and else the files below it or that it matches, sorted.
pub(crate) fn expand(path: &Path, any_format: bool) -> Result<Vec<PathBuf>> {
    let (name, mut files) = (path.display(), Vec::new());
    if path.is_dir() {
        walk(path, any_format, &mut files)?;
    } else if is_pattern(path) {
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        // `**` alone matches only folders.
        let pattern = if path.ends_with("**") { path.join("*") } else { path.to_owned() };
        let matches = glob::glob_with(&pattern.to_string_lossy(), options)
            .map_err(|error| Error::invalid(format!("`{name}` is no pattern: {error}")))?;
        let fixed = path.ancestors().find(|folder| !is_pattern(folder)).unwrap_or(Path::new(""));
        let is_matched_hidden =
            |found: &Path| found.strip_prefix(fixed).unwrap_or(found).iter().any(is_hidden);
        for found in matches {
            match found.map_err(|error| cannot_list(error.path().to_owned(), error.into()))? {
                found if is_matched_hidden(&found) => {}
                folder if folder.is_dir() && is_partition(&folder) => {
                    return Err(partition_refusal(&folder));
                }
                folder if folder.is_dir() => walk(&folder, any_format, &mut files)?,
                file => files.push(file),
            }
        }
    } else {
        return Ok(vec![path.to_owned()]);
    }
    // `**/*` matches a folder and its files too.
    files.sort();
    files.dedup();
    match files.is_empty() {
        true => Err(Error::not_found(format!("`{name}` stands for no input file"))),
        false => Ok(files),
    }
}

fn is_pattern(path: &Path) -> bool {
    !path.exists() && path.to_str().is_some_and(|text| text.contains(['*', '?', '[']))
}

/// As Spark does, this takes `_SUCCESS` and `.part.crc` for no data. `~$` starts Excel's lock files.
fn is_hidden(name: &OsStr) -> bool {
    [".", "_", "~$"].iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

fn walk(folder: &Path, any_format: bool, files: &mut Vec<PathBuf>) -> Result<()> {
    if folder.join(DELTA_LOG).exists() {
        return Err(Error::invalid(format!(
            "`{}` is a Delta table, whose files are not its rows",
            folder.display()
        ))
        .with_hint("Pipe its rows from `prodelta scan --format arrow`, or use `prodelta sql`."));
    }
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    for entry in entries.map_err(|error| cannot_list(folder.to_owned(), error))? {
        let (name, path) = (entry.file_name(), entry.path());
        let refusal = |what| Error::invalid(format!("`{}` {what}", path.display()));
        match path.is_dir() {
            _ if is_hidden(&name) => {}
            true if path.is_symlink() => {
                return Err(refusal("links to another folder")
                    .with_hint("Name that as an input of its own."));
            }
            true if is_partition(&path) => return Err(partition_refusal(&path)),
            true => walk(&path, any_format, files)?,
            false if any_format || InputFormat::by_name(&path).is_some() => files.push(path),
            false => {
                return Err(refusal("has a name that tells no format").with_hint(
                    "Choose the files with a pattern such as 'folder/*.csv', or give --input-format.",
                ));
            }
        }
    }
    Ok(())
}

fn is_partition(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='))
}

fn partition_refusal(folder: &Path) -> Error {
    Error::invalid(format!("`{}` is a partition, whose value its files lack", folder.display()))
        .with_hint("Use `prodelta convert`. Or give a pattern for the files, and --source-column.")
}

fn cannot_list(folder: PathBuf, error: std::io::Error) -> Error {
    Error::from(error).prefixed(format!("cannot list `{}`", folder.display()))
}
