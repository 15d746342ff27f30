//! Large blocks: adjacent slabs from the supply.
//!
//! If they all started where their first slab does, they would all start in the same cache set. So a
//! block starts up to a page further on. One that would fill its slabs exactly then needs a page of
//! one more, which stays *thin*: the rest of it is not committed. One that has whole pages to spare
//! may skip some of them too, which spreads blocks over the sets of the TLB.

use super::budget::Budget;
use super::segment::{Segment, thin_savings};
use super::supply::{Block, Supply, Want};
use crate::config::{LINE, PAGE, SLAB};
use crate::slab::Descriptor;
use crate::sys::os;
use crate::types::Limit;
use core::alloc::Layout;

/// How far into a page the block with this serial number starts: in another line than its neighbours.
pub fn stagger(serial: usize, align: usize) -> usize {
    // An odd factor visits every line, and this one keeps near serial numbers far apart.
    (serial.wrapping_mul(25 * LINE) % PAGE) & !(align - 1)
}

/// Where in its first slab a block starts. A thin slab costs all its addresses, so it is not worth
/// having where those are scarce.
pub fn offset(serial: usize, layout: Layout, budget: &Budget) -> usize {
    // If only some blocks of a size needed the extra slab, each round of a loop would lay them out anew.
    let offset = stagger(serial, layout.align()).max(layout.align().max(LINE) % PAGE);
    let is_scarce = usize::BITS < 64 || budget.exhaustions.get() > 0;
    if is_scarce && offset > layout.size().wrapping_neg() % SLAB { 0 } else { offset }
}

/// How many bytes further on a block starts in the slabs at `addr`, where it would start at `offset`.
/// It depends on the place, so that blocks which come and go there keep touching the same pages.
pub fn skipped(addr: usize, offset: usize, layout: Layout) -> usize {
    if want(offset, layout, Limit::Ignore).thin || layout.align() > PAGE {
        return 0;
    }
    let spare = (offset + layout.size().max(1)).wrapping_neg() % SLAB / PAGE;
    addr / SLAB / (SLAB / PAGE) % (spare + 1) * PAGE
}

/// The slabs that a block of this layout needs if it starts at `offset`.
pub fn want(offset: usize, layout: Layout, limit: Limit) -> Want {
    let end = offset + layout.size().max(1);
    let slabs = end.div_ceil(SLAB);
    let thin = slabs > 1 && end - (slabs - 1) * SLAB <= PAGE;
    Want { slabs, align: layout.align().div_ceil(SLAB), limit, thin }
}

/// A large block that the holder owns, with the slabs that it lies in.
#[must_use]
pub struct Large {
    addr: usize,
    slabs: usize,
}

impl Large {
    /// Makes a block of what the supply gave for `want`.
    ///
    /// A last slab that came dirty wastes most of itself. If the program has more in large blocks than
    /// it has had of late, and is not known to come back for as much, the waste is purged.
    ///
    /// # Safety
    /// The caller gives up `block`, which was taken for `want`. `offset` is less than a slab.
    pub unsafe fn new(supply: &Supply, block: &Block, want: Want, offset: usize) -> Large {
        let large = Large { addr: block.addr + offset, slabs: want.slabs };
        let at_peak = supply.budget.count_large(want.slabs as isize);
        let large_bytes = || supply.budget.large_slabs.get() * SLAB / 2;
        let mut thin = block.thin;
        if want.thin && !thin && at_peak && supply.slab_retention.allowance() < large_bytes() {
            let (end, waste) = (large.end(), thin_savings());
            // SAFETY: the slab is ours, and the block ends in its first page.
            thin = unsafe {
                let (segment, last) = Segment::of(end - SLAB);
                segment.before_purge(last..last + 1);
                os::purge(end - waste, waste)
            };
            supply.budget.refund(if thin { waste } else { 0 });
        }
        large.set_thin(thin);
        large
    }

