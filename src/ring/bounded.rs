//! The untyped bounded ring: a ring behind a semaphore.
//!
//! Its slabs have the flag [`Hook::Counted`], and point to the semaphore, for as long as any slot in
//! them is live. A free sets its marker before it gives up its place, so whoever has a place has a slot.

use super::semaphore::Semaphore;
use super::{RawRing, Slabs};
use crate::slab::{Hook, Slot};
use crate::sys::sync::{Arc, Relaxed};

/// A ring whose frees each give up a place in a semaphore.
pub struct RawBounded {
    ring: RawRing,
    semaphore: Arc<Semaphore<Slabs>>,
}

impl RawBounded {
    /// Puts a semaphore in front of an unused ring, whose plan is [`Plan::bounded`](super::Plan::bounded)
    /// for `objects`.
    pub fn new(ring: RawRing, objects: usize) -> RawBounded {
        assert!(ring.watch.is_none() && ring.turns.is_unused());
        let semaphore = Arc::new(Semaphore::new(objects));
        for state in ring.slabs.states() {
            state.ring.store(Arc::as_ptr(&semaphore).cast_mut().cast(), Relaxed);
            state.hook(Hook::Counted);
        }
        RawBounded { ring, semaphore }
    }

    /// The slots, each of which is for a caller that has taken a place.
    #[inline(always)]
    pub fn ring(&self) -> &RawRing {
        &self.ring
    }

    /// The places.
    #[inline(always)]
    pub fn semaphore(&self) -> &Semaphore<Slabs> {
        &self.semaphore
    }

    /// Frees a slot, and gives up its place.
    ///
    /// # Safety
    /// The slot's slab has the flag [`Hook::Counted`].
    #[inline(never)]
    pub unsafe fn free(slot: Slot) {
        let semaphore = slot.state().ring.load(Relaxed).cast();
        slot.mark();
        // SAFETY: the slot was live when we read its slab's pointer, so that is the semaphore in which it had
        // a place. The ring keeps the semaphore until it closes it.
        unsafe { Semaphore::<Slabs>::leave_raw(semaphore) };
    }
}

impl Drop for RawBounded {
    /// The slabs that are in use stay with the semaphore, since a free into them will look for it.
    fn drop(&mut self) {
        Semaphore::close(&self.semaphore, self.ring.take_used_slabs());
    }
}
