//! Freeing slots by their markers.

use super::descriptor::{Descriptor, markers_of};
use super::held::HeldSlab;
use super::markers::{self, Marker};
use super::state::State;
use crate::class::Class;
use crate::config::{SEGMENT, SLAB};
use core::hint::cold_path;

/// A live slot that this thread is about to free. It keeps its slab formatted until then (rule 5).
#[must_use]
pub struct Slot {
    addr: usize,
    class: Class,
}

impl Slot {
    /// # Safety
    /// The caller owns the slot of `class` at `addr`, and lets the result stand for it.
    #[inline(always)]
    pub unsafe fn at(addr: usize, class: Class) -> Slot {
        Slot { addr, class }
    }

    /// Where the slot's slab starts.
    #[inline(always)]
    pub fn slab(&self) -> usize {
        self.class.locate(self.addr).0
    }

    /// The state of the slot's slab.
    #[inline(always)]
    pub fn state(&self) -> &State {
        // SAFETY: a slab lies in a segment.
        unsafe { &Descriptor::of_slot(self.addr, self.class).state }
    }

    /// The slot's marker, which is valid until the slot is free.
    #[inline(always)]
    pub fn marker(&self) -> *const Marker {
        let (slab, index) = self.class.locate(self.addr);
        // SAFETY: a slab starts there, and has a marker for each slot.
        unsafe { markers_of(slab, self.class.is_small()).add(index) }
    }

    /// Frees the slot with one store, which is all that it takes unless the slab wants a report.
    #[inline(always)]
    pub fn mark(self) {
        // SAFETY: the slot is ours, and `self` is consumed.
        unsafe { markers::set_adjacent(self.marker(), 1) }
    }

    /// Frees the slot, reports that, and leaves the slab without a keeper.
    #[inline(always)]
    pub fn free_and_report(self) {
        // SAFETY: the slot is ours, and `self` is consumed.
        unsafe { report_and_free(self.slab(), self.marker(), 1, true) }
    }
}

/// Frees a slot by its marker, from any thread. The keeper stays, and a ring's hook does not hear of it.
///
/// # Safety
/// The caller owns the slot of `class` at `addr`, and gives it up.
#[inline(always)]
pub unsafe fn free(addr: usize, class: Class) {
    // SAFETY: the one slot is the caller's, and is freed in one of the two ways.
    unsafe { free_adjacent(addr, 1, class, || Slot::at(addr, class).mark()) }
}

/// If the slab has a ring's hook, this leaves the slots to `if_hooked`.
///
/// # Safety
/// The caller gives up `count` adjacent slots of one slab of `class`, and at least one.
#[inline(always)]
pub(super) unsafe fn free_adjacent(
    addr: usize,
    count: usize,
    class: Class,
    if_hooked: impl FnOnce(),
) {
    // SAFETY: the slots keep their slab formatted until their markers are set (rule 3).
    unsafe {
        let first = Slot::at(addr, class);
        let state = first.state().get();
        if !(state.wants_report() || state.is_hooked()) {
            return markers::set_adjacent(first.marker(), count);
        }
        cold_path();
        if state.is_hooked() {
            if_hooked();
        } else {
            report_and_free(first.slab(), first.marker(), count, false);
        }
    }
}

/// # Safety
/// The caller gives up `count` slots of the slab that starts at `slab`, whose markers start at `first`.
#[cold]
#[inline(never)]
unsafe extern "C" fn report_and_free(
    slab: usize,
    first: *const Marker,
    count: usize,
    ends_keeping: bool,
) {
    // SAFETY: a slab lies in a segment.
    let descriptor = unsafe { Descriptor::of(slab) };
    let (before, home) = (descriptor.state.report(ends_keeping), descriptor.home());
    // SAFETY: the slots have kept their slab formatted. From here on we use it only if the report has
    // made us its holder (rule 3).
    unsafe { markers::set_adjacent(first, count) };
    let Some(home) = home else { return };
    if before.is_settled() {
        home.disturb();
    } else if before.is_parked() {
        // SAFETY: we cleared the flag (rule 1).
        let slab = unsafe { HeldSlab::at(slab) };
        // Later frees into this slab will take the fast path, which never reads the clock. A thread that only
        // frees would then never do upkeep. So if the home has at least a segment's worth of slabs, we make
        // every free into a segment's last slab read the clock.
        let bytes = slab.class().slabs() * SLAB;
        if (slab.addr() + bytes).is_multiple_of(SEGMENT) && home.slabs() >= SEGMENT / bytes {
            slab.state().start_ticking();
        }
        slab.go_home();
    }
}
