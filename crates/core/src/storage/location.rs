//! One file on a store.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryFutureExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use super::connect::Bucket;
use super::no_links::{create_by_renaming, is_refused_link};
use crate::tasks::compute;
use crate::{Error, ErrorKind, Result, Runtime};

/// Where a file is. Two spellings of one place give equal locations.
#[derive(Clone)]
pub struct Location {
    pub(super) bucket: Arc<Bucket>,
    pub(super) path: Path,
    /// The name in messages: relative to the table where the file lies in it.
    pub(super) name: Arc<str>,
    pub(super) runtime: Runtime,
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
    /// The file's bytes. It blocks.
    pub fn read(self) -> Result<Bytes> {
        match self.content {
            Content::Downloaded(bytes) => Ok(bytes),
            Content::Local(path) => {
                Ok(std::fs::read(path).map_err(self.location.with_context())?.into())
            }
        }
    }
}

impl Location {
    /// The store of the file's bucket or file system.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.bucket.store
    }

    /// The file, however it was spelled, for a cache's keys.
    pub fn place(&self) -> impl fmt::Debug {
        (&self.bucket.id, &self.path)
    }

    /// The same file, called `name` in errors.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The runtime of the table that the file was found from.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The absolute URL, percent-encoded.
    pub fn url(&self) -> String {
        let mut url = self.bucket.origin.clone();
        url.set_path(&super::encode_path(self.path.as_ref()));
        url.into()
    }

    /// The path within the [store](Self::store).
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Names this file in an error.
    pub fn with_context<E: Into<Error>>(&self) -> impl Fn(E) -> Error + Send + 'static {
        let name = self.name.clone();
        move |error| error.into().with_file(&name)
    }

    /// The file's path, if it is on a local disk that is read directly.
    pub fn local_path(&self) -> Option<PathBuf> {
        self.bucket.local.as_ref()?.path_to_filesystem(&self.path).ok()
    }

    /// Downloads a remote file. A local one is read later, by the thread that parses it.
    pub async fn fetch(&self) -> Result<Fetched> {
        let content = match self.local_path() {
            Some(path) => Content::Local(path),
            None => {
                let get = self
                    .request(|store, path| async move { store.get(&path).await?.bytes().await });
                Content::Downloaded(get.await?)
            }
        };
        Ok(Fetched { location: self.clone(), content })
    }

    /// Reads the whole file.
    pub async fn read(&self) -> Result<Bytes> {
        match self.fetch().await? {
            Fetched { content: Content::Downloaded(bytes), .. } => Ok(bytes),
            local => compute(|| local.read()).await,
        }
    }

    /// Reads the whole file, or gives `None` if there is none.
    pub async fn read_if_exists(&self) -> Result<Option<Bytes>> {
        absent_as_none(self.read().await)
    }

    /// Reads `range`, or the part of it that the file has.
    pub async fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        self.request(|store, path| async move { store.get_range(&path, range).await }).await
    }

    /// Reads several ranges, with one request for those that lie close together.
    pub async fn read_ranges(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.request(|store, path| async move { store.get_ranges(&path, &ranges).await }).await
    }

    /// The file's size and time, if it exists.
    pub async fn head(&self) -> Result<Option<FileInfo>> {
        let found = absent_as_none(
            self.request(|store, path| async move { store.head(&path).await }).await,
        )?;
        Ok(found.as_ref().map(FileInfo::of))
    }

    /// Writes the file atomically, replacing one that is there.
    pub async fn write(&self, bytes: impl Into<PutPayload>) -> Result<()> {
        let bytes = bytes.into();
        self.request(|store, path| async move { store.put(&path, bytes).await }).await.map(drop)
    }

    /// Like [`Self::write`], for a file that Spark may have written. On a local disk Hadoop keeps a
    /// checksum in `.NAME.crc`, and refuses a file that no longer fits it.
    pub async fn replace(&self, bytes: impl Into<PutPayload>) -> Result<()> {
        if let (Some(path), Some(name)) = (self.local_path(), self.path.filename()) {
            self.remove_local(path.with_file_name(format!(".{name}.crc"))).await?;
        }
        self.write(bytes).await
    }

    /// Writes the file atomically, or fails with [`ErrorKind::AlreadyExists`].
    ///
    /// After any error the write may still have landed, as stores retry when a reply is lost.
    pub async fn create(&self, bytes: Bytes) -> Result<()> {
        let payload = bytes.clone().into();
        let put = self.request(|store, path| async move {
            store.put_opts(&path, payload, PutMode::Create.into()).await
        });
        let created = match (put.await, self.local_path()) {
            (Err(error), Some(path)) if is_refused_link(&error) => {
                compute(move || create_by_renaming(&path, &bytes))
                    .await
                    .map_err(self.with_context())
            }
            (put, _) => put.map(drop),
        };
        created.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error.with_hint(
                "Writing needs put-if-absent: without it, two writers could both win a commit.",
            ),
            _ => error,
        })
    }

    /// Deletes the file, if it exists.
    pub async fn delete(&self) -> Result<()> {
        if let Some(path) = self.staging_path() {
            return self.remove_local(path).await;
        }
        absent_as_none(self.request(|store, path| async move { store.delete(&path).await }).await)
            .map(drop)
    }

    /// Deletes a file that the store cannot name, if it exists.
    async fn remove_local(&self, path: PathBuf) -> Result<()> {
        let removed = compute(|| Ok(std::fs::remove_file(path)?)).await;
        absent_as_none(removed).map(drop).map_err(self.with_context())
    }

    /// The path of a local `NAME#N`, which a killed writer of `NAME` leaves behind. The store refuses
    /// such names.
    fn staging_path(&self) -> Option<PathBuf> {
        let (file, number) = self.path.as_ref().rsplit_once('#')?;
        number.parse::<u64>().ok()?;
        let file = self.bucket.local.as_ref()?.path_to_filesystem(&Path::parse(file).ok()?).ok()?;
        let mut staged = file.into_os_string();
        staged.push(format!("#{number}"));
        Some(staged.into())
    }

    /// Makes the request that `send` gives. A remote one counts against the runtime's limit.
    async fn request<T: Send + 'static, F>(
        &self,
        send: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let request = send(self.store().clone(), self.path.clone()).map_err(self.with_context());
        match self.bucket.local {
            Some(_) => request.await,
            None => self.runtime.request(request).await,
        }
    }
}

/// What a listing says of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileInfo {
    /// The size in bytes.
    pub size: u64,
    /// When it was written, in milliseconds since the Unix epoch.
    pub modified_ms: i64,
}

impl FileInfo {
    /// The size and time in a store's `meta`.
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
