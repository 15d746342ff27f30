//! The free path.

use super::HeldSlab;
use super::descriptor::{Descriptor, head_of};
use crate::class::Class;
use crate::slab::markers::{self, Marker};
use crate::sys::os;
use crate::sys::sync::Relaxed;

/// The marker of the slot at `addr`.
///
/// # Safety
/// `addr` is a slot of `class`. The marker is valid only until the slot is free.
#[inline(always)]
pub unsafe fn marker_of(addr: usize, class: Class) -> *const Marker {
    let (slab, slot) = class.locate(addr);
    // SAFETY: each slot has a marker.
    unsafe { head_of(slab, class.is_small()).1.add(slot) }
}

/// Frees a slot, from any thread.
///
/// # Safety
/// The caller owns the slot of `class` at `addr`, and gives it up.
#[inline(always)]
pub unsafe fn free(addr: usize, class: Class) {
    // SAFETY: the same contract.
    unsafe { free_adjacent(addr, 1, class) }
}

/// Frees `count` adjacent slots of one slab.
///
/// # Safety
/// As for [`free`], for each of them. There is at least one.
#[inline(always)]
pub unsafe fn free_adjacent(addr: usize, count: usize, class: Class) {
    let ((slab, slot), is_small) = (class.locate(addr), class.is_small());
    // SAFETY: the slots keep their slab formatted until their markers are set (rule 3).
    unsafe {
        let (state, markers) = head_of(slab, is_small);
        if state.wants_report() {
            return report_and_free(slab, slot, count, is_small);
        }
        markers::free_adjacent(markers.add(slot), count);
    }
}

/// # Safety
/// The caller gives up `count` slots of the slab that starts at `slab`, from `slot` on.
#[cold]
#[inline(never)]
unsafe extern "C" fn report_and_free(slab: usize, slot: usize, count: usize, is_small: bool) {
    // SAFETY: as in `free_adjacent`. Once the markers are set, only a holder touches the slab.
    unsafe {
        let (descriptor, (state, markers)) = (Descriptor::of(slab), head_of(slab, is_small));
        if is_small {
            descriptor.freed_elsewhere.store(descriptor.opened_by.get() != os::thread(), Relaxed);
        }
        let won = state.report();
        markers::free_adjacent(markers.add(slot), count);
        if won {
            HeldSlab::won(descriptor).go_home();
        }
    }
}
