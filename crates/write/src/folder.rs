//! Listing and deleting files in a table's folder, without ever leaving it.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::ObjectMeta;
use prodelta_core::storage::{FileInfo, Storage};
use prodelta_core::tasks::{TryStream, compute, deferred, interleave};
use prodelta_core::{Error, Result, progress};

/// A file's path within the table, with its size and modification time.
pub(crate) type Entry = (String, FileInfo);

/// Lists files recursively, in no order, skipping the top-level folders that `enters` rejects.
///
/// Links to folders are not followed: what lies behind one is outside the table, or is the table's
/// own under a second name.
pub(crate) fn list(
    storage: &Storage,
    enters: impl Fn(&str) -> bool + Send + 'static,
) -> TryStream<Entry> {
    let storage = storage.clone();
    deferred(async move {
        let (files, folders) = match storage.local_folder()? {
            Some(root) => compute(move || read_folder(&root, "")).await?,
            None => list_top(&storage).await?,
        };
        let folders: Vec<_> = folders.into_iter().filter(|name| enters(name)).collect();
        let width = storage.concurrency();
        let below = stream::iter(folders).map(move |folder| list_below(&storage, folder));
        let all = stream::iter(files).map(Ok).chain(interleave(below, width));
        Ok(all.inspect_ok(|_| progress::files_listed(1)).boxed())
    })
}

/// Deletes the files at `paths`, in about that order, and the folders that this empties.
pub(super) async fn delete(storage: &Storage, paths: Vec<String>) -> Result<()> {
    if let Some(root) = storage.local_folder()? {
        return compute(move || paths.iter().try_for_each(|path| delete_local(&root, path))).await;
    }
    let in_store = paths.iter().map(|path| Ok(storage.file(path)?.path().clone()));
    let in_store = stream::iter(in_store.collect::<Result<Vec<_>>>()?).map(Ok);
    let mut deleted = storage.file("")?.store().delete_stream(in_store.boxed());
    while let Some(outcome) = deleted.next().await {
        match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// The paths of all the files in the table's folder, hidden ones included.
pub async fn list_folder(storage: &Storage) -> Result<Vec<String>> {
    list(storage, |_| true).map_ok(|(path, _)| path).try_collect().await
}

/// The names of the folders directly in that of `storage`, in no order. Links are left out.
pub async fn list_subfolders(storage: &Storage) -> Result<Vec<String>> {
    let (_, folders) = match storage.local_folder()? {
        Some(root) => compute(move || read_folder(&root, "")).await?,
        None => list_top(storage).await?,
    };
    Ok(folders)
}

/// Deletes `paths`, which are all the table's files, then its folder and that folder's parent if
/// they are empty.
pub async fn empty_folder(storage: &Storage, paths: Vec<String>) -> Result<()> {
    delete(storage, paths).await?;
    for folder in storage.local_folder()?.iter().flat_map(|root| root.ancestors().take(2)) {
        let _stays_unless_empty = fs::remove_dir(folder);
    }
    Ok(())
}

async fn list_top(storage: &Storage) -> Result<(Vec<Entry>, Vec<String>)> {
    let root = storage.file("")?;
    let top = root.store().list_with_delimiter(Some(root.path())).await?;
    let files = top.objects.iter().filter_map(|file| entry(root.path(), file));
    let folders = top.common_prefixes.iter().filter_map(|folder| folder.filename());
    Ok((files.collect(), folders.map(str::to_owned).collect()))
}

fn list_below(storage: &Storage, folder: String) -> Result<TryStream<Entry>> {
    let Some(root) = storage.local_folder()? else {
        let (root, folder) = (storage.file("")?, storage.file(&folder)?);
        let files = folder.store().list(Some(folder.path())).map_err(Error::from);
        return Ok(files.try_filter_map(move |file| future::ok(entry(root.path(), &file))).boxed());
    };
    let levels = stream::try_unfold(vec![folder], move |mut waiting| {
        let root = root.clone();
        compute(move || {
            let Some(folder) = waiting.pop() else { return Ok(None) };
            let (files, folders) = read_folder(&root, &format!("{folder}/"))?;
            waiting.extend(folders);
            Ok(Some((stream::iter(files).map(Ok::<_, Error>), waiting)))
        })
    });
    Ok(levels.try_flatten().boxed())
}

fn entry(root: &object_store::path::Path, file: &ObjectMeta) -> Option<Entry> {
    let path = file.location.as_ref().strip_prefix(root.as_ref())?.trim_start_matches('/');
    // Some tools mark a folder with an empty object of its name.
    (!path.is_empty()).then(|| (path.to_owned(), FileInfo::of(file)))
}

/// The files and subfolders of one local folder. Unlike `object_store`'s listing, it includes the
/// staging files that a killed writer left.
fn read_folder(root: &Path, prefix: &str) -> Result<(Vec<Entry>, Vec<String>)> {
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for entry in unless_gone(fs::read_dir(root.join(prefix)))?.into_iter().flatten() {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let Some(about) = unless_gone(entry.metadata())? else { continue };
        if about.is_dir() {
            folders.push(format!("{prefix}{name}"));
        } else if about.is_file() || entry.path().is_file() {
            let modified = chrono::DateTime::<chrono::Utc>::from(about.modified()?);
            let info = FileInfo { size: about.len(), modified_ms: modified.timestamp_millis() };
            files.push((format!("{prefix}{name}"), info));
        }
    }
    Ok((files, folders))
}

fn delete_local(root: &Path, path: &str) -> Result<()> {
    unless_gone(fs::remove_file(root.join(path))).map_err(|error| error.with_file(path))?;
    let parents = Path::new(path).ancestors().skip(1).filter(|parent| *parent != Path::new(""));
    for parent in parents {
        // Only an empty folder can be removed.
        if fs::remove_dir(root.join(parent)).is_err() {
            break;
        }
    }
    Ok(())
}

fn unless_gone<T>(result: std::io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}
