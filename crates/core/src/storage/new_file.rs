//! Storing a file that nothing refers to yet, such as a data file before its commit.
//!
//! No reader can find it half written. On a local disk it therefore needs no staging file, and its
//! sync can wait: the disk takes it while the next are encoded, and a folder is synced only once.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, IoSlice, Write};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::future::try_join_all;

use super::{LOCAL_CONCURRENCY, Location, Storage, Upload};
use crate::tasks::compute;
use crate::{Error, Result};

/// A larger file is stored in parts of this size, as it is written.
const PART_BYTES: usize = 8 << 20;
/// How many finished files may wait for their sync. They stay open, as a file that is opened anew
/// may not report an earlier failure to write it.
const MAX_UNSYNCED: usize = if cfg!(target_os = "linux") { 24 } else { 0 };

/// Starts new files in one table, and makes them durable.
#[derive(Debug, Clone)]
pub struct NewFileSet(Arc<Mutex<Unsynced>>);

#[derive(Debug)]
struct Unsynced {
    /// At first the table's folder. If that had to be made, the nearest above it that existed.
    top: PathBuf,
    folders: BTreeSet<PathBuf>,
    files: Vec<(PathBuf, File)>,
}

/// A file on its way to storage.
#[derive(Debug)]
pub struct NewFile(Destination);

#[derive(Debug)]
enum Destination {
    Remote(Upload),
    Local(Location, LocalFile),
}

#[derive(Debug)]
struct LocalFile {
    path: PathBuf,
    set: NewFileSet,
    /// Made with the first part.
    file: Option<File>,
    written: u64,
    pending: Vec<Bytes>,
}

impl NewFileSet {
    /// For files within the folder of `table`.
    pub fn new(table: &Storage) -> Self {
        let inside = table.file("any").ok().and_then(|file| file.local_path()).unwrap_or_default();
        let top = inside.parent().map(Path::to_owned).unwrap_or_default();
        Self(Arc::new(Mutex::new(Unsynced { top, folders: BTreeSet::new(), files: Vec::new() })))
    }

    /// A file at `location`, whose name no other has. Nothing is stored yet.
    pub fn start(&self, location: Location) -> NewFile {
        NewFile(match location.local_path() {
            None => Destination::Remote(Upload::new(location, PART_BYTES)),
            Some(path) => {
                let file = LocalFile {
                    path,
                    set: self.clone(),
                    file: None,
                    written: 0,
                    pending: Vec::new(),
                };
                Destination::Local(location, file)
            }
        })
    }

    /// Makes the files that are finished survive a loss of power. A commit must wait for this.
    pub async fn sync(&self) -> Result<()> {
        let files = take(&mut self.lock().files);
        // Only Unix can sync a folder.
        let folders =
            Vec::from_iter(take(&mut self.lock().folders).into_iter().filter(|_| cfg!(unix)));
        let shares =
            folders.chunks(folders.len().div_ceil(LOCAL_CONCURRENCY).max(1)).map(<[_]>::to_vec);
        let sync =
            |folder: PathBuf| named(File::open(&folder).and_then(|it| it.sync_all()), &folder);
        if !files.is_empty() {
            compute(|| sync_all(files)).await?;
        }
        try_join_all(shares.map(|share| compute(move || share.into_iter().try_for_each(sync))))
            .await
            .map(drop)
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        let mut unsynced = self.lock();
        let Unsynced { top, folders, .. } = &mut *unsynced;
        while folders.is_empty() && !top.exists() && top.pop() {}
        // A folder that exists may be another writer's, which has not synced its name yet.
        let way = path.ancestors().skip(1).take_while(|folder| folder.starts_with(&top));
        folders.extend(way.map(Path::to_owned));
        drop(unsynced);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path)
    }

    /// Takes a finished file, and syncs those that wait if they are too many.
    fn keep(&self, path: PathBuf, file: File) -> Result<()> {
        let mut unsynced = self.lock();
        unsynced.files.push((path, file));
        let due = if unsynced.files.len() > MAX_UNSYNCED {
            take(&mut unsynced.files)
        } else {
            Vec::new()
        };
        drop(unsynced);
        sync_all(due)
    }

    fn lock(&self) -> MutexGuard<'_, Unsynced> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn sync_all(files: Vec<(PathBuf, File)>) -> Result<()> {
    files.into_iter().try_for_each(|(path, file)| named(file.sync_all(), &path))
}

fn named(result: io::Result<()>, path: &Path) -> Result<()> {
    result.map_err(|error| Error::from(error).with_file(path.display()))
}

impl NewFile {
    /// Adds `bytes` to the file.
    pub async fn push(self, bytes: Vec<Bytes>) -> Result<Self> {
        match self.0 {
            Destination::Remote(mut upload) => {
                upload.push(bytes).await.map(|()| Self(Destination::Remote(upload)))
            }
            Destination::Local(location, mut file) => {
                file.pending.extend(bytes);
                if file.pending.iter().map(Bytes::len).sum::<usize>() >= PART_BYTES {
                    let written = compute(move || {
                        Ok(LocalFile { file: Some(file.write_pending()?), ..file })
                    });
                    file = written.await.map_err(location.with_context())?;
                }
                Ok(Self(Destination::Local(location, file)))
            }
        }
    }

    /// Ends the file with `rest`. It is durable only after [`NewFileSet::sync`].
    pub async fn finish(self, rest: Vec<u8>) -> Result<()> {
        match self.0 {
            Destination::Remote(upload) => upload.finish(rest).await,
            Destination::Local(location, mut file) => {
                file.pending.push(rest.into());
                compute(move || {
                    let written = file.write_pending()?;
                    file.set.keep(file.path, written)
                })
                .await
                .map_err(location.with_context())
            }
        }
    }
}

impl LocalFile {
    fn write_pending(&mut self) -> io::Result<File> {
        let mut file = self.file.take().map_or_else(|| self.set.create(&self.path), Ok)?;
        let (start, pending) = (self.written, take(&mut self.pending));
        let mut slices =
            Vec::from_iter(pending.iter().filter(|it| !it.is_empty()).map(|it| IoSlice::new(it)));
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let written = match file.write_vectored(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                written => written?,
            };
            IoSlice::advance_slices(&mut rest, written);
            self.written += written as u64;
        }
        start_writeback(&file, start);
        Ok(file)
    }
}

/// Has the disk take the bytes from `start` on while the next are encoded, and not only at the sync.
/// Linux does so for this advice, and keeps the pages that it is still writing.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File, start: u64) {
    // It is only advice.
    let _ = rustix::fs::fadvise(file, start, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File, _: u64) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn files_are_whole_and_few_stay_open() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("new/table");
        let table = Storage::open(root.to_str().unwrap(), Default::default()).unwrap();
        let (set, part) = (NewFileSet::new(&table), Bytes::from(vec![7; PART_BYTES]));
        for number in 0..2 * MAX_UNSYNCED + 3 {
            let name = format!("p={number}/file");
            let parts = vec![part.slice(..if number == 0 { PART_BYTES } else { number })];
            let file = set.start(table.file(&name).unwrap()).push(parts.clone()).await.unwrap();
            file.finish(vec![8]).await.unwrap();
            assert!(fs::read(root.join(name)).unwrap() == [&parts[0][..], &[8]].concat());
            assert!(set.lock().files.len() <= MAX_UNSYNCED);
        }
        assert!(set.lock().folders.contains(folder.path()), "the new folders need their parent");
        set.sync().await.unwrap();
        assert!(set.lock().files.is_empty());
    }
}
