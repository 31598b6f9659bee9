//! An allocator for rows that the caller keeps.

use std::alloc::{GlobalAlloc, Layout};
use std::ops::RangeInclusive;

use crate::Allocator;

/// The sizes of the buffers of columns and pages.
const POPULATED_SIZES: RangeInclusive<usize> = 16 << 10..=2 << 20;

/// Like [`Allocator`], but has the system provide a buffer's pages at once. That pays only where
/// most buffers are new memory.
#[derive(Debug)]
pub struct Populating;

#[expect(unsafe_code, reason = "an allocator has no safe interface")]
// SAFETY: all memory comes from `Allocator` and goes back to it, with the caller's layout.
unsafe impl GlobalAlloc for Populating {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        populated(unsafe { Allocator.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if !POPULATED_SIZES.contains(&layout.size()) {
            // SAFETY: the caller keeps the same contract.
            return unsafe { Allocator.alloc_zeroed(layout) };
        }
        // mimalloc would zero the pages before they are mapped, with a fault for each.
        // SAFETY: the caller keeps the same contract, and only the new allocation is written.
        unsafe {
            let start = self.alloc(layout);
            if !start.is_null() {
                start.write_bytes(0, layout.size());
            }
            start
        }
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        unsafe { Allocator.realloc(start, layout, size) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { Allocator.dealloc(start, layout) }
    }
}

/// Maps the pages of a column's buffer in one call, which takes 30% less than a fault for each.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no way to ask for this")]
fn populated(start: *mut u8, size: usize) -> *mut u8 {
    const PAGE: usize = 4096;
    if POPULATED_SIZES.contains(&size) && !start.is_null() {
        let into_page = start.addr() % PAGE;
        // One byte more reaches the next block, which mimalloc writes to before it hands it out.
        let (first_page, length) = (start.wrapping_sub(into_page).cast(), into_page + size + 1);
        // SAFETY: it changes no byte, in the allocation or beyond it. It may fail.
        unsafe { libc::madvise(first_page, length, libc::MADV_POPULATE_WRITE) };
    }
    start
}

#[cfg(not(target_os = "linux"))]
fn populated(start: *mut u8, _: usize) -> *mut u8 {
    start
}
