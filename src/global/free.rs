//! Frees that the fast path could not make.

use super::thread::{self, pool};
use super::{sampling, slow, tick};
use crate::class::{Class, Route};
use crate::config::SLAB;
use crate::pages::{Large, Mapping};
use crate::slab::Slot;
use core::alloc::Layout;

/// Frees anything. It takes the layout in parts, which makes a call look cheaper to the compiler.
///
/// # Safety
/// The caller gives up the memory at `addr`, whose layout has this size and alignment.
#[inline(never)]
pub unsafe extern "C" fn slowly(addr: usize, size: usize, align: usize) {
    // SAFETY: the memory is the caller's, and the layout picks the same route as it did before.
    unsafe {
        let layout = Layout::from_size_align_unchecked(size, align);
        Class::of(layout).map_or_else(|| block(addr, layout), |class| slot(addr, class))
    }
}

/// Frees a slot, whatever its slab's state is.
///
/// A slab loses its keeper here, unless the slot can be kept after all. So once another thread frees into a
/// slab, or a stack keeps overflowing, the later frees need only set their markers.
///
/// # Safety
/// The caller gives up the slot of `class` at `addr`.
#[inline(always)]
pub unsafe fn slot(addr: usize, class: Class) {
    // SAFETY: the caller's slot keeps its slab formatted while we read the state. Each branch gives the slot
    // away once, and none uses it afterwards.
    unsafe {
        let slot = Slot::at(addr, class);
        let state = slot.state().get();
        if state.is_plain() {
            return slot.mark();
        } else if state.is_hooked() {
            return crate::ring::free(slot);
        }
        if let Some(mut owner) = thread::owner()
            && state.may_keep(owner.heap().addr())
            && owner.keep(addr, class)
        {
            return;
        }
        slot.free_and_report();
    }
    tick::after_free(class.slabs());
}

/// Frees a large or huge block.
///
/// # Safety
/// The caller gives up the block of this layout at `addr`.
#[inline(never)]
unsafe extern "C" fn block(addr: usize, layout: Layout) {
    slow::tally(layout, -1);
    sampling::forget_block(addr);
    if let Route::Huge = Route::of(layout) {
        // SAFETY: the block is the caller's, and is huge.
        pool().huge.keep(unsafe { Mapping::of(addr) }, &pool().supply.budget);
    } else {
        // SAFETY: the block is the caller's, and is large.
        let block = unsafe { Large::of(addr, layout.size()) };
        let unwanted = match thread::owner() {
            Some(mut owner) if !pool().is_pressed() => owner.enter().keep_block(block),
            _ => Some(block),
        };
        let Some(block) = unwanted else { return };
        block.release(&pool().supply);
    }
    tick::after_free(layout.size() / SLAB);
}
