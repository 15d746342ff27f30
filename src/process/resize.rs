//! Reallocation: in place where the slot, the neighbouring slabs or the OS allow, else by copying.

#![allow(improper_ctypes_definitions, reason = "as in `route`")]

use super::thread::{self, POOL};
use super::{census, checked, free, route, sampling};
use crate::backend::large::Large;
use crate::class::{Class, Route, are_alike};
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::NonNull;

/// Changes an allocation's layout, in place if it can. On failure the old one is intact.
///
/// # Safety
/// As for [`free::dealloc`] with `old`, except that the caller keeps the memory if this fails.
#[inline(always)]
pub unsafe fn realloc(ptr: *mut u8, old: Layout, new: Layout) -> Option<NonNull<u8>> {
    checked::expect_live(ptr.addr(), old);
    // SAFETY: the memory is the caller's, and memory for one layout suits any that is alike.
    unsafe { if are_alike(old, new) { resized(ptr.addr(), new) } else { relocate(ptr, old, new) } }
}

/// # Safety
/// The caller's allocation is at `addr`, and suits `new`.
#[inline(always)]
unsafe fn resized(addr: usize, new: Layout) -> Option<NonNull<u8>> {
    // SAFETY: the memory is the caller's, and has room for the layout.
    unsafe { checked::resized(addr, new) };
    // The caller's pointer may carry permission for the old size only.
    NonNull::new(core::ptr::with_exposed_provenance_mut(addr))
}

/// # Safety
/// As for [`realloc`].
#[inline(never)]
unsafe extern "C" fn relocate(ptr: *mut u8, old: Layout, new: Layout) -> Option<NonNull<u8>> {
    // SAFETY: the memory is the caller's. A new allocation cannot overlap the old one, and both hold
    // the bytes that are copied.
    unsafe {
        let in_place = match (Class::small(old), Class::small(new)) {
            (Some(from), Some(to)) => (from.index() == to.index()).then_some(ptr.addr()),
            (None, None) => resize_bigger(ptr.addr(), old, new),
            _ => None,
        };
        if let Some(addr) = in_place {
            return resized(addr, new);
        }
        let Some(moved) = route::alloc(new, Limit::Ignore) else {
            // That has given back all that it could, which may have made room to grow in place.
            let addr = resize_bigger(ptr.addr(), old, new)?;
            return resized(addr, new);
        };
        moved.as_ptr().copy_from_nonoverlapping(ptr, old.size().min(new.size()));
        free::dealloc(ptr, old);
        Some(moved)
    }
}

/// Resizes an allocation without copying, if it is not small or stays in its class, and returns its address.
///
/// # Safety
/// As for [`realloc`].
#[inline(never)]
unsafe fn resize_bigger(addr: usize, old: Layout, new: Layout) -> Option<usize> {
    let supply = &POOL.supply;
    // SAFETY: the caller owns the block, and after a success only what the new layout covers. The
    // record is this thread's, or is never leased.
    let resized = unsafe {
        match (Route::of(old), Route::of(new)) {
            (Route::Slot(from), Route::Slot(to)) if from.index() == to.index() => Some(addr),
            (Route::Large, Route::Large) => {
                sampling::forget_block(addr);
                let mut block = Large::of(addr, old.size());
                // One of the thread's own hot blocks may be what is in the way.
                let make_way =
                    || thread::record().try_enter().is_some_and(|it| it.blocks().release(supply));
                (block.resize(supply, new) || make_way() && block.resize(supply, new))
                    .then_some(addr)
            }
            (Route::Huge, Route::Huge) => {
                // Once the block has moved, its old address may be another thread's.
                checked::moving(addr);
                sampling::forget_block(addr);
                let Some((addr, added)) = POOL.huge.resize(addr, (old, new), &supply.budget) else {
                    checked::resized(addr, old);
                    return None;
                };
                POOL.make_room(added);
                Some(addr)
            }
            _ => None,
        }
    }?;
    if Class::of(old).is_none() {
        census::count_block(old, -1);
        census::count_block(new, 1);
        // SAFETY: the record has been left.
        unsafe { sampling::resized_block(resized, new) };
        super::control::call_tick_hook();
    }
    Some(resized)
}
