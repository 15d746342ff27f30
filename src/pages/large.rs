//! Large blocks: adjacent slabs from the supply.
//!
//! If they all started where their first slab does, they would all start in the same cache set. So a
//! block starts up to a page further on. One that would fill its slabs exactly then needs one more
//! slab, of which only a page is committed.

use super::budget::Budget;
use super::segment::Span;
use super::supply::{Supply, Want};
use crate::config::{LINE, PAGE, SLAB};
use crate::sys::poison;
use crate::types::Limit;
use core::alloc::Layout;

/// How far into a page the block with this serial number starts: in another line than its neighbours.
/// It is zero only for an alignment of a page or more. If only some blocks of a size needed the extra
/// slab, each round of a loop would lay them out anew.
pub(super) fn stagger(serial: usize, align: usize) -> usize {
    // An odd factor visits every line, and this one keeps near serial numbers far apart.
    ((serial.wrapping_mul(25 * LINE) % PAGE) & !(align - 1)).max(align.max(LINE) % PAGE)
}

/// The slabs that a block of this size lies in, if it starts at `addr`.
#[inline(always)]
fn slabs_for(addr: usize, size: usize) -> usize {
    (addr % SLAB + size.max(1)).div_ceil(SLAB)
}

/// A large block that the holder owns, with the slabs that it lies in. All of the block's pages are
/// committed, except perhaps some in the last slab.
#[must_use]
pub struct Large {
    addr: usize,
    slabs: usize,
}

impl Large {
    /// Makes the block with this serial number, from the slabs that `take` finds.
    pub fn new(
        supply: &Supply,
        (layout, serial): (Layout, usize),
        (limit, zeroed): (Limit, bool),
        take: impl FnOnce(Want) -> Option<Span>,
    ) -> Option<Large> {
        let offset = offset(serial, layout, &supply.budget);
        let slabs = slabs_for(offset, layout.size());
        let span = take(Want { slabs, align: layout.align().div_ceil(SLAB), limit })?;
        let addr = span.addr() + offset;
        let bytes = addr..addr + layout.size().max(1);
        poison::allow(addr, layout.size());
        // SAFETY: the bytes lie in the span, which is ours.
        let committed = unsafe {
            match zeroed {
                true => supply.budget.commit_zeroed(bytes, limit),
                false => supply.budget.commit(bytes, limit),
            }
        };
        if committed.is_none() {
            supply.release(span);
        }
        committed.map(|_| Large { addr, slabs })
    }

    /// # Safety
    /// The caller gives up the large block of `size` bytes at `addr`.
    #[inline(always)]
    pub unsafe fn of(addr: usize, size: usize) -> Large {
        Large { addr, slabs: slabs_for(addr, size) }
    }

    /// # Safety
    /// The caller gives up the large block at `addr`, which lies in `slabs` slabs.
    #[inline(always)]
    pub unsafe fn from_parts(addr: usize, slabs: usize) -> Large {
        Large { addr, slabs }
    }

    /// Where the block starts.
    #[inline(always)]
    pub fn addr(&self) -> usize {
        self.addr
    }

    /// The slabs that it lies in.
    #[inline(always)]
    pub fn slabs(&self) -> usize {
        self.slabs
    }

    /// Whether the block could be one of this layout, in the same slabs. If so, it is committed that far.
    #[inline(always)]
    pub fn adapt(&self, budget: &Budget, layout: Layout, limit: Limit) -> bool {
        let end = self.addr + layout.size().max(1);
        slabs_for(self.addr, layout.size()) == self.slabs
            && self.addr & (layout.align() - 1) == 0
            // SAFETY: these bytes lie in the block's last slab, which is ours.
            && unsafe { budget.commit((end - 1) & !(SLAB - 1)..end, limit) }.is_some()
    }

    /// Makes the block suit `layout` where it is, if the slabs after it allow. Returns whether it does.
    pub fn resize(&mut self, supply: &Supply, layout: Layout) -> bool {
        let (start, slabs) = (self.addr & !(SLAB - 1), slabs_for(self.addr, layout.size()));
        if self.addr & (layout.align() - 1) != 0 {
            return false;
        }
        // SAFETY: the block's slabs are ours, and so are any that we take after them. The block gives up
        // only those that it no longer reaches.
        unsafe {
            if slabs < self.slabs {
                supply.release(Span::at(start + slabs * SLAB, self.slabs - slabs));
            } else if slabs > self.slabs {
                let own = Span::at(start, self.slabs);
                let Some(added) = supply.take_after(&own, slabs - self.slabs) else { return false };
                let bytes = added.addr() - SLAB..self.addr + layout.size();
                if supply.budget.commit(bytes, Limit::Ignore).is_none() {
                    supply.release(added);
                    return false;
                }
            } else {
                return self.adapt(&supply.budget, layout, Limit::Ignore);
            }
        }
        self.slabs = slabs;
        true
    }

    /// Gives the slabs back.
    pub fn release(self, supply: &Supply) {
        // SAFETY: the slabs are the block's, and `self` is consumed.
        supply.release(unsafe { Span::at(self.addr & !(SLAB - 1), self.slabs) });
    }
}

/// Where in its first slab a block starts. An extra slab costs all its addresses, so it is not worth
/// having where those are scarce.
fn offset(serial: usize, layout: Layout, budget: &Budget) -> usize {
    let offset = stagger(serial, layout.align());
    let is_scarce = usize::BITS < 64 || budget.exhaustions.get() > 0;
    if is_scarce && offset > layout.size().wrapping_neg() % SLAB { 0 } else { offset }
}
