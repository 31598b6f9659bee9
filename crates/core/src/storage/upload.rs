//! Sending a file to the store while it is being encoded.

use std::mem::take;

use bytes::Bytes;
use object_store::{ObjectStoreExt, PutPayloadMut, WriteMultipart};

use crate::storage::Location;
use crate::{ErrorKind, Result};

const PARTS_IN_FLIGHT: usize = 3;
/// Smaller pieces are joined, as each is sent with a call of its own.
const MIN_PIECE_BYTES: usize = 8 << 10;

/// A file on its way to the store. If it ends within one part, it takes one request.
#[derive(Debug)]
pub struct Upload {
    location: Location,
    part_bytes: usize,
    pending: PutPayloadMut,
    parts: Option<WriteMultipart>,
}

impl Upload {
    /// An upload to `location`, in parts of `part_bytes`. Nothing is sent yet.
    pub fn new(location: Location, part_bytes: usize) -> Self {
        Self { location, part_bytes, pending: PutPayloadMut::new(), parts: None }
    }

    /// Sends and empties `encoded`, if it fills a part.
    pub async fn drain(&mut self, encoded: &mut Vec<u8>) -> Result<()> {
        if encoded.len() < self.part_bytes {
            return Ok(());
        }
        self.push([take(encoded).into()]).await
    }

    /// Adds `bytes`, and sends what there is if it fills a part.
    pub(super) async fn push(&mut self, bytes: impl IntoIterator<Item = Bytes>) -> Result<()> {
        for piece in bytes {
            match piece.len() < MIN_PIECE_BYTES {
                true => self.pending.extend_from_slice(&piece),
                false => self.pending.push(piece),
            }
        }
        if self.pending.content_length() < self.part_bytes {
            return Ok(());
        }
        let (store, path) = (self.location.store(), self.location.path());
        let mut parts = match self.parts.take() {
            Some(parts) => parts,
            None => {
                let started =
                    store.put_multipart(path).await.map_err(self.location.with_context())?;
                WriteMultipart::new_with_chunk_size(started, self.part_bytes)
            }
        };
        if let Err(error) = parts.wait_for_capacity(PARTS_IN_FLIGHT).await {
            // A store keeps, and bills for, the parts of an upload that is simply dropped.
            drop(parts.abort().await);
            return Err(self.location.with_context()(error));
        }
        take(&mut self.pending).freeze().into_iter().for_each(|piece| parts.put(piece));
        self.parts = Some(parts);
        Ok(())
    }

    /// Ends the file with `rest`.
    pub async fn finish(mut self, rest: Vec<u8>) -> Result<()> {
        self.pending.push(rest.into());
        let rest = self.pending.freeze();
        let Some(mut parts) = self.parts else { return self.location.write(rest).await };
        rest.into_iter().for_each(|piece| parts.put(piece));
        parts.finish().await.map(drop).map_err(self.location.with_context())
    }

    /// Like [`Self::finish`], but gives false and leaves a file alone that is there and not empty.
    pub async fn finish_unless_taken(mut self, rest: Vec<u8>) -> Result<bool> {
        let location = self.location.clone();
        let is_taken = async || -> Result<bool> {
            Ok(location.head().await?.is_some_and(|existing| existing.size > 0))
        };
        if self.parts.is_some() {
            // Stores cannot make the end of an upload conditional.
            let is_taken = is_taken().await?;
            return match self.parts.take_if(|_| is_taken) {
                Some(parts) => parts.abort().await.map(|()| false).map_err(location.with_context()),
                None => self.finish(rest).await.map(|()| true),
            };
        }
        let bytes = Bytes::from(rest);
        match location.create(bytes.clone()).await {
            Ok(()) => Ok(true),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            Err(_) if is_taken().await? => Ok(false),
            Err(_) => location.write(bytes).await.map(|()| true),
        }
    }
}
