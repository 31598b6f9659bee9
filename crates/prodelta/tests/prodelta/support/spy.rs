//! A store that records its requests, and can interfere with them.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Get,
    Head,
    List,
    Put,
    /// The start of a multipart upload. Its parts are not seen.
    Upload,
    Copy,
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Request {
    pub(crate) kind: Kind,
    /// The path in the store, with the table's folder.
    pub(crate) path: String,
    /// The bytes read or written.
    pub(crate) bytes: u64,
}

/// Whether a hook runs before a request reaches the store, or after the store has carried it out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Before,
    After,
}

struct Hook {
    when: When,
    kind: Kind,
    path_part: String,
    action: BoxFuture<'static, Result<()>>,
}

#[derive(Clone)]
pub(crate) struct SpyStore {
    inner: Arc<dyn ObjectStore>,
    requests: Arc<Mutex<Vec<Request>>>,
    hooks: Arc<Mutex<Vec<Hook>>>,
}

impl SpyStore {
    pub(crate) fn new(inner: Arc<dyn ObjectStore>) -> Arc<Self> {
        Arc::new(Self { inner, requests: Arc::default(), hooks: Arc::default() })
    }

    /// The requests that reached the store since the last call.
    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// Runs `action` once, at the next request of `kind` whose path contains `path_part`.
    ///
    /// If it gives an error, the caller gets that in place of the reply. It may use this store.
    pub(crate) fn on_next(
        &self,
        when: When,
        kind: Kind,
        path_part: &str,
        action: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        let hook = Hook { when, kind, path_part: path_part.to_owned(), action: action.boxed() };
        self.hooks.lock().unwrap().push(hook);
    }

    /// Fails the next such request. [`When::After`] carries it out and loses the reply.
    pub(crate) fn fail_next(&self, when: When, kind: Kind, path_part: &str) {
        let error = Error::Generic { store: "spy", source: "the connection was reset".into() };
        self.on_next(when, kind, path_part, async { Err(error) });
    }

    /// Whether every hook has met its request.
    pub(crate) fn all_hooks_ran(&self) -> bool {
        self.hooks.lock().unwrap().is_empty()
    }

    async fn run_hook(&self, when: When, kind: Kind, path: &str) -> Result<()> {
        let hook = {
            let mut hooks = self.hooks.lock().unwrap();
            let due = |h: &Hook| h.when == when && h.kind == kind && path.contains(&h.path_part);
            hooks.iter().position(due).map(|at| hooks.remove(at))
        };
        match hook {
            Some(hook) => hook.action.await,
            None => Ok(()),
        }
    }

    async fn observe<T>(
        &self,
        kind: Kind,
        path: &Path,
        request: impl Future<Output = Result<T>>,
        bytes: impl FnOnce(&T) -> u64,
    ) -> Result<T> {
        self.run_hook(When::Before, kind, path.as_ref()).await?;
        let reply = request.await;
        let bytes = reply.as_ref().map_or(0, bytes);
        self.requests.lock().unwrap().push(Request { kind, path: path.to_string(), bytes });
        self.run_hook(When::After, kind, path.as_ref()).await?;
        reply
    }
}

#[async_trait]
impl ObjectStore for SpyStore {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let bytes = data.content_length() as u64;
        self.observe(Kind::Put, path, self.inner.put_opts(path, data, opts), |_| bytes).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        opts: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.observe(Kind::Upload, path, self.inner.put_multipart_opts(path, opts), |_| 0).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let kind = if options.head { Kind::Head } else { Kind::Get };
        let bytes = |got: &GetResult| match kind {
            Kind::Get => got.range.end - got.range.start,
            _ => 0,
        };
        self.observe(kind, path, self.inner.get_opts(path, options), bytes).await
    }

    /// A request for each range. Stores merge ranges that lie close, which in a small file would
    /// hide what was skipped.
    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut parts = Vec::new();
        for range in ranges {
            parts.push(self.get_range(path, range.clone()).await?);
        }
        Ok(parts)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let spy = self.clone();
        let deleted = paths.and_then(move |path| {
            let spy = spy.clone();
            async move {
                spy.observe(Kind::Delete, &path, spy.inner.delete(&path), |()| 0).await?;
                Ok(path)
            }
        });
        // Like a server, it goes on with the other files whether or not the caller waits for them.
        stream::once(deleted.collect::<Vec<_>>()).flat_map(stream::iter).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (spy, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listed = async move {
            let request = async { spy.inner.list(Some(&prefix)).try_collect::<Vec<_>>().await };
            let files = spy.observe(Kind::List, &prefix, request, |_| 0).await?;
            Ok::<_, Error>(stream::iter(files).map(Ok))
        };
        stream::once(listed).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let path = prefix.cloned().unwrap_or_default();
        self.observe(Kind::List, &path, self.inner.list_with_delimiter(prefix), |_| 0).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.observe(Kind::Copy, to, self.inner.copy_opts(from, to, options), |()| 0).await
    }
}

impl fmt::Display for SpyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Spy({})", self.inner)
    }
}

impl fmt::Debug for SpyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
