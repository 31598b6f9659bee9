//! Copying or linking a file, within a store or between two.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStoreExt, WriteMultipart};

use super::{Location, Storage};
use crate::Result;
use crate::tasks::compute;

const PARTS_IN_FLIGHT: usize = 2;
/// S3 copies no larger file in one request.
const MAX_COPY_BYTES: u64 = 5_000_000_000;
/// S3's limits on an upload.
const MIN_PART_BYTES: u64 = 5 << 20;
const MAX_PARTS: u64 = 10_000;

impl Location {
    /// Makes a copy at `new`, a name that no log has yet.
    pub async fn copy_to(&self, new: &Self) -> Result<()> {
        // The store would make a link, whose old time would let a vacuum delete it at once.
        if let (Some(from), Some(to)) = (self.local_path(), new.local_path()) {
            return compute(move || copy_local(&from, &to)).await.map_err(self.with_context());
        }
        let copied = async {
            if self.bucket.id == new.bucket.id {
                let Err(error) = self.store().copy(&self.path, &new.path).await else {
                    return Ok(());
                };
                if !self.store().head(&self.path).await.is_ok_and(|it| it.size > MAX_COPY_BYTES) {
                    return Err(error);
                }
            }
            let original = self.store().get(&self.path).await?;
            let part_bytes = original.meta.size.div_ceil(MAX_PARTS).max(MIN_PART_BYTES) as usize;
            let parts = new.store().put_multipart(&new.path).await?;
            let mut upload = WriteMultipart::new_with_chunk_size(parts, part_bytes);
            let mut chunks = original.into_stream();
            let sent = async {
                while let Some(chunk) = chunks.try_next().await? {
                    upload.wait_for_capacity(PARTS_IN_FLIGHT).await?;
                    upload.put(chunk);
                }
                Ok(())
            };
            match sent.await {
                Ok(()) => upload.finish().await.map(drop),
                // A store keeps, and bills for, the parts of an upload that is simply dropped.
                Err(error) => {
                    drop(upload.abort().await);
                    Err(error)
                }
            }
        };
        copied.await.map_err(self.with_context())
    }
}

/// Gives the first file of each pair the second as a path too, which outlasts the first: a hard link
/// on a file system, and a copy on an object store. Both are files of the store of `table`.
pub async fn link_all(table: &Storage, pairs: Vec<(Location, Location)>) -> Result<()> {
    if !table.is_local() {
        let copies = stream::iter(pairs).map(|(old, new)| async move { old.copy_to(&new).await });
        // Every copy must have ended before a failure clears them away.
        let ended: Vec<_> = copies.buffered(table.concurrency()).boxed().collect().await;
        return ended.into_iter().collect();
    }
    compute(move || {
        let mut folders = BTreeSet::new();
        for (old, new) in pairs {
            let paths = old.local_path().zip(new.local_path());
            let unusable = || crate::Error::invalid("the path is not usable").with_file(&old);
            let (from, to) = paths.ok_or_else(unusable)?;
            let folder = to.parent().unwrap_or(&to);
            if folders.insert(folder.to_owned()) {
                fs::create_dir_all(folder).map_err(new.with_context())?;
            }
            link_local(&from, &to).map_err(old.with_context())?;
        }
        folders.iter().try_for_each(|folder| sync_folder(folder))
    })
    .await
}

fn link_local(from: &Path, to: &Path) -> Result<()> {
    // A hard link to a symbolic link would keep no content.
    let from = if from.is_symlink() { &from.canonicalize()? } else { from };
    if fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    // The system links no file of another device, and often none of another user.
    let mut staged = to.as_os_str().to_owned();
    staged.push(format!("#{}", fastrand::u32(..)));
    copy_local(from, staged.as_ref())?;
    Ok(fs::rename(staged, to)?)
}

fn copy_local(from: &Path, to: &Path) -> Result<()> {
    let (mut original, folder) = (File::open(from)?, to.parent().unwrap_or(to));
    fs::create_dir_all(folder)?;
    let mut copy = File::create(to)?;
    std::io::copy(&mut original, &mut copy)?;
    copy.sync_all()?;
    sync_folder(folder)
}

pub(super) fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
