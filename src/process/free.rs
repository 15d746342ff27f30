//! Freeing by layout. The small path calls out only if the slab's flags ask for more than a marker.

#![allow(improper_ctypes_definitions, reason = "as in `route`")]

use super::thread::{self, POOL};
use super::{census, checked, sampling};
use crate::backend::huge::Mapping;
use crate::backend::large::Large;
use crate::class::{Class, Route};
use crate::config::{BIG_PROCESS, SLAB, TICKING_SLABS};
use crate::record::Record;
use crate::slab::Slot;
use crate::sys::os;
use crate::sys::sync::unlikely;
use core::alloc::Layout;

/// Frees.
///
/// # Safety
/// The caller gives up memory that was allocated here with this layout.
#[inline(always)]
pub unsafe fn dealloc(ptr: *mut u8, layout: Layout) {
    // SAFETY: the memory is the caller's, and the layout picks the same route as it did before.
    unsafe {
        checked::freeing(ptr.addr(), layout);
        match Class::small(layout) {
            Some(class) => free_small(ptr.addr(), class),
            None => {
                unlikely();
                dealloc_bigger(ptr.addr(), layout);
            }
        }
    }
}

/// # Safety
/// The caller gives up the slot of this small class at `addr`.
#[inline(always)]
pub unsafe fn free_small(addr: usize, class: Class) {
    // SAFETY: the slot is the caller's, and only one of the two branches frees it.
    unsafe {
        let slot = Slot::at(addr, class);
        if slot.state().flags().are_plain() {
            slot.mark();
        } else {
            unlikely();
            free_flagged_small(addr, class);
        }
    }
}

/// # Safety
/// As for [`free_small`].
#[inline(never)]
unsafe extern "C" fn free_flagged_small(addr: usize, class: Class) {
    // SAFETY: the class is small, and the slot is the caller's.
    unsafe {
        core::hint::assert_unchecked(class.is_small());
        free_flagged(addr, class);
    }
}

/// Frees a slot as its slab's flags say.
///
/// # Safety
/// The caller gives up the slot of `class` at `addr`.
#[inline(always)]
pub unsafe fn free_flagged(addr: usize, class: Class) {
    // SAFETY: the slot is the caller's, and the record this thread's or never leased.
    unsafe {
        let (slot, record) = (Slot::at(addr, class), thread::record());
        if slot.state().flags().are_hot() && record.keep_hot(&slot, addr, class) {
            return;
        }
        free_cold(addr, class, record);
    }
}

/// # Safety
/// As for [`free_flagged`]. The record is [`thread::record`].
#[inline(never)]
unsafe extern "C" fn free_cold(addr: usize, class: Class, record: &Record) {
    // SAFETY: the slot is the caller's.
    unsafe {
        let slot = Slot::at(addr, class);
        let flags = slot.state().flags();
        if flags.want_report() || flags.want_tick() || flags.are_hooked() {
            if flags.are_hooked() {
                return crate::ring::free(slot);
            }
            return report(addr, class, record);
        }
        slot.mark();
    }
}

/// # Safety
/// As for [`free_flagged`]. The record is [`thread::record`].
#[cold]
#[inline(never)]
unsafe extern "C" fn report(addr: usize, class: Class, record: &Record) {
    // SAFETY: the slot is the caller's.
    let slot = unsafe { Slot::at(addr, class) };
    let (number, wants_tick) =
        (slot.slab() / SLAB / class.slabs(), slot.state().flags().want_tick());
    slot.state().note_freer(record.addr());
    let was_parked = slot.report();
    POOL.relief.note_freed(Some(class), class.slabs());
    note_freed(record, was_parked.into(), wants_tick || number.is_multiple_of(TICKING_SLABS));
}

/// Sees to it that a big process does upkeep although its threads only free, or soon go quiet.
fn note_freed(record: &Record, slabs: usize, tick: bool) {
    if record.is_open() && record.pace.note_freed(slabs) {
        record.close_gate();
    }
    if tick && POOL.supply.budget.committed() >= BIG_PROCESS {
        POOL.tick(os::now_ms());
    }
}

/// This makes Rust's `dealloc` too long to inline, except where the size is known to be small. Inlined
/// into every destructor, it would keep the compiler from inlining the program's own code there.
///
/// # Safety
/// As for [`dealloc`], for a layout that is not small.
#[inline(always)]
unsafe fn dealloc_bigger(addr: usize, layout: Layout) {
    // SAFETY: the memory is the caller's, and the layout picks the same route as it did before.
    unsafe {
        let Some(class) = Class::medium(layout) else { return dealloc_whole(addr, layout) };
        core::hint::assert_unchecked(!class.is_small());
        free_flagged(addr, class);
    }
}

/// # Safety
/// As for [`dealloc`], for a layout that is neither small nor medium.
#[inline(never)]
unsafe extern "C" fn dealloc_whole(addr: usize, layout: Layout) {
    let record = thread::record();
    census::count_block(layout, -1);
    sampling::forget_block(addr);
    // SAFETY: the block is the caller's, and the record this thread's or never leased.
    unsafe {
        if let Route::Huge = Route::of(layout) {
            POOL.huge.keep(Mapping::of(addr), &POOL.supply.budget);
            POOL.relief.note_freed(None, layout.size() / SLAB);
            return note_freed(record, 1, true);
        }
        let block = Large::of(addr, layout.size());
        let unwanted = match record.try_enter() {
            Some(inside) if !POOL.relief.is_put_off() => inside.blocks().keep(block, &POOL.supply),
            _ => Some(block),
        };
        if let Some(block) = unwanted {
            let slabs = block.slabs();
            block.release(&POOL.supply);
            POOL.relief.note_freed(None, slabs);
            note_freed(record, slabs, true);
        }
    }
}
