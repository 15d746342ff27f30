//! Cells: the adjacent slots of a ring that are reserved together.
//!
//! A flag claims a cell, for just as long as it takes to reserve the free slots in it, and stands in
//! for holding the slab (rule 2). Setting the flag is Acquire and clearing it Release, so each claim
//! sees the markers that the last one cleared.

use super::run::Run;
use crate::class::Class;
use crate::config::{GROUP, SPIN_PAUSES};
use crate::slab::{HeldSlab, SlotGroup};
use crate::sys::bits::low_bits;
use crate::sys::sync::{Acquire, AtomicBool, Relaxed, Release};
use core::ptr::with_exposed_provenance_mut as pointer;

/// Up to one group of slots.
pub struct Cell {
    slots: SlotGroup,
    mask: u64,
    claimed: AtomicBool,
}

/// Why a cell, or several, gave no slot.
#[derive(PartialEq)]
pub enum Miss {
    /// None was free.
    Full,
    /// Another thread kept the claim.
    Busy,
}

impl Cell {
    /// The cell of `len` slots from `first` on.
    ///
    /// # Safety
    /// They lie in one group of the slab, whose class this is. The slab stays held, and nothing else
    /// clears their markers, for as long as the cell is used.
    pub unsafe fn new(slab: &HeldSlab, class: Class, first: usize, len: usize) -> Cell {
        Cell {
            // SAFETY: the slab has this group, and is held while the cell is used.
            slots: unsafe { slab.slots(class, first / GROUP) },
            mask: low_bits(len) << (first % GROUP),
            claimed: AtomicBool::new(false),
        }
    }

    /// Whether every slot is free.
    pub fn is_unused(&self) -> bool {
        self.slots.free_bits() & self.mask == self.mask
    }

    /// Reserves the first free slot, and those of the rest that are in `more`. Also returns a bit
    /// for each live slot.
    #[inline(always)]
    pub fn take(&self, more: u64) -> Result<(Run, u64), Miss> {
        if self.slots.free_bits() & self.mask == 0 {
            return Err(Miss::Full);
        }
        if !self.claim() && !self.claim_soon() {
            return Err(Miss::Busy);
        }
        let free = self.slots.free_bits() & self.mask;
        let bits = free & more | free.isolate_lowest_one();
        // SAFETY: the flag gives us this cell's markers, and we have seen these free since.
        unsafe { self.slots.take(bits) };
        self.claimed.store(false, Release);
        if free == 0 {
            return Err(Miss::Full);
        }
        Ok((Run { bits, base: pointer(self.slots.base()) }, self.mask & !free))
    }

    #[inline(always)]
    fn claim(&self) -> bool {
        self.claimed.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    /// A claim lasts nanoseconds, and in a nearly full ring this may be the only cell with room.
    #[cold]
    #[cfg_attr(loom, allow(clippy::reversed_empty_ranges, reason = "the models do not spin"))]
    fn claim_soon(&self) -> bool {
        for _ in 0..SPIN_PAUSES {
            core::hint::spin_loop();
            if !self.claimed.load(Relaxed) && self.claim() {
                return true;
            }
        }
        false
    }
}
