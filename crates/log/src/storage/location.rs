//! One file on a store.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use super::connect::Bucket;
use crate::tasks::compute;
use crate::{Error, ErrorKind, Result};

/// Where a file is. Two spellings of one place give equal locations.
#[derive(Clone)]
pub struct Location {
    pub(super) bucket: Arc<Bucket>,
    pub(super) path: Path,
    /// The name in messages: relative to the table where the file lies in it.
    pub(super) name: Arc<str>,
}

/// A whole file that a blocking thread can read without waiting for the network.
#[derive(Debug)]
pub struct Fetched {
    location: Location,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Local(PathBuf),
    Downloaded(Bytes),
}

impl Fetched {
    pub fn read(self) -> Result<Bytes> {
        match self.content {
            Content::Downloaded(bytes) => Ok(bytes),
            Content::Local(path) => Ok(std::fs::read(path).map_err(self.location.blame())?.into()),
        }
    }
}

impl Location {
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.bucket.store
    }

    /// The file, however it was spelled, for a cache's keys.
    pub fn place(&self) -> impl fmt::Debug {
        (&self.bucket.id, &self.path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Names this file in an error.
    pub fn blame<E: Into<Error>>(&self) -> impl Fn(E) -> Error + Send + 'static {
        let name = self.name.clone();
        move |error| error.into().with_file(&name)
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        self.bucket.local.as_ref()?.path_to_filesystem(&self.path).ok()
    }

    /// Downloads a remote file. A local one is read later, by the thread that parses it.
    pub async fn fetch(&self) -> Result<Fetched> {
        let content = match self.local_path() {
            Some(path) => Content::Local(path),
            None => {
                let response = self.store().get(&self.path).await.map_err(self.blame())?;
                Content::Downloaded(response.bytes().await.map_err(self.blame())?)
            }
        };
        Ok(Fetched { location: self.clone(), content })
    }

    pub async fn read(&self) -> Result<Bytes> {
        match self.fetch().await? {
            Fetched { content: Content::Downloaded(bytes), .. } => Ok(bytes),
            local => compute(|| local.read()).await,
        }
    }

    pub async fn read_if_exists(&self) -> Result<Option<Bytes>> {
        absent_as_none(self.read().await)
    }

    /// Reads `range`, or the part of it that the file has.
    pub async fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        self.store().get_range(&self.path, range).await.map_err(self.blame())
    }

    /// The file's size and time, if it exists.
    pub async fn head(&self) -> Result<Option<FileInfo>> {
        let found = absent_as_none(self.store().head(&self.path).await.map_err(self.blame()))?;
        Ok(found.as_ref().map(FileInfo::of))
    }

    /// Writes the file atomically, replacing one that is there.
    pub async fn write(&self, bytes: impl Into<PutPayload>) -> Result<()> {
        self.store().put(&self.path, bytes.into()).await.map(drop).map_err(self.blame())
    }

    /// Like [`Self::write`], for a file that Spark may have written. On a local disk Hadoop keeps a
    /// checksum in `.NAME.crc`, and refuses a file that no longer fits it.
    pub async fn replace(&self, bytes: impl Into<PutPayload>) -> Result<()> {
        if let (Some(path), Some(name)) = (self.local_path(), self.path.filename()) {
            let checksum = path.with_file_name(format!(".{name}.crc"));
            let removed = compute(|| Ok(std::fs::remove_file(checksum)?)).await;
            absent_as_none(removed).map_err(self.blame())?;
        }
        self.write(bytes).await
    }

    /// Writes the file atomically, or fails with [`ErrorKind::AlreadyExists`].
    ///
    /// After any error the write may still have landed, as stores retry when a reply is lost.
    pub async fn create(&self, bytes: Bytes) -> Result<()> {
        let put = self.store().put_opts(&self.path, bytes.into(), PutMode::Create.into());
        put.await.map(drop).map_err(self.blame()).map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error.with_hint(
                "Writing needs put-if-absent: without it, two writers could both win a commit.",
            ),
            _ => error,
        })
    }

    /// Deletes the file, if it exists.
    pub async fn delete(&self) -> Result<()> {
        absent_as_none(self.store().delete(&self.path).await.map_err(self.blame())).map(drop)
    }
}

/// What a listing says of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileInfo {
    pub size: u64,
    pub modified_ms: i64,
}

impl FileInfo {
    pub fn of(meta: &object_store::ObjectMeta) -> Self {
        Self { size: meta.size, modified_ms: meta.last_modified.timestamp_millis() }
    }
}

pub(super) fn absent_as_none<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.bucket.id == other.bucket.id
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.path.hash(state);
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Location").field(&self.name).finish()
    }
}
