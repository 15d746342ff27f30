//! Reallocation: in place where the slot, the neighbouring slabs or the OS allow, else by copying.

use super::thread::{self, pool};
use super::{checked, fast, sampling, slow, tick};
use crate::class::{Class, Route};
use crate::pages::Large;
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// Changes an allocation's layout, in place if it can. On failure the old one is intact. On success the
/// thread's meter counts the new size, whether the memory has moved or not.
///
/// # Safety
/// As for [`fast::dealloc`] with `old`, except that the caller keeps the memory if this fails.
#[inline(never)]
pub unsafe extern "C" fn realloc(ptr: *mut u8, old: Layout, new: Layout) -> Option<NonNull<u8>> {
    checked::expect_live(ptr.addr(), old);
    // SAFETY: the memory is the caller's. A new allocation cannot overlap the old one, and both hold the
    // bytes that are copied.
    unsafe {
        if let Some(resized) = resize(ptr.addr(), old, new) {
            return Some(resized);
        }
        let Some(moved) = fast::alloc(new, Limit::Ignore) else {
            // That has given back all that it could, which may have made room to grow in place.
            return resize(ptr.addr(), old, new);
        };
        copy(ptr, moved.as_ptr(), old.size().min(new.size()));
        fast::dealloc(ptr, old);
        Some(moved)
    }
}

/// Copies bytes. For a few, two moves that may overlap are quicker than a call.
///
/// # Safety
/// As for [`core::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every move lies within the `len` bytes.
    unsafe {
        let ends = |width| {
            [0, len - width].map(|at| from.add(at).copy_to_nonoverlapping(to.add(at), width))
        };
        match len {
            8..16 => _ = ends(8),
            16..32 => _ = ends(16),
            32..=64 => _ = ends(32),
            _ => from.copy_to_nonoverlapping(to, len),
        }
    }
}

/// Resizes an allocation without copying, if it can.
///
/// # Safety
/// As for [`realloc`].
#[inline(always)]
unsafe fn resize(addr: usize, old: Layout, new: Layout) -> Option<NonNull<u8>> {
    // SAFETY: the memory is the caller's, and after a success it suits the new layout.
    unsafe {
        let addr = match (Class::of(old), Class::of(new)) {
            (None, None) => resize_block(addr, old, new)?,
            (Some(from), Some(to)) if from == to => {
                // The object is where it was, so the profiler does not count it again.
                thread::with_owner(|owner| Some(tick::count(owner, new)));
                addr
            }
            _ => return None,
        };
        checked::resized(addr, new);
        // The caller's pointer may carry permission for the old size only.
        NonNull::new(pointer(addr))
    }
}

/// Resizes a large or huge block without copying, if it can, and returns its address.
///
/// # Safety
/// As for [`realloc`].
#[inline(never)]
unsafe fn resize_block(addr: usize, old: Layout, new: Layout) -> Option<usize> {
    let supply = &pool().supply;
    thread::with_owner(|owner| {
        tick::excuse(owner, new.size().saturating_sub(old.size()));
        // SAFETY: the caller owns the block, and after a success only what the new layout covers.
        let addr = unsafe {
            match (Route::of(old), Route::of(new)) {
                (Route::Large, Route::Large) => {
                    let mut block = Large::of(addr, old.size());
                    // One of the thread's own cached blocks may be what is in the way.
                    let is_resized = block.resize(supply, new)
                        || owner.enter().release_blocks() && block.resize(supply, new);
                    is_resized.then(|| sampling::forget_block(addr))?;
                    addr
                }
                (Route::Huge, Route::Huge) => {
                    // Once the block has moved, its old address may be another thread's.
                    checked::moving(addr);
                    sampling::forget_block(addr);
                    let Some((addr, added)) = pool().huge.resize(addr, (old, new), &supply.budget)
                    else {
                        checked::resized(addr, old);
                        return None;
                    };
                    pool().make_way_for_huge(added);
                    addr
                }
                _ => return None,
            }
        };
        slow::tally(old, -1);
        slow::tally(new, 1);
        if tick::count(owner, new) {
            // SAFETY: the block is the caller's, and a block is never exchanged.
            unsafe { sampling::take_sample(NonNull::new(pointer(addr))?, new, Limit::Ignore) };
        }
        Some(addr)
    })
}
