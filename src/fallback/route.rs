//! Allocation by layout. The system may not be asked for a size of zero, so that is refused.

use super::counts::{self, counted};
use super::ring;
use crate::types::Limit;
use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};
use std::alloc::System;

/// Allocates.
#[inline]
pub fn alloc(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    // SAFETY: the size is not zero.
    (layout.size() != 0).then(|| counted(layout, limit, || unsafe { System.alloc(layout) }))?
}

/// Allocates zeroes.
#[inline]
pub fn alloc_zeroed(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    // SAFETY: this is called only if the size is not zero.
    let zeroes = || unsafe { System.alloc_zeroed(layout) };
    (layout.size() != 0).then(|| counted(layout, limit, zeroes))?
}

/// Frees.
///
/// # Safety
/// The caller gives up memory that was allocated here with this layout.
#[inline]
pub unsafe fn dealloc(ptr: *mut u8, layout: Layout) {
    // SAFETY: the caller gives up the memory, and what is not a ring's came from the system.
    unsafe {
        if !ring::free(ptr.addr()) {
            System.dealloc(ptr, layout);
            counts::freed(layout);
        }
    }
}

/// Resizes. On failure the old allocation is as it was.
///
/// # Safety
/// The caller owns memory that was allocated here with the layout `old`, and gives it up on success.
pub unsafe fn realloc(ptr: *mut u8, old: Layout, new: Layout) -> Option<NonNull<u8>> {
    if new.size() != 0 && new.align() == old.align() && !ring::may_contain(ptr.addr()) {
        // SAFETY: the system made this allocation, and the new size is valid at its alignment.
        let resize = || unsafe { System.realloc(ptr, old, new.size()) };
        return counted(new, Limit::Ignore, resize).inspect(|_| counts::freed(old));
    }
    let moved = alloc(new, Limit::Ignore)?;
    // SAFETY: both allocations are ours and hold this many bytes, and the old one is given up.
    unsafe {
        ptr::copy_nonoverlapping(ptr, moved.as_ptr(), old.size().min(new.size()));
        dealloc(ptr, old);
    }
    Some(moved)
}

/// Fills `out` with new objects, as far as memory goes. Returns how many.
pub fn alloc_bulk(layout: Layout, out: &mut [*mut u8]) -> usize {
    for (made, out) in out.iter_mut().enumerate() {
        let Some(ptr) = alloc(layout, Limit::Ignore) else { return made };
        *out = ptr.as_ptr();
    }
    out.len()
}

/// Frees objects.
///
/// # Safety
/// The caller gives up these allocations, each of which was made here with this layout.
pub unsafe fn dealloc_bulk(layout: Layout, ptrs: &[*mut u8]) {
    for &ptr in ptrs {
        // SAFETY: the caller gives up each one, and it has this layout.
        unsafe { dealloc(ptr, layout) };
    }
}
