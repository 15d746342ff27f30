//! [`Granule`]: the handle to the process's heap, and its raw calls.

use crate::backend::budget::Limit;
use crate::class::Class;
use crate::process::{checked, resize, route, thread};
use crate::slab;
use crate::slab::markers::ROW;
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
            out.fill(route::dangling(layout).as_ptr());
            return out.len();
        }
        let Some(class) = Class::of(layout) else {
            let objects = core::iter::from_fn(|| route::alloc(layout, Limit::Ignore));
            return out.iter_mut().zip(objects).map(|(out, ptr)| *out = ptr.as_ptr()).count();
        };
        let made = thread::with_heap(|heap| Some(heap.alloc_many(class, out))).unwrap_or(0);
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
        // SAFETY: the contract. The first two arms differ in what the compiler knows of the class.
        unsafe {
            if let Some(class) = Class::small(layout) {
                free_rows(ptrs, layout, class);
            } else if let Some(class) = Class::medium(layout) {
                free_rows(ptrs, layout, class);
            } else if layout.size() != 0 {
                ptrs.iter().for_each(|&ptr| route::dealloc(ptr, layout));
            }
        }
    }
}

/// # Safety
/// As for [`Granule::dealloc_bulk`], and `class` is the layout's.
#[inline(always)]
unsafe fn free_rows(ptrs: &[*mut u8], layout: Layout, class: Class) {
    // SAFETY: the contract.
    ptrs.iter().for_each(|ptr| unsafe { checked::freeing(ptr.addr(), layout) });
    let steps: [usize; ROW] = core::array::from_fn(|i| i * class.size());
    let (rows, rest) = ptrs.as_chunks::<ROW>();
    // SAFETY: the contract.
    unsafe {
        for row in rows {
            free_row(row, &steps, class);
        }
        if !rest.is_empty() {
            free_row(rest, &steps, class);
        }
    }
}

/// # Safety
/// The caller gives up these slots of `class`: at least one, and at most [`ROW`].
#[inline(always)]
unsafe fn free_row(row: &[*mut u8], steps: &[usize; ROW], class: Class) {
    let first = row[0].addr();
    let gaps = row.iter().zip(steps).map(|(ptr, step)| ptr.addr().wrapping_sub(*step) ^ first);
    // A small slab begins with its state, so there adjacent slots are always in one slab.
    let in_one_slab = class.is_small() || class.locate(first).1 + row.len() <= class.slots();
    // SAFETY: the contract, and the tests above.
    unsafe {
        if in_one_slab && gaps.fold(0, |any, gap| any | gap) == 0 {
            slab::free_adjacent(first, row.len(), class);
        } else {
            row.iter().for_each(|ptr| slab::free(ptr.addr(), class));
        }
    }
}

// SAFETY: `raw` returns memory that fits the layout and is the caller's alone until it is freed,
// and never unwinds.
unsafe impl GlobalAlloc for Granule {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_null(route::alloc(layout, Limit::Ignore))
    }

    #[inline(always)]
    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { route::dealloc(ptr, layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_null(route::alloc_zeroed(layout))
    }

    #[inline]
    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let new = Layout::from_size_align(new_size, layout.align()).ok();
        // SAFETY: the same contract.
        or_null(new.and_then(|new| unsafe { resize::realloc(ptr, layout, new) }))
    }
}
