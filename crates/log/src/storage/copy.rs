//! Copying a file, within a store or between two.

use std::fs::{self, File};
use std::path::Path;

use futures::TryStreamExt;
use object_store::{ObjectStoreExt, WriteMultipart};

use super::Location;
use crate::Result;
use crate::tasks::compute;

const PARTS_IN_FLIGHT: usize = 2;

impl Location {
    /// Makes a copy at `new`, a name that no log has yet.
    pub async fn copy_to(&self, new: &Self) -> Result<()> {
        // The store would make a link, whose old time would let a vacuum delete it at once.
        if let (Some(from), Some(to)) = (self.local_path(), new.local_path()) {
            return compute(move || copy_local(&from, &to)).await.map_err(self.blame());
        }
        let copied = async {
            if self.bucket.id == new.bucket.id {
                return self.store().copy(&self.path, &new.path).await;
            }
            let mut chunks = self.store().get(&self.path).await?.into_stream();
            let mut upload = WriteMultipart::new(new.store().put_multipart(&new.path).await?);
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
        copied.await.map_err(self.blame())
    }
}

fn copy_local(from: &Path, to: &Path) -> Result<()> {
    let (mut original, folder) = (File::open(from)?, to.parent().unwrap_or(to));
    fs::create_dir_all(folder)?;
    let mut copy = File::create(to)?;
    std::io::copy(&mut original, &mut copy)?;
    copy.sync_all()?;
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
