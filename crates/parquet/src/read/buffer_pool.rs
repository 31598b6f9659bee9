//! Buffers that are used again, so that a page lands in memory that is in the cache and need not be
//! zeroed.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

const MAX_SPARES: usize = 8;
/// A smaller buffer is quicker to allocate than to borrow.
const MIN_LENT_BYTES: usize = 8 << 10;

type Buffers = Mutex<Vec<Vec<u8>>>;

#[derive(Debug, Clone, Default)]
pub(super) struct BufferPool(Arc<Buffers>);

/// Goes back to the spares when dropped.
struct Lent {
    bytes: Vec<u8>,
    buffer_pool: Weak<Buffers>,
}

impl BufferPool {
    /// The `length` bytes that `fill` writes, which must be all of them.
    pub(super) fn filled<E>(
        &self,
        length: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Bytes, E> {
        if length < MIN_LENT_BYTES {
            let mut bytes = vec![0; length];
            return fill(&mut bytes).map(|()| bytes.into());
        }
        // Text keeps its page alive, so a page must not get a buffer far larger than itself.
        let fits = |spare: &Vec<u8>| (length..2 * length).contains(&spare.len());
        let spare = self.0.lock().ok().and_then(|mut spares| {
            let last = spares.iter().rposition(fits)?;
            Some(spares.remove(last))
        });
        // The next page of a column is often a little larger.
        let mut bytes = spare.unwrap_or_else(|| vec![0; length + length / 32]);
        fill(&mut bytes[..length])?;
        Ok(Bytes::from_owner(Lent { bytes, buffer_pool: Arc::downgrade(&self.0) }).slice(..length))
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(buffer_pool) = self.buffer_pool.upgrade()
            && let Ok(mut buffer_pool) = buffer_pool.lock()
        {
            if buffer_pool.len() == MAX_SPARES {
                buffer_pool.remove(0);
            }
            buffer_pool.push(std::mem::take(&mut self.bytes));
        }
    }
}
