//! Transparent huge pages, for which the allocator asks.
//!
//! They spare a long scan most of its page faults. But the allocator keeps a region for each thread
//! and size of block, and touching one then costs 2 MiB, which doubles the memory of a short scan.

use futures::StreamExt;
use prodelta::RowStream;

/// The process does without huge pages until this is dropped.
pub(crate) struct Deferred {
    were_allowed: bool,
}

impl Deferred {
    pub(crate) fn new() -> Self {
        Self { were_allowed: allow(false) }
    }

    /// Allows them again once `rows` has more than one batch.
    pub(crate) fn until_long(self, rows: RowStream) -> RowStream {
        let (schema, mut deferred) = (rows.schema(), Some(self));
        let batches = rows.enumerate().map(move |(number, batch)| {
            deferred.take_if(|_| number > 0);
            batch
        });
        RowStream::new(schema, batches)
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        if self.were_allowed {
            allow(true);
        }
    }
}

/// Returns whether they were allowed before.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no way to set this")]
fn allow(allowed: bool) -> bool {
    const UNUSED: libc::c_ulong = 0;
    // SAFETY: these options take no pointers. If they fail, pages stay as they were.
    unsafe {
        let disabled = libc::prctl(libc::PR_GET_THP_DISABLE, UNUSED, UNUSED, UNUSED, UNUSED);
        libc::prctl(
            libc::PR_SET_THP_DISABLE,
            libc::c_ulong::from(!allowed),
            UNUSED,
            UNUSED,
            UNUSED,
        );
        disabled == 0
    }
}

#[cfg(not(target_os = "linux"))]
fn allow(_: bool) -> bool {
    false
}
