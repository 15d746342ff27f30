//! Large blocks: adjacent slabs from the supply.
//!
//! If they all started where their first slab does, they would all start in the same cache set. So a
//! block starts up to a page further on. One that would fill its slabs exactly then needs a page of the
//! next slab too, and does without if that slab is taken, or has so many committed pages that keeping them
//! would be a waste. Blocks of one size that have whole pages to spare also skip some of those, which
//! spreads them over the sets of the TLB.

use super::budget::Budget;
use super::commit::reaches;
use super::segment::Span;
use super::supply::{Supply, Want};
use crate::config::{LINE, PAGE, SEGMENT_SLABS, SLAB};
use crate::sys::{os, poison};
use crate::types::Limit;
use core::alloc::Layout;

/// How far into a page the block with this serial number starts: in another line than its neighbours.
/// It is zero only for an alignment of a page or more.
pub(super) fn stagger(serial: usize, align: usize) -> usize {
    // An odd factor visits every line, and this one keeps near serial numbers far apart.
    ((serial.wrapping_mul(25 * LINE) % PAGE) & !(align - 1)).max(align.max(LINE) % PAGE)
}

/// The slabs that a block of this size lies in, if it starts at `addr`.
#[inline(always)]
fn slabs_for(addr: usize, size: usize) -> usize {
    (addr % SLAB + size.max(1)).div_ceil(SLAB)
}

/// A block's place among those that its thread has made.
#[derive(Clone, Copy)]
pub struct Series {
    /// How many came before it.
    pub serial: usize,
    /// Whether the last had the same size. Such blocks are likely to be walked side by side.
    pub is_like_last: bool,
}

/// A large block that the holder owns, with the slabs that it lies in. All of the block's pages are
/// committed, except perhaps some in the last slab.
#[must_use]
pub struct Large {
    addr: usize,
    slabs: usize,
}

impl Large {
    /// Makes a block, from the slabs that `take` finds.
    pub fn new(
        supply: &Supply,
        (layout, series): (Layout, Series),
        (limit, zeroed): (Limit, bool),
        take: impl FnOnce(Want) -> Option<Span>,
    ) -> Option<Large> {
        let align = layout.align().div_ceil(SLAB);
        let mut span = take(Want { slabs: slabs_for(0, layout.size()), align, limit })?;
        let offset = place(supply, &mut span, layout, series);
        let slabs = span.slabs.len();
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
            && unsafe { reaches(end) || budget.commit((end - 1) & !(SLAB - 1)..end, limit).is_some() }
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

/// Chooses how far into its span a block starts, and adds the next slab to the span if it needs that.
fn place(supply: &Supply, span: &mut Span, layout: Layout, series: Series) -> usize {
    let offset = stagger(series.serial, layout.align());
    if let Some(spare) = (span.bytes().len() - layout.size().max(1)).checked_sub(offset) {
        // The pages skipped depend on the address, so blocks that come and go there touch the same ones.
        let skipped = span.addr() / SLAB / (SLAB / PAGE) % (spare / PAGE + 1) * PAGE;
        return offset + if series.is_like_last && layout.align() <= PAGE { skipped } else { 0 };
    }
    // The next slab takes up 64 KiB of addresses for one page, so we do without where they are scarce.
    let is_scarce = usize::BITS < 64 || supply.budget.exhaustions.get() > 0;
    let is_cheap = |next| span.segment.dirty_bytes(next) <= os::page_size().max(layout.size() / 16);
    let is_wanted = !is_scarce && is_cheap(span.slabs.end % SEGMENT_SLABS);
    let Some(next) = is_wanted.then(|| supply.take_after(span, 1)).flatten() else { return 0 };
    span.slabs.end = next.slabs.end;
    offset
}
