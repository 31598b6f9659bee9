//! Buffers that are used again, so that a page lands in memory that is in the cache and need not be
//! zeroed.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

const MAX_SPARES: usize = 4;

type Buffers = Mutex<Vec<Vec<u8>>>;

#[derive(Debug, Clone, Default)]
pub(super) struct Spares(Arc<Buffers>);

/// Goes back to the spares when dropped.
struct Lent {
    bytes: Vec<u8>,
    spares: Weak<Buffers>,
}

impl Spares {
    /// The `length` bytes that `fill` writes, which must be all of them.
    pub(super) fn filled<E>(
        &self,
        length: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Bytes, E> {
        let spare = self.0.lock().ok().and_then(|mut spares| spares.pop());
        let bytes = spare.filter(|bytes| bytes.len() >= length);
        let mut bytes = bytes.unwrap_or_else(|| vec![0; length + length / 8]);
        fill(&mut bytes[..length])?;
        Ok(Bytes::from_owner(Lent { bytes, spares: Arc::downgrade(&self.0) }).slice(..length))
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(spares) = self.spares.upgrade()
            && let Ok(mut spares) = spares.lock()
            && spares.len() < MAX_SPARES
        {
            spares.push(std::mem::take(&mut self.bytes));
        }
    }
}
