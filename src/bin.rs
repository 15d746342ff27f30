//! The sweep: how a heap turns one class's slab in hand into runs.

use crate::class::Class;
use crate::geometry::{GROUP, HOT_BYTES, YIELD_DIVISOR};
use crate::run::Run;
use crate::slab::{HeldSlab, OpenSlab};
use core::num::NonZeroU8;

/// One heap's sweep through the slabs of one class.
#[derive(Default)]
pub struct Bin {
    hand: Option<OpenSlab>,
    /// Slots found in the slab in hand.
    found: u32,
    /// By how many slots recent sweeps fell short of a worthwhile yield.
    debt: u32,
    /// The next group to scan.
    next: u8,
    /// One more than the first group of this sweep that was mostly free.
    anchor: Option<NonZeroU8>,
}

/// Whether `count` slots are most of this group.
#[inline(always)]
fn is_most(count: u32, class: Class, group: usize) -> bool {
    4 * count as usize >= 3 * class.slots_in(group)
}

impl Bin {
    /// Reserves the next free slots of the slab in hand, if it has any left.
    ///
    /// # Safety
    /// Every slab given to this bin is of `class`.
    #[inline(always)]
    pub unsafe fn sweep(&mut self, class: Class) -> Option<Run> {
        let slab = self.hand.as_ref()?.held();
        let (mut group, groups) = (self.next as usize, class.groups());
        // SAFETY: the class is right by the contract, and each group is below `groups`.
        let slots = |group| unsafe { slab.slots(class, group) };
        let mut free = 0;

        // Temporaries are free again by now, and still in cache: go back to them. The looks grow
        // rarer with distance, since each may pull a line away from a thread that is freeing.
        if let Some(anchor) = self.anchor.map(|after| after.get() as usize - 1) {
            let walked = group - anchor;
            let due = walked & (walked - 1) == 0 && walked * GROUP * class.size() > HOT_BYTES;
            if due || group == groups {
                let again = slots(anchor).free();
                if again == u64::MAX || is_most(again.count_ones(), class, anchor) {
                    (group, free) = (anchor + 1, again);
                }
            }
        }
        while free == 0 {
            if group == groups {
                return None;
            }
            free = slots(group).free();
            group += 1;
        }

        let count = if free == u64::MAX { 64 } else { free.count_ones() };
        if self.anchor.is_none() && is_most(count, class, group - 1) {
            self.anchor = NonZeroU8::new(group as u8);
        }
        self.next = group as u8;
        self.found = self.found.saturating_add(count);
        // SAFETY: we hold the slab, and have just seen these slots free.
        Some(unsafe { slots(group - 1).take(free) })
    }

    /// Lets go of a slab whose sweep has ended. Returns whether it yielded a whole slab's worth.
    pub fn finish(&mut self, class: Class) -> bool {
        let Some(slab) = self.hand.take() else { return false };
        slab.close();
        let expected = class.slots().div_ceil(YIELD_DIVISOR) as u32;
        self.debt = self.debt.saturating_add(expected).saturating_sub(self.found);
        self.found as usize >= class.slots()
    }

    /// Starts on another slab.
    pub fn start(&mut self, slab: HeldSlab) {
        debug_assert!(self.hand.is_none());
        *self = Bin { hand: Some(slab.open()), debt: self.debt, ..Bin::default() };
    }

    /// Whether sweeping this class's `slabs` slabs has been too poor for too long, so that an empty
    /// slab is worth its memory.
    pub fn is_starved(&self, class: Class, slabs: usize) -> bool {
        self.debt as usize > slabs.saturating_mul(class.slots()) / YIELD_DIVISOR
    }

    /// Sends the slab in hand home, part swept.
    pub fn give_up(&mut self) {
        if let Some(slab) = self.hand.take() {
            slab.shut().go_home();
        }
    }

    /// Forgets the debt, for when memory is short.
    pub fn forgive(&mut self) {
        self.debt = 0;
    }
}
