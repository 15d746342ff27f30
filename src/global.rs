//! [`Granule`]: the handle to the process's heap, and its raw calls.

use crate::class::Class;
use crate::ledger::Limit;
use crate::markers::ROW;
use crate::{checked, local, raw, slab};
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
    /// unchanged. Each object may be freed singly or in bulk.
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
        let Some(class) = Class::small(layout) else {
            let objects = core::iter::from_fn(|| raw::alloc(layout, Limit::Ignore));
            return out.iter_mut().zip(objects).map(|(out, ptr)| *out = ptr.as_ptr()).count();
        };
        let made = local::with_heap(|heap| Some(heap.alloc_many(class, out))).unwrap_or(0);
        // SAFETY: the slots are ours, and of the layout's class.
        out[..made].iter().for_each(|ptr| unsafe { checked::allocated(ptr.addr(), layout) });
        made
    }

    /// Frees objects of one layout, in any order. It is fastest where neighbours in `ptrs` are
    /// neighbours in memory, as they are from [`Granule::alloc_bulk`].
    ///
    /// # Safety
    /// Each pointer is a different live allocation that granule made with this layout.
    #[inline]
    pub unsafe fn dealloc_bulk(&self, layout: Layout, ptrs: &[*mut u8]) {
        // SAFETY: the contract.
        let singly =
            |ptrs: &[*mut u8]| ptrs.iter().for_each(|&ptr| unsafe { raw::dealloc(ptr, layout) });
        let Some(class) = Class::small(layout) else { return singly(ptrs) };
        let steps: [usize; ROW] = core::array::from_fn(|i| i * class.size());
        let (rows, rest) = ptrs.as_chunks::<ROW>();
        for row in rows {
            let first = row[0].addr();
            let gaps =
                row.iter().zip(steps).map(|(ptr, step)| ptr.addr().wrapping_sub(step) ^ first);
            if gaps.fold(0, |any, gap| any | gap) != 0 {
                singly(row);
                continue;
            }
            // SAFETY: the contract. A small slab begins with its markers, so adjacent slots are in
            // the same slab.
            unsafe {
                row.iter().for_each(|ptr| checked::freeing(ptr.addr(), layout));
                core::hint::assert_unchecked(class.is_small());
                slab::free_row(first, class);
            }
        }
        singly(rest);
    }
}

// SAFETY: `raw` returns memory that fits the layout and is the caller's alone until it is freed,
// and never unwinds.
unsafe impl GlobalAlloc for Granule {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_null(raw::alloc(layout, Limit::Ignore))
    }

    #[inline(always)]
    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { raw::dealloc(ptr, layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_null(raw::alloc_zeroed(layout))
    }

    #[inline]
    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let new = Layout::from_size_align(new_size, layout.align()).ok();
        // SAFETY: the same contract.
        or_null(new.and_then(|new| unsafe { raw::realloc(ptr, layout, new) }))
    }
}
