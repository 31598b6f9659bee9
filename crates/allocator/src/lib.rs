//! The memory allocator of our own programs. The library sets none.
//!
//! The system's allocator hands each large buffer back at once, and a scan then waits for new pages.
//! mimalloc keeps them.

mod populating;
mod settings;

use std::alloc::{GlobalAlloc, Layout};

use libmimalloc_sys as mi;

pub use self::populating::Populating;
pub use self::settings::{fit, return_memory_early};

/// As with any `malloc`, every alignment up to this one is met by a block that is at least as large.
const USUAL_ALIGNMENT: usize = 16;

/// mimalloc, which is asked for an alignment only where it would not give that anyway.
///
/// Its aligned functions take a slower path, and add padding that makes a buffer of 8,192 values a
/// quarter larger. The `mimalloc` crate always calls those.
#[derive(Debug)]
pub struct Allocator;

fn is_usual(alignment: usize, size: usize) -> bool {
    alignment <= USUAL_ALIGNMENT && alignment <= size
}

#[expect(unsafe_code, reason = "an allocator has no safe interface")]
// SAFETY: every block comes from mimalloc and goes back to it. It has the size asked for, and the
// alignment either by request or because that `is_usual`.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe {
            match is_usual(layout.align(), layout.size()) {
                true => mi::mi_malloc(layout.size()).cast(),
                false => mi::mi_malloc_aligned(layout.size(), layout.align()).cast(),
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe {
            match is_usual(layout.align(), layout.size()) {
                true => mi::mi_zalloc(layout.size()).cast(),
                false => mi::mi_zalloc_aligned(layout.size(), layout.align()).cast(),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `start` is a block of ours.
        unsafe {
            match is_usual(layout.align(), size) {
                true => mi::mi_realloc(start.cast(), size).cast(),
                false => mi::mi_realloc_aligned(start.cast(), size, layout.align()).cast(),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, _: Layout) {
        // SAFETY: the caller promises that `start` is a block of ours.
        unsafe { mi::mi_free(start.cast()) }
    }
}

#[cfg(test)]
#[expect(unsafe_code, reason = "an allocator has no safe interface")]
mod tests {
    use std::slice;

    use super::*;

    /// Holds several blocks at once, as the first in a page is aligned whatever its size.
    fn check(allocator: &impl GlobalAlloc, layout: Layout, new_size: usize) {
        let (size, is_aligned) =
            (layout.size(), |at: *mut u8| at.addr().is_multiple_of(layout.align()));
        // SAFETY: each block is used within its size, and freed once.
        unsafe {
            let zeroed = [(); 3].map(|()| allocator.alloc_zeroed(layout));
            assert!(zeroed.iter().all(|at| slice::from_raw_parts(*at, size) == vec![0; size]));
            let blocks = [zeroed, [(); 3].map(|()| allocator.alloc(layout))].concat();
            blocks.iter().for_each(|at| at.write_bytes(7, size));
            assert!(blocks.iter().copied().all(is_aligned), "{layout:?}");
            let moved = blocks.into_iter().map(|at| allocator.realloc(at, layout, new_size));
            for at in Vec::from_iter(moved) {
                assert!(is_aligned(at), "{layout:?} to {new_size}");
                assert!(slice::from_raw_parts(at, size.min(new_size)).iter().all(|it| *it == 7));
                allocator.dealloc(at, Layout::from_size_align(new_size, layout.align()).unwrap());
            }
        }
    }

    #[test]
    fn blocks_are_aligned_zeroed_and_kept_at_every_size() {
        for size in (1..=300).chain([5000, 32 << 10, (128 << 10) + 8]) {
            for alignment in [1, 8, 16, 32, 64, 128] {
                let layout = Layout::from_size_align(size, alignment).unwrap();
                for new_size in [size.div_ceil(3), size + 8, 3 * size] {
                    check(&Allocator, layout, new_size);
                    check(&Populating, layout, new_size);
                }
            }
        }
    }
}
