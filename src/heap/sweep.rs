//! The sweep: how a heap turns one class's slab in hand into runs.

use crate::class::Class;
use crate::config::{AGED_SLABS, BIG_YIELD_DIVISOR, GROUP, LOOK_BACK_BYTES, YIELD_DIVISOR};
use crate::slab::run::Run;
use crate::slab::{HeldSlab, OpenSlab, SlotGroup};
use crate::sys::sync::Relaxed;
use core::convert::identity;

/// One heap's sweep through the slabs of one class.
#[derive(Default)]
pub struct Sweep {
    hand: Option<OpenSlab>,
    /// Slots found in the slab in hand.
    found: u16,
    /// Above zero while the class counts as aged, and so has hot slabs.
    age: u8,
    /// By how many slots recent sweeps fell short of a worthwhile yield.
    debt: u32,
    /// The next group to scan.
    next: u8,
    /// The first group of this sweep that was mostly free, if `stride` is not zero.
    anchor: u8,
    /// How many groups past the anchor the sweep goes before it looks back.
    stride: u16,
}

/// A group's free slots, their number, and the group.
///
/// # Safety
/// `class` is the slab's, and has this group.
#[inline(always)]
unsafe fn scan(slab: &HeldSlab, class: Class, group: usize) -> (u64, u32, SlotGroup) {
    // SAFETY: the caller vouches for both, and uses the group while it holds the slab.
    let slots = unsafe { slab.slots(class, group) };
    let free = slots.free();
    (free, if free == u64::MAX { 64 } else { free.count_ones() }, slots)
}

fn yield_divisor(is_big: bool) -> usize {
    if is_big { BIG_YIELD_DIVISOR } else { YIELD_DIVISOR }
}

/// Whether these are most of the slots that a group of the class can have.
#[inline(always)]
fn is_most(count: u32, class: Class) -> bool {
    4 * count as usize >= 3 * class.slots().min(GROUP)
}

impl Sweep {
    /// Reserves the next free slots of the slab in hand, if it has any left.
    ///
    /// # Safety
    /// Every slab given to this sweep is of `class`.
    #[inline(always)]
    pub unsafe fn next_run(&mut self, class: Class) -> Option<Run> {
        let slab = self.hand.as_ref()?.held();
        let (mut group, anchor) = (self.next as usize, self.anchor as usize);
        let (free, count, slots) = 'found: {
            // SAFETY: the caller vouches for the class, and the slab has each group scanned.
            let scan = identity(
                #[inline(always)]
                |group| unsafe { scan(slab, class, group) },
            );
            // Temporaries are free again by now, and still in cache: go back to them. The looks
            // grow rarer with distance, since each may pull a line from a thread that is freeing.
            if self.stride != 0 && group >= class.groups().min(anchor + self.stride as usize) {
                // What another thread frees is not in this cache, and is best left to a prefetch.
                // SAFETY: the caller vouches for the class.
                if group >= class.groups() || !unsafe { slab.state_as(class) }.is_freed_elsewhere()
                {
                    let again = scan(anchor);
                    if is_most(again.1, class) {
                        group = anchor;
                        break 'found again;
                    }
                }
                self.stride = self.stride.saturating_mul(2);
            }
            while group < class.groups() {
                let found = scan(group);
                if found.0 != 0 {
                    if self.stride == 0 && is_most(found.1, class) {
                        self.anchor = group as u8;
                        self.stride = (LOOK_BACK_BYTES / GROUP / class.size() + 1) as u16;
                    }
                    break 'found found;
                }
                group += 1;
            }
            self.next = group as u8;
            return None;
        };
        self.next = group as u8 + 1;
        if self.is_aged() {
            slots.prefetch_markers();
        }
        self.found = self.found.saturating_add(count as u16);
        debug_assert_eq!(slab.free_pages().0, 0);
        // SAFETY: we hold the slab and have just seen these slots free. It was all committed when we
        // opened it, which forgot its free pages, and nobody else can reach it to look for more.
        let run = unsafe { slots.take(free) };
        Some(run.prefetching(is_most(count, class) & class.may_prefetch(group)))
    }

    /// Lets go of a slab whose sweep has ended. Adds its yield to `swept`, and returns whether that was a
    /// whole slab's worth.
    ///
    /// A class that `may_age` counts as aged while its sweeps keep finding slabs mostly live: the holes
    /// are then far apart, and the next sweep of a slab is a long way off. Frees from other threads
    /// may be a stream that is never reused there, and so do not start that.
    pub fn finish(&mut self, class: Class, is_big: bool, may_age: bool, swept: &mut u32) -> bool {
        let Some(slab) = self.hand.take() else { return false };
        let is_aged = may_age
            && 2 * self.found as usize <= class.slots()
            && (self.is_aged() || !slab.is_freed_elsewhere());
        self.age = if is_aged { AGED_SLABS } else { self.age.saturating_sub(1) };
        *swept = swept.wrapping_add(self.found.into());
        slab.held().state().swept_at.store(*swept, Relaxed);
        slab.close(self.is_hot(class));
        let expected = class.slots().div_ceil(yield_divisor(is_big)) as u32;
        self.debt = self.debt.saturating_add(expected).saturating_sub(self.found.into());
        self.found as usize >= class.slots()
    }

    fn is_hot(&self, class: Class) -> bool {
        self.is_aged() || !class.is_small()
    }

    /// Starts on another slab, for the heap whose record is at `owner`.
    ///
    /// # Safety
    /// The slab has no purged page (rule 11).
    pub unsafe fn start(&mut self, slab: HeldSlab, class: Class, owner: usize) {
        debug_assert!(self.hand.is_none() && slab.purged_bytes() == 0);
        *self = Sweep {
            hand: Some(slab.open(owner, self.is_hot(class))),
            debt: self.debt,
            age: self.age,
            ..Sweep::default()
        };
    }

    /// Whether sweeping this class's `slabs` slabs has been too poor for too long, so that an empty
    /// slab is worth its memory.
    pub fn is_starved(&self, class: Class, slabs: usize, is_big: bool) -> bool {
        self.debt as usize > slabs.saturating_mul(class.slots()) / yield_divisor(is_big)
    }

    /// Whether the class counts as aged.
    pub fn is_aged(&self) -> bool {
        self.age > 0
    }

    /// Gives up the slab in hand, part swept, and forgets the debt that it would have paid off.
    pub fn give_up(&mut self) -> Option<HeldSlab> {
        // A class that has never been used must not make its page of the record resident.
        if self.hand.is_none() && self.debt == 0 {
            return None;
        }
        self.debt = 0;
        self.hand.take().map(OpenSlab::shut)
    }
}
