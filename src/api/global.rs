//! [`Granule`]: the handle to the process's heap, and its raw calls.

use crate::global;
use crate::types::Limit;
use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

/// A handle to the process's one granule heap.
///
/// Memory from any handle may be freed through any other, on any thread. A request that is
/// impossible, or that the OS refuses, returns null and leaves everything usable.
///
/// ```
/// #[global_allocator]
/// static ALLOC: granule::Granule = granule::Granule::new();
///
/// let greeting = String::from("hello");
/// assert!(granule::stats().committed_bytes > greeting.len());
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Granule;

#[inline(always)]
fn or_null(ptr: Option<NonNull<u8>>) -> *mut u8 {
    ptr.map_or(ptr::null_mut(), NonNull::as_ptr)
}

impl Granule {
    /// Makes a handle.
    pub const fn new() -> Granule {
        Granule
    }

    /// Fills `out` with pointers to new, uninitialised objects of one layout, and returns how many
    /// it made. That is fewer than `out.len()` only if memory ran out; the rest of `out` is then
    /// unchanged. Each object may be freed singly or in bulk. Objects of no size get a dangling
    /// pointer, which only a bulk free accepts.
    ///
    /// ```
    /// use std::alloc::Layout;
    ///
    /// let (heap, layout) = (granule::Granule::new(), Layout::new::<[u64; 4]>());
    /// let mut objects = [std::ptr::null_mut(); 256];
    /// let made = heap.alloc_bulk(layout, &mut objects);
    /// assert_eq!(made, 256);
    /// // SAFETY: these were just allocated with this layout.
    /// unsafe { heap.dealloc_bulk(layout, &objects[..made]) };
    /// ```
    #[inline]
    #[must_use = "only this many pointers are valid"]
    pub fn alloc_bulk(&self, layout: Layout, out: &mut [*mut u8]) -> usize {
        if layout.size() == 0 {
            out.fill(layout.dangling_ptr().as_ptr());
            return out.len();
        }
        global::alloc_bulk(layout, out)
    }

    /// Frees objects of one layout, in any order. It is fastest where neighbours in `ptrs` are
    /// neighbours in memory, as they are from [`Granule::alloc_bulk`].
    ///
    /// # Safety
    /// Each pointer is a different live allocation that granule made with this layout.
    #[inline]
    pub unsafe fn dealloc_bulk(&self, layout: Layout, ptrs: &[*mut u8]) {
        if layout.size() != 0 {
            // SAFETY: the caller gives up these allocations of this layout.
            unsafe { global::dealloc_bulk(layout, ptrs) }
        }
    }
}

// SAFETY: `global` returns memory that fits the layout and is the caller's alone until it is freed,
// and never unwinds.
unsafe impl GlobalAlloc for Granule {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_null(global::alloc(layout, Limit::Ignore))
    }

    #[inline(always)]
    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up memory that a handle, and so `global`, made with this layout.
        unsafe { global::dealloc(ptr, layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_null(global::alloc_zeroed(layout, Limit::Ignore))
    }

    #[inline]
    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let new = Layout::from_size_align(new_size, layout.align()).ok();
        // SAFETY: the caller owns memory that `global` made with this layout, and keeps it on failure.
        or_null(new.and_then(|new| unsafe { global::realloc(ptr, layout, new) }))
    }
}
