//! The supply: every segment, and the slabs in them that nobody owns.
//!
//! Clearing a slab's bits makes the caller its owner, whether to use it or to purge it (rule 7).
//! Free neighbours are adjacent bits, so they coalesce without any work.

use super::atlas;
use super::bitmap::{Kind, SlabSet, pieces};
use super::budget::Budget;
use super::holes::{self, Holes};
use super::retention::Retention;
use super::segment::{BODY, Claim, Segment, thin_savings};
use crate::class::Class;
use crate::config::{MAX_SEGMENTS, SEGMENT, SEGMENT_SLABS, SLAB, WIDE_SLABS};
use crate::sys::sync::{Acquire, Array, AtomicPtr, Relaxed, Release, hint};
use crate::sys::{os, poison};
use crate::types::{HugePages, Limit};
use core::ops::Range;
use core::ptr;
use crossbeam_utils::CachePadded;

/// A request for adjacent slabs.
#[derive(Clone, Copy)]
pub struct Want {
    /// How many: at least one, and fewer than a segment has.
    pub slabs: usize,
    /// Their alignment in slabs: a power of two.
    pub align: usize,
    /// Whether the soft limit applies.
    pub limit: Limit,
    /// Whether only the first page of the last slab is needed.
    pub thin: bool,
}

impl Want {
    /// So many slabs, anywhere.
    pub fn slabs(slabs: usize, limit: Limit) -> Want {
        Want { slabs, align: 1, limit, thin: false }
    }

    /// The memory for one slab of `class`.
    pub fn slab(class: Class, limit: Limit) -> Want {
        Want { align: class.slabs(), ..Want::slabs(class.slabs(), limit) }
    }
}

/// Adjacent committed slabs that the receiver owns.
#[must_use]
pub struct Block {
    /// Where they start.
    pub addr: usize,
    /// Whether only the first page of the last slab is committed.
    pub thin: bool,
    /// Whether any of it has only just been committed.
    pub is_fresh: bool,
    /// Those of the segment's slabs that are part of the block and may not be zero.
    stale: SlabSet,
}

impl Block {
    /// Whether every byte is known to be zero.
    pub fn is_zero(&self) -> bool {
        self.stale.is_empty()
    }

    /// Zeroes these bytes, without touching slabs that are known to be zero.
    ///
    /// # Safety
    /// The caller still owns the block, and the bytes are committed.
    pub unsafe fn zero(&self, bytes: Range<usize>) {
        let segment = self.addr & !(SEGMENT - 1);
        for slabs in self.stale.ranges() {
            let start = bytes.start.max(segment + slabs.start * SLAB);
            let len = bytes.end.min(segment + slabs.end * SLAB).saturating_sub(start);
            // SAFETY: these bytes are among the caller's.
            unsafe { ptr::with_exposed_provenance_mut::<u8>(start).write_bytes(0, len) };
        }
    }
}

/// The slab supply.
#[derive(Default)]
#[repr(C)]
pub struct Supply {
    /// The count of what is committed, here and in huge blocks.
    pub budget: CachePadded<Budget>,
    /// How long free slabs are kept.
    pub slab_retention: Retention,
    /// How long the free pages of slabs in use are kept.
    pub page_retention: Retention,
    /// Places in the table that have been handed out.
    places: CachePadded<hint::AtomicUsize>,
    /// The holes of each [`Kind`].
    holes: [Holes; 2],
    /// A place is null until its segment is ready.
    table: Array<AtomicPtr<Segment>, MAX_SEGMENTS>,
}

impl Supply {
    /// One more than the highest index of a segment.
    pub fn places(&self) -> usize {
        self.places.load(Relaxed)
    }