    /// # Safety
    /// The caller gives up the large block at `addr`, which lies in `slabs` slabs.
    #[inline(always)]
    pub unsafe fn from_parts(addr: usize, slabs: usize) -> Large {
        Large { addr, slabs }
    }

    /// # Safety
    /// The caller gives up the large block of `size` bytes at `addr`.
    #[inline(always)]
    pub unsafe fn of(addr: usize, size: usize) -> Large {
        Large { addr, slabs: (addr % SLAB + size.max(1)).div_ceil(SLAB) }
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

    /// Its committed bytes, or a little less where pages are larger than the smallest.
    #[inline(always)]
    pub fn committed(&self) -> usize {
        self.slabs * SLAB - if self.is_thin() { SLAB - PAGE } else { 0 }
    }

    #[inline(always)]
    fn end(&self) -> usize {
        (self.addr & !(SLAB - 1)) + self.slabs * SLAB
    }

    #[inline(always)]
    fn last(&self) -> &'static Descriptor {
        // SAFETY: the block lies in a segment.
        unsafe { Descriptor::of(self.end() - SLAB) }
    }

    #[inline(always)]
    fn is_thin(&self) -> bool {
        // SAFETY: the slab is the block's, which is ours.
        unsafe { self.last().is_thin() }
    }

    fn set_thin(&self, thin: bool) {
        if self.is_thin() != thin {
            // SAFETY: the slab is the block's, which is ours.
            unsafe { self.last().set_thin(thin) };
        }
    }

    /// Whether the block could be one of this layout, as it is.
    #[inline(always)]
    pub fn suits(&self, layout: Layout) -> bool {
        let want = want(self.addr % SLAB, layout, Limit::Ignore);
        want.slabs == self.slabs
            && self.addr & (layout.align() - 1) == 0
            && (want.thin || !self.is_thin())
    }

    /// Makes the block suit `layout` where it is, if the slabs after it allow. Returns whether it does.
    pub fn resize(&mut self, supply: &Supply, layout: Layout) -> bool {
        let want = want(self.addr % SLAB, layout, Limit::Ignore);
        let (end, slabs) = (self.end(), self.slabs);
        if self.addr & (layout.align() - 1) != 0 {
            return false;
        }
        if want.slabs < slabs {
            let (spare, thin) = (slabs - want.slabs, self.is_thin());
            self.set_thin(false);
            // SAFETY: these slabs are the block's, which no longer reaches them.
            unsafe { supply.release(end - spare * SLAB, spare, thin) };
        } else if want.slabs > slabs {
            // SAFETY: the block lies in a segment.
            let (segment, _) = unsafe { Segment::of(self.addr) };
            let more = Want { slabs: want.slabs - slabs, ..want };
            let Some(added) = supply.take_at(segment, end, more) else { return false };
            if !self.thicken(supply) {
                // SAFETY: we have just taken these slabs.
                unsafe { supply.release(end, more.slabs, added.thin) };
                return false;
            }
            self.slabs = want.slabs;
            self.set_thin(added.thin);
        } else {
            return want.thin || self.thicken(supply);
        }
        self.slabs = want.slabs;
        supply.budget.count_large(want.slabs as isize - slabs as isize);
        true
    }

    /// Commits all of the last slab. Returns whether the OS did.
    fn thicken(&self, supply: &Supply) -> bool {
        // SAFETY: the slab is ours.
        let commit = || unsafe { os::commit(self.end() - SLAB, SLAB) }.then_some(());
        if self.is_thin() && supply.budget.charge(thin_savings(), Limit::Ignore, commit).is_none() {
            return false;
        }
        self.set_thin(false);
        true
    }

    /// Gives the slabs back.
    pub fn release(self, supply: &Supply) {
        let thin = self.is_thin();
        self.set_thin(false);
        supply.budget.count_large(-(self.slabs as isize));
        // SAFETY: the slabs are the block's, and `self` is consumed.
        unsafe { supply.release(self.addr & !(SLAB - 1), self.slabs, thin) };
    }
}
