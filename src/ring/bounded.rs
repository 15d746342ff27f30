//! The untyped bounded ring: a ring behind a gate.
//!
//! Its slabs have the `COUNTED` flag, and point to the gate, for as long as any slot in them is
//! live. A free sets its marker before it gives up its place, so whoever has a place has a slot.

use super::{RawRing, Slabs};
use crate::gate::{Arc, Gate};
use crate::slab::{Hook, Slot};
use crate::sys::sync::Relaxed;

/// A ring whose frees each give up a place in a gate.
pub struct RawBounded {
    ring: RawRing,
    gate: Arc<Gate<Slabs>>,
}

impl RawBounded {
    /// Puts a gate in front of an unused ring, whose plan is [`Plan::bounded`](super::Plan::bounded)
    /// for `objects`.
    pub fn new(ring: RawRing, objects: usize) -> RawBounded {
        assert!(ring.watch.is_none() && ring.turns.is_unused());
        let gate = Arc::new(Gate::new(objects));
        for state in ring.slabs.states() {
            state.ring.store(Arc::as_ptr(&gate).cast_mut().cast(), Relaxed);
            state.hook(Hook::Counted);
        }
        RawBounded { ring, gate }
    }

    /// The slots, each of which is for a caller that has taken a place.
    #[inline(always)]
    pub fn ring(&self) -> &RawRing {
        &self.ring
    }

    /// The places.
    #[inline(always)]
    pub fn gate(&self) -> &Gate<Slabs> {
        &self.gate
    }

    /// Frees a slot, and gives up its place.
    ///
    /// # Safety
    /// The slot's slab has the `COUNTED` flag.
    #[inline(never)]
    pub unsafe fn free(slot: Slot) {
        let gate = slot.state().ring.load(Relaxed).cast();
        slot.mark();
        // SAFETY: the slot was live when we read its slab's pointer, so that is the gate in which it had
        // a place. The ring keeps the gate until it closes it.
        unsafe { Gate::<Slabs>::leave_raw(gate) };
    }
}

impl Drop for RawBounded {
    /// The slabs that are in use stay with the gate, since a free into them will look for it.
    fn drop(&mut self) {
        Gate::close(&self.gate, self.ring.take_used_slabs());
    }
}