    /// The segment with this index.
    pub fn segment(&self, index: usize) -> Option<&'static Segment> {
        // SAFETY: a place is null or a `&'static Segment`, stored with Release.
        unsafe { self.table[index].load(Acquire).as_ref() }
    }

    /// Every segment.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &'static Segment> {
        (0..self.places()).filter_map(|index| self.segment(index))
    }

    /// Committed bytes in free slabs.
    pub fn purgeable(&self) -> usize {
        self.segments().map(Segment::purgeable).sum()
    }

    /// Takes dirty slabs, which cost no page fault.
    pub fn reuse(&self, want: Want) -> Option<Block> {
        if want.limit == Limit::Obey && self.budget.is_over() {
            return None;
        }
        let block = self.commit(self.claim_listed(Kind::Dirty, want)?, want)?;
        // Thin slabs have been filled in. That must not raise the peak while whole ones lie unused.
        if block.is_fresh && self.budget.committed() >= self.budget.peak.get() {
            self.slab_retention.note_purge(self.purge_up_to(1));
        }
        Some(block)
    }

    /// Takes any slabs, from a new segment if need be.
    pub fn grow(&self, want: Want) -> Option<Block> {
        loop {
            let place = self.places();
            // The index knows nothing of alignment, so the longest holes may all fail such a request.
            let unlisted = || (want.align > WIDE_SLABS).then(|| self.claim_anywhere(want))?;
            if let Some(claim) = self.claim_listed(Kind::Free, want).or_else(unlisted) {
                return self.commit(claim, want);
            }
            if !self.budget.has_room((1 + want.slabs) * SLAB, want.limit) {
                return None;
            }
            if !(self.reoccupy() || self.add_segment(place, want.limit) || self.places() != place) {
                return self.commit(self.claim_anywhere(want)?, want);
            }
        }
    }

    /// Takes the slabs at `addr`, if they are free. `addr` may be the end of `segment`.
    pub fn take_at(&self, segment: &'static Segment, addr: usize, want: Want) -> Option<Block> {
        let first = addr.checked_sub(segment.addr(0))? / SLAB;
        if first + want.slabs > SEGMENT_SLABS {
            return None;
        }
        self.commit(self.claim(segment, first..first + want.slabs)?, want)
    }

    /// Takes slabs back, as dirty. The last may be thin.
    ///
    /// # Safety
    /// The caller gives up `slabs` slabs at `addr`, which are committed that far and have no class.
    pub unsafe fn release(&self, addr: usize, slabs: usize, thin: bool) {
        poison::forbid(addr, slabs * SLAB);
        // SAFETY: the caller gives them up, and the next lines correct what is said of the last.
        let mut claim = unsafe { Claim::of(addr, slabs, true) };
        let (contents, bit) = claim.last();
        contents.thin = if thin { bit } else { 0 };
        self.put(claim);
    }

    /// Lists the segment's holes, in case a race has left one out of the index.
    pub fn list_holes(&self, segment: &Segment) {
        for kind in [Kind::Free, Kind::Dirty] {
            self.holes[kind as usize].list_all(segment.index.get(), segment.slabs(kind));
        }
    }

    /// Maps a vacant segment's slabs again. Returns whether there was one.
    fn reoccupy(&self) -> bool {
        for segment in self.segments() {
            if !(segment.vacant.load(Relaxed) && segment.vacant.swap(false, Acquire)) {
                continue;
            }
            let (addr, len) = (segment.addr(BODY.start), BODY.len() * SLAB);
            if os::reoccupy(addr, len) {
                segment.start_huge_pages(self.budget.huge_pages());
                atlas::set(addr, true);
                self.budget.mapped.add(len);
                // SAFETY: clearing the flag made the slabs ours, and they are newly mapped.
                self.put(unsafe { Claim::of(addr, BODY.len(), false) });
                return true;
            }
            segment.vacant.store(true, Release);
        }
        false
    }

    /// Adds a segment at the next place, unless another thread does so first. Otherwise a crowd of
    /// threads that ran short together would add one each.
    fn add_segment(&self, place: usize, limit: Limit) -> bool {
        let wanted = || self.places.compare_exchange(place, place + 1, Relaxed, Relaxed).is_ok();
        let map = || (place < MAX_SEGMENTS).then(|| Segment::map(wanted))?;
        let Some(segment) = self.budget.charge(SLAB, limit, map) else { return false };
        self.budget.mapped.add(SEGMENT);
        if self.budget.huge_pages() == HugePages::Eager {
            segment.start_huge_pages(HugePages::Eager);
        }
        segment.index.set(place);
        atlas::set(segment.addr(0), true);
        self.table[place].store(ptr::from_ref(segment).cast_mut(), Release);
        // SAFETY: a new segment's slabs are ours, and not committed.
        self.put(unsafe { Claim::of(segment.addr(BODY.start), BODY.len(), false) });
        true
    }

    /// Claims slabs of this kind from a hole that the index knows.
    fn claim_listed(&self, kind: Kind, want: Want) -> Option<Claim> {
        let slabs_of = |index| self.segment(index).map(|it| it.slabs(kind)).unwrap_or_default();
        loop {
            let holes = &self.holes[kind as usize];
            let (index, start) = holes.find((want.slabs, want.align), self.places(), slabs_of)?;
            if let Some(claim) = self.claim(self.segment(index)?, start..start + want.slabs) {
                return Some(claim);
            }
        }
    }

    /// Claims free slabs from any hole that fits.
    #[cold]
    fn claim_anywhere(&self, want: Want) -> Option<Claim> {
        for segment in self.segments() {
            let fit = || holes::tightest(segment.slabs(Kind::Free), want.slabs, want.align).0;
            while let Some(start) = fit() {
                if let Some(claim) = self.claim(segment, start..start + want.slabs) {
                    return Some(claim);
                }
            }
        }
        None
    }

    /// Claims all of these slabs or none.
    pub(super) fn claim(&self, segment: &'static Segment, slabs: Range<usize>) -> Option<Claim> {
        let mut claim =
            Claim { segment, slabs: slabs.start..slabs.start, contents: Default::default() };
        for (chunk, mask) in pieces(slabs) {
            let Some(contents) = segment.chunks[chunk].claim(mask) else {
                if !claim.slabs.is_empty() {
                    self.put(claim);
                }
                return None;
            };
            claim.contents[chunk] = contents;
            claim.slabs.end += mask.count_ones() as usize;
        }
        Some(claim)
    }

    fn commit(&self, mut claim: Claim, want: Want) -> Option<Block> {
        let (addr, mut len) = claim.extent();
        let (last, bit) = claim.last();
        let thin = want.thin && last.dirty & !last.thin & bit == 0;
        if thin {
            len -= thin_savings();
        }
        let missing = len - claim.committed();
        let mut stale = SlabSet(claim.contents.map(|contents| contents.dirty));
        if missing > 0 {
            // SAFETY: the claim owns the slabs.
            let commit = || unsafe { os::commit(addr, len) }.then_some(());
            if self.budget.charge(missing, want.limit, commit).is_none() {
                self.put(claim);
                return None;
            }
            self.slab_retention.note_commit(missing);
            if !os::purge_zeroes() {
                pieces(claim.slabs).for_each(|(chunk, mask)| stale.0[chunk] = mask);
            }
        }
        poison::allow(addr, len);
        Some(Block { addr, thin, is_fresh: missing > 0, stale })
    }

    pub(super) fn put(&self, claim: Claim) {
        let Claim { segment, slabs, contents } = claim;
        let mut any_dirty = false;
        for (chunk, mask) in pieces(slabs.clone()) {
            // SAFETY: the claim owns the slabs and knows which are committed.
            unsafe { segment.chunks[chunk].release(mask, contents[chunk]) };
            any_dirty |= contents[chunk].dirty != 0;
        }
        for kind in [Kind::Free, Kind::Dirty].into_iter().take(1 + usize::from(any_dirty)) {
            let len = segment.slabs(kind).len_around(slabs.start);
            self.holes[kind as usize].list(segment.index.get(), len);
        }
    }
}
