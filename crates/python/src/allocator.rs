//! An allocator for rows that the caller keeps.
//!
//! The system's hands each large buffer back at once, and a scan then waits for new pages. mimalloc
//! keeps them, but by default asks for huge pages, with which a frame takes a third more memory.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::Once;

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: SmallPages = SmallPages;

struct SmallPages;

#[expect(unsafe_code, reason = "an allocator has no safe interface")]
// SAFETY: every call is passed on to mimalloc as it is.
unsafe impl GlobalAlloc for SmallPages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        set_up();
        // SAFETY: the caller keeps the same contract.
        populated(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        set_up();
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.realloc(start, layout, size) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.dealloc(start, layout) }
    }
}

/// Turns huge pages off before mimalloc maps its first region. The rest of the process keeps them.
#[expect(unsafe_code, reason = "the allocator's settings have no safe interface")]
fn set_up() {
    /// `mi_option_allow_thp`, which the bindings do not name.
    const ALLOW_HUGE_PAGES: libmimalloc_sys::mi_option_t = 43;
    static DONE: Once = Once::new();
    // SAFETY: it stores one aligned integer, and no thread allocates until it has.
    DONE.call_once(|| unsafe { libmimalloc_sys::mi_option_set(ALLOW_HUGE_PAGES, 0) });
}

/// Maps the pages of a column's buffer in one call, which takes 30% less than a fault for each.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no way to ask for this")]
fn populated(start: *mut u8, size: usize) -> *mut u8 {
    const PAGE: usize = 4096;
    if (32 << 10..=2 << 20).contains(&size) && !start.is_null() {
        let first_page = start.map_addr(|address| address.next_multiple_of(PAGE));
        // SAFETY: the range lies within the allocation, and no byte changes. It may fail.
        unsafe { libc::madvise(first_page.cast(), size - PAGE, libc::MADV_POPULATE_WRITE) };
    }
    start
}

#[cfg(not(target_os = "linux"))]
fn populated(start: *mut u8, _: usize) -> *mut u8 {
    start
}
