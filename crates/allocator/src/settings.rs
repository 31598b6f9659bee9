//! Trading the allocator's speed for a lower peak of memory.

/// Hands freed memory back after a tenth of a second, and not a whole one. A write then peaks lower.
pub fn return_memory_early() {
    purge_within(100);
}

/// Keeps the allocator's own overhead small if `memory_limit` is. By default it holds over 100 MiB
/// more than is in use, which the process's 128 MiB beyond the limit have no room for.
pub fn fit(memory_limit: usize) {
    const ROOMY_BYTES: usize = 1 << 30;
    refuse_huge_pages();
    if memory_limit < ROOMY_BYTES {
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

/// Some systems give huge pages unasked. Each thread and size of block would then hold 2 MiB.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no way to set this")]
fn refuse_huge_pages() {
    const DISABLED: libc::c_ulong = 1;
    const UNUSED: libc::c_ulong = 0;
    // SAFETY: this option takes no pointers. If it fails, pages stay as they were.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, DISABLED, UNUSED, UNUSED, UNUSED) };
}

#[cfg(not(target_os = "linux"))]
fn refuse_huge_pages() {}
