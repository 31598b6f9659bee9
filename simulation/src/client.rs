//! One process's way to the bucket, on which requests are delayed and lost.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use fastrand::Rng;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use prodelta::object_store::path::Path;
use prodelta::object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::bucket::Bucket;
use crate::oracle::commit_at;
use crate::weather::{Access, Fate, delay};
use crate::world::{Shared, World};

/// Short, so that a log's listing takes several requests and other writers get in between.
const PAGE_FILES: usize = 16;
const DELETES_AT_ONCE: usize = 8;

/// Decides the fate of each request.
pub(crate) type Fates = Arc<dyn Fn(Access, &Path, &mut Rng) -> Fate + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Client(Arc<Connection>);

struct Connection {
    name: String,
    world: World,
    fates: Fates,
    rng: Shared<Rng>,
    interrupted: Notify,
    is_dead: AtomicBool,
}

impl Client {
    pub(crate) fn new(name: &str, world: &World, fates: Fates) -> Self {
        let (name, rng, world) = (name.to_owned(), Shared::new(world.new_rng()), world.clone());
        let (interrupted, is_dead) = Default::default();
        Self(Arc::new(Connection { name, world, fates, rng, interrupted, is_dead }))
    }

    /// Ends when a request has met [`Fate::Cancelled`] or [`Fate::Killed`]. That one never returns.
    pub(crate) async fn interrupted(&self) {
        self.0.interrupted.notified().await;
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.0.is_dead.load(Ordering::Relaxed)
    }

    pub(crate) async fn send<T: Send + 'static>(
        &self,
        access: Access,
        path: &Path,
        request: impl Fn(&mut Bucket) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Connection { name, world, fates, rng, interrupted, is_dead } = &*self.0;
        let (fate, [there, back]) = {
            let rng = &mut *rng.lock();
            (fates(access, path, rng), [delay(rng), delay(rng)])
        };
        sleep(there).await;
        if self.is_dead() {
            return future::pending().await;
        }
        world.diary.count(fate.name(), 1);
        world.diary.note(|| format!("{name}: {access:?} {path}: {fate:?}"));
        let bucket = world.bucket.clone();
        let apply = move || request(&mut bucket.lock());
        let reply = match fate {
            Fate::Served => apply(),
            Fate::Refused => Err(failure("the connection was refused")),
            Fate::ReplyLost => apply().err().map_or(Err(failure("no reply came")), Err),
            Fate::SentTwice => apply().and_then(|_| apply()),
            Fate::DiskFull => Err(failure("no space left on device")),
            Fate::LandsLate => {
                tokio::spawn(async move {
                    sleep(20 * back).await;
                    drop(apply());
                });
                Err(failure("the request timed out"))
            }
            Fate::Cancelled { lands } | Fate::Killed { lands } => {
                drop(lands.then(apply));
                is_dead.store(matches!(fate, Fate::Killed { .. }), Ordering::Relaxed);
                interrupted.notify_one();
                return future::pending().await;
            }
        };
        sleep(back).await;
        reply
    }

    fn pages(&self, folder: Option<&Path>, after: Path) -> BoxStream<'static, Result<ObjectMeta>> {
        let (client, folder) = (self.clone(), folder.cloned().unwrap_or_default());
        let pages = stream::try_unfold(Some(after), move |after| {
            let (client, folder) = (client.clone(), folder.clone());
            async move {
                let Some(after) = after else { return Ok::<_, Error>(None) };
                let below = folder.clone();
                let list = move |bucket: &mut Bucket| {
                    Ok(Vec::from_iter(bucket.list(&below, &after).take(PAGE_FILES).cloned()))
                };
                let page = client.send(Access::Read, &folder, list).await?;
                let next = page.get(PAGE_FILES - 1).map(|last| last.location.clone());
                Ok(Some((stream::iter(page).map(Ok), next)))
            }
        });
        pages.try_flatten().boxed()
    }
}

fn failure(cause: &'static str) -> Error {
    Error::Generic { store: "simulation", source: cause.into() }
}

#[async_trait]
impl ObjectStore for Client {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let is_commit = commit_at(path.as_ref()).is_some() || path.as_ref().contains("/_lake/log/");
        let access = if is_commit { Access::Commit } else { Access::Write };
        let (to, bytes, if_absent) =
            (path.clone(), Bytes::from(data), opts.mode == PutMode::Create);
        self.send(access, path, move |bucket| bucket.put(&to, bytes.clone(), if_absent)).await?;
        Ok(PutResult { e_tag: None, version: None, extensions: Default::default() })
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(Error::NotSupported { source: "a simulation's files fit in one request".into() })
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let from = path.clone();
        let (meta, bytes) = self.send(Access::Read, path, move |bucket| bucket.get(&from)).await?;
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|_| failure("the range lies outside the file"))?;
        let bytes = bytes.slice(range.start as usize..range.end as usize);
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        let (attributes, extensions) = Default::default();
        Ok(GetResult { payload, meta, range, attributes, extensions })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let client = self.clone();
        let deletes = paths.map_ok(move |path| {
            let (client, gone) = (client.clone(), path.clone());
            let delete = move |bucket: &mut Bucket| {
                bucket.delete(&gone);
                Ok(gone.clone())
            };
            async move { client.send(Access::Delete, &path, delete).await }
        });
        deletes.try_buffered(DELETES_AT_ONCE).boxed()
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.pages(folder, Path::ROOT)
    }

    fn list_with_offset(
        &self,
        folder: Option<&Path>,
        after: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.pages(folder, after.clone())
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        let folder = folder.cloned().unwrap_or_default();
        let (depth, below) = (folder.parts().count(), folder.clone());
        let list = move |bucket: &mut Bucket| {
            let (objects, deeper): (Vec<_>, Vec<_>) = (bucket.list(&below, &Path::ROOT).cloned())
                .partition(|file| file.location.parts().count() == depth + 1);
            let folders = deeper.iter().map(|file| file.location.parts().take(depth + 1).collect());
            let mut common_prefixes: Vec<Path> = folders.collect();
            common_prefixes.dedup();
            Ok(ListResult { common_prefixes, objects, extensions: Default::default() })
        };
        self.send(Access::Read, &folder, list).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        let (from, new) = (from.clone(), to.clone());
        self.send(Access::Write, to, move |bucket| bucket.put(&new, bucket.get(&from)?.1, false))
            .await
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
