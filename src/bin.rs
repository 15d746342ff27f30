//! The sweep: how a heap turns one class's slab in hand into runs.

use crate::class::Class;
use crate::geometry::{GROUP, HOT_BYTES, YIELD_DIVISOR};
use crate::run::Run;
use crate::slab::{HeldSlab, OpenSlab};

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
    anchor: Option<core::num::NonZeroU8>,
}

/// The number of slots in `bits`, and whether that is most of its group.
#[inline(always)]
fn measure(bits: u64, class: Class, group: usize) -> (u32, bool) {
    if bits == u64::MAX {
        return (64, true);
    }
    let count = bits.count_ones();
    (count, 4 * count as usize >= 3 * class.slots_in(group))
}

impl Bin {
    /// Reserves the next free slots of the slab in hand, if it has any left.
    ///
    /// # Safety
    /// Every slab given to this bin is of `class`.
    #[inline(always)]
    pub unsafe fn sweep(&mut self, class: Class) -> Option<Run> {
        let slab = self.hand.as_ref()?.held();
        let (next, groups) = (self.next as usize, class.groups());
        let mut take = |group: usize, only_if_mostly_free: bool| {
            // SAFETY: the class is right by the contract, and the group is below `groups`.
            let slots = unsafe { slab.slots(class, group) };
            let bits = slots.free();
            let (count, mostly_free) = measure(bits, class, group);
            if bits == 0 || (only_if_mostly_free && !mostly_free) {
                return None;
            }
            self.next = group as u8 + 1;
            self.found = self.found.saturating_add(count);
            // SAFETY: we hold the slab, and have just seen these slots free.
            Some((unsafe { slots.take(bits) }, mostly_free))
        };

        // Temporaries are free again by now, and still in cache: go back to them. The looks grow
        // rarer with distance, since each may pull a line away from a thread that is freeing.
        if let Some(anchor) = self.anchor.map(|after| after.get() as usize - 1) {
            let walked = next - anchor;
            let due = walked & (walked - 1) == 0 && walked * GROUP * class.size() > HOT_BYTES;
            if (due || next == groups)
                && let Some((run, _)) = take(anchor, true)
            {
                return Some(run);
            }
        }
        for group in next..groups {
            if let Some((run, mostly_free)) = take(group, false) {
                if mostly_free && self.anchor.is_none() {
                    self.anchor = core::num::NonZeroU8::new(self.next);
                }
                return Some(run);
            }
        }
        None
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
