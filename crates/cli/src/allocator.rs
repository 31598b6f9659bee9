//! Trading the allocator's speed for a lower peak of memory.
//!
//! Transparent huge pages, for which it asks, speed up sorts and joins. But it keeps a region for each
//! thread and size of block, and touching one then costs 2 MiB. A job that streams gains nothing for
//! that, as it uses the same memory again and again.

use futures::{StreamExt, stream};
use prodelta::{RowStream, Runtime};

/// The process does without huge pages until this is dropped.
pub(crate) struct NoHugePages {
    were_allowed: bool,
}

impl NoHugePages {
    pub(crate) fn new() -> Self {
        Self { were_allowed: allow(false) }
    }

    /// Allows them again once `runtime` holds so much memory that they add little to it.
    pub(crate) fn until_large(self, mut rows: RowStream, runtime: &Runtime) -> RowStream {
        const LARGE_BYTES: usize = 192 << 20;
        let (schema, runtime, mut deferred) = (rows.schema(), runtime.clone(), Some(self));
        let watched = stream::poll_fn(move |context| {
            deferred.take_if(|_| runtime.reserved_bytes() > LARGE_BYTES);
            rows.poll_next_unpin(context)
        });
        RowStream::new(schema, watched)
    }
}

impl Drop for NoHugePages {
    fn drop(&mut self) {
        if self.were_allowed {
            allow(true);
        }
    }
}

/// Hands freed memory back after a tenth of a second, and not a whole one. Without huge pages too, a
/// write of 6 million rows peaks a third lower.
pub(crate) fn return_memory_early() {
    purge_within(100);
}

/// Keeps the allocator's own overhead small if `memory_limit` is. By default it holds over 100 MiB
/// more than is in use, which the process's 128 MiB beyond the limit have no room for.
pub(crate) fn fit(memory_limit: usize) {
    const ROOMY_BYTES: usize = 1 << 30;
    if memory_limit < ROOMY_BYTES {
        allow(false);
        purge_within(0);
    }
}

/// Hands freed memory back to the system after at most `delay_ms`.
#[expect(unsafe_code, reason = "the allocator's settings have no safe interface")]
fn purge_within(delay_ms: std::ffi::c_long) {
    use libmimalloc_sys::{mi_option_get, mi_option_set, mi_option_t};
    /// `mi_option_purge_delay`, which the bindings do not name.
    const PURGE_DELAY_MS: mi_option_t = 15;
    // SAFETY: they load and store one aligned integer, and no other thread is at work yet.
    unsafe { mi_option_set(PURGE_DELAY_MS, mi_option_get(PURGE_DELAY_MS).min(delay_ms)) }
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
