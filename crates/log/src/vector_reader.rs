//! Reading many deletion vectors, of which those of one commit mostly share a file.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage};
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use crate::deletion_vector::DeletionVector;

/// A remote file is read in blocks of this size, which take hardly longer than a few bytes do.
const BLOCK_BYTES: u64 = 256 << 10;
const MAX_BLOCKS: usize = 32;

/// Where a block starts, and its bytes once they have come.
type Block = ((Location, u64), Arc<OnceCell<Bytes>>);

/// Keeps the blocks that one operation has read last. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct VectorReader(Arc<Mutex<VecDeque<Block>>>);

impl VectorReader {
    /// Like [`DeletionVector::read`], with one request for the vectors that lie close together.
    pub async fn read(&self, vector: &DeletionVector, storage: &Storage) -> Result<RoaringTreemap> {
        vector.read_by(storage, |file, range| self.fetch(file, range)).await
    }

    async fn fetch(&self, file: Location, range: Range<u64>) -> Result<Bytes> {
        let start = range.start - range.start % BLOCK_BYTES;
        if range.end > start + BLOCK_BYTES || file.local_path().is_some() {
            return file.read_range(range).await;
        }
        let cell = self.block((file.clone(), start));
        let block = cell.get_or_try_init(|| file.read_range(start..start + BLOCK_BYTES)).await?;
        let within = |offset: u64| block.len().min((offset - start) as usize);
        Ok(block.slice(within(range.start)..within(range.end)))
    }

    fn block(&self, place: (Location, u64)) -> Arc<OnceCell<Bytes>> {
        let mut blocks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = blocks.iter().position(|(other, _)| *other == place);
        let block = known.and_then(|at| blocks.remove(at)).unwrap_or((place, Arc::default()));
        blocks.truncate(MAX_BLOCKS - 1);
        blocks.push_front(block.clone());
        block.1
    }
}
