//! A store in memory that answers late, and counts its requests.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prodelta::object_store::memory::InMemory;
use prodelta::object_store::path::Path;
use prodelta::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

pub(crate) const LATENCY: Duration = Duration::from_millis(30);
/// S3 lists and deletes this many files with one request.
const FILES_PER_REQUEST: usize = 1000;

#[derive(Debug, Clone, Default)]
pub(crate) struct DistantStore {
    files: Arc<InMemory>,
    requests: Arc<AtomicUsize>,
}

impl DistantStore {
    pub(crate) fn requests(&self) -> usize {
        self.requests.load(Relaxed)
    }

    async fn travel(&self) {
        self.requests.fetch_add(1, Relaxed);
        tokio::time::sleep(LATENCY).await;
    }

    /// Takes a request for each page of `items`, and one if there are none.
    fn paged<T: Send + 'static>(
        &self,
        items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let store = self.clone();
        let all = async move {
            let items: Vec<T> = items.try_collect().await?;
            for _ in 0..items.len().div_ceil(FILES_PER_REQUEST).max(1) {
                store.travel().await;
            }
            Ok::<_, Error>(stream::iter(items).map(Ok))
        };
        stream::once(all).try_flatten().boxed()
    }
}

#[async_trait]
impl ObjectStore for DistantStore {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        self.travel().await;
        self.files.put_opts(path, data, opts).await
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(Error::NotSupported { source: "the parts of an upload are not counted".into() })
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.travel().await;
        self.files.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.paged(self.files.delete_stream(paths))
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.paged(self.files.list(folder))
    }

    fn list_with_offset(
        &self,
        folder: Option<&Path>,
        after: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.paged(self.files.list_with_offset(folder, after))
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        self.travel().await;
        self.files.list_with_delimiter(folder).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.travel().await;
        self.files.copy_opts(from, to, options).await
    }
}

impl fmt::Display for DistantStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a distant store")
    }
}
