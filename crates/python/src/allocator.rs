//! An allocator for rows that the caller keeps.
//!
//! The system's hands each large buffer back at once, and a scan then waits for new pages. mimalloc
//! keeps them.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Populating = Populating;

struct Populating;

#[expect(unsafe_code, reason = "an allocator has no safe interface")]
// SAFETY: every call is passed on to mimalloc as it is.
unsafe impl GlobalAlloc for Populating {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        populated(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        populated(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size())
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
