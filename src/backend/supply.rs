//! The supply: every segment, and the slabs in them that nobody owns.
//!
//! Clearing a slab's free bit makes the caller its owner, whether to use it or to purge it
//! (rule 7). Free neighbours are adjacent bits, so they coalesce without any work.

use crate::backend::bitmap::{Kind, SlabSet, Summary, pieces};
use crate::backend::budget::Budget;
use crate::backend::segment::{Segment, fault_huge_page};
use crate::class::Class;
use crate::config::*;
use crate::slab::HeldSlab;
use crate::sys::sync::{Acquire, AtomicPtr, Gauge, Relaxed, Release, hint};
use crate::sys::{os, poison};
use crate::types::Limit;
use core::ops::Range;
use core::ptr;
use crossbeam_utils::CachePadded;

/// A request for adjacent slabs.
#[derive(Clone, Copy)]
pub struct Want {
    /// How many: at least one, and at most [`LARGE_MAX`] bytes.
    pub slabs: usize,
    /// Their alignment in slabs: a power of two, with the same bound.
    pub align: usize,
    /// Whether the soft limit applies.
    pub limit: Limit,
    /// Whether the caller is filling memory fast enough to be worth a huge page.
    pub eager: bool,
}

impl Want {
    /// The memory for one slab of `class`.
    pub fn slab(class: Class, limit: Limit) -> Want {
        Want { slabs: class.slabs(), align: class.slabs(), limit, eager: false }
    }
}

/// Adjacent committed slabs that the receiver owns.
#[must_use]
pub struct Block {
    /// Where they start.
    pub addr: usize,
    /// Those of the segment's slabs that are part of the block and may not be zero.
    stale: SlabSet,
}

impl Block {
    /// Whether every byte is known to be zero.
    pub fn is_zero(&self) -> bool {
        self.stale.is_empty()
    }

    /// Zeroes the first `len` bytes, without touching slabs that are known to be zero.
    pub fn zero(&self, len: usize) {
        let segment = self.addr & !(SEGMENT - 1);
        for slabs in self.stale.ranges() {
            let (start, end) = (segment + slabs.start * SLAB, segment + slabs.end * SLAB);
            let len = end.min(self.addr + len).saturating_sub(start);
            // SAFETY: stale slabs are part of the block.
            unsafe { ptr::with_exposed_provenance_mut::<u8>(start).write_bytes(0, len) };
        }
    }
}

/// Slabs that the caller has claimed, and must use or put back.
#[must_use]
struct Claim {
    segment: &'static Segment,
    slabs: Range<usize>,
    /// Those that are committed.
    dirty: SlabSet,
}

/// The slab supply.
#[cfg_attr(loom, derive(Default))]
pub struct Supply {
    /// The count of what is committed, here and in huge blocks.
    pub budget: CachePadded<Budget>,
    /// Places in the table that have been handed out.
    places: hint::AtomicUsize,
    /// The segment where several slabs were last found that were not all dirty.
    last_growth: Gauge,
    /// Which segments may have slabs of each [`Kind`].
    summaries: CachePadded<[Summary; 2]>,
    /// A place is null until its segment is ready.
    table: [AtomicPtr<Segment>; MAX_SEGMENTS],
}

const BODY: Range<usize> = 1..SEGMENT_SLABS;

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
    pub fn segments(&self) -> impl Iterator<Item = &'static Segment> {
        (0..self.places()).filter_map(|index| self.segment(index))
    }

    /// Bytes in dirty slabs.
    pub fn purgeable(&self) -> usize {
        self.segments().map(|segment| segment.slabs(Kind::Dirty).count() * SLAB).sum()
    }

    /// Takes dirty slabs, which cost no page fault.
    pub fn reuse(&self, want: Want) -> Option<Block> {
        self.budget.has_room(0, want.limit).then_some(())?;
        self.commit(self.claim_fit(Kind::Dirty, want)?, want.limit)
    }

    /// Takes any slabs, from a new segment if need be.
    pub fn grow(&self, want: Want) -> Option<Block> {
        let eager = os::HUGE_PAGES
            && want.eager
            && self.budget.committed() >= HUGE_PAGES_FROM
            && self.budget.has_room(2 * CHUNK, Limit::Obey);
        loop {
            let place = self.places();
            if let Some(claim) = self.claim_fit(Kind::Free, want) {
                return self
                    .commit(if eager { self.with_huge_page(claim) } else { claim }, want.limit);
            }
            self.budget.has_room((1 + want.slabs) * SLAB, want.limit).then_some(())?;
            let added = self.reoccupy().or_else(|| self.add_segment(place, eager));
            added.or_else(|| (self.places() != place).then_some(()))?;
        }
    }

    /// Grows a block into the slabs after it, if they are free.
    ///
    /// # Safety
    /// The caller owns `slabs` slabs at `addr`.
    pub unsafe fn extend(&self, addr: usize, slabs: usize, more: usize) -> bool {
        // SAFETY: the block lies in a segment.
        let (segment, first) = unsafe { Segment::of(addr) };
        let added = first + slabs..first + slabs + more;
        added.end <= SEGMENT_SLABS
            && self
                .claim(segment, added)
                .and_then(|claim| self.commit(claim, Limit::Ignore))
                .is_some()
    }

    /// Takes slabs back, as dirty.
    ///
    /// # Safety
    /// The caller gives up `slabs` committed slabs at `addr`, none of which has a class.
    pub unsafe fn release(&self, addr: usize, slabs: usize) {
        poison::forbid(addr, slabs * SLAB);
        // SAFETY: the slabs lie in a segment.
        let (segment, first) = unsafe { Segment::of(addr) };
        self.put(Claim {
            segment,
            slabs: first..first + slabs,
            dirty: SlabSet([!0; SEGMENT_CHUNKS]),
        });
    }

    /// Takes a slab back if all its slots are free, and otherwise sends it home.
    pub fn retire(&self, slab: HeldSlab) -> bool {
        let retired = slab.retire().map_err(HeldSlab::go_home);
        // SAFETY: retiring made the memory ours and removed its class.
        retired.map(|(addr, slabs)| unsafe { self.release(addr, slabs) }).is_ok()
    }

    /// Gives those of these slabs that are still free back to the OS. Returns the bytes released.
    pub fn purge(&self, segment: &'static Segment, chunk: usize, slabs: u32) -> usize {
        let mut set = SlabSet::default();
        set.0[chunk] = slabs;
        let purge = |mut claim: Claim| {
            // SAFETY: the claim owns the slabs, which were free.
            let done =
                unsafe { os::purge(segment.addr(claim.slabs.start), claim.slabs.len() * SLAB) };
            let bytes = if done { core::mem::take(&mut claim.dirty).count() * SLAB } else { 0 };
            self.budget.refund(bytes);
            self.put(claim);
            bytes
        };
        set.ranges().filter_map(|slabs| self.claim(segment, slabs)).map(purge).sum()
    }

    /// Purges dirty slabs, highest first, until `bytes` are released. Returns the bytes released.
    pub fn purge_up_to(&self, bytes: usize) -> usize {
        let mut released = 0;
        for segment in (0..self.places()).rev().filter_map(|index| self.segment(index)) {
            for (index, chunk) in segment.chunks.iter().enumerate().rev() {
                if released >= bytes {
                    return released;
                }
                released += self.purge(segment, index, chunk.get(Kind::Dirty));
            }
        }
        released
    }

    /// Unmaps all but the header of each unused segment, for when address space has run out.
    pub fn vacate(&self) {
        for claim in self.segments().filter_map(|segment| self.claim(segment, BODY)) {
            let (addr, len) = (claim.segment.addr(BODY.start), BODY.len() * SLAB);
            // SAFETY: the claim owns the slabs, and `vacant` keeps it until `reoccupy` succeeds.
            if unsafe { os::vacate(addr, len) } {
                poison::allow(addr, len);
                self.budget.refund(claim.dirty.count() * SLAB);
                self.budget.mapped.sub(len);
                claim.segment.vacant.store(true, Release);
            } else {
                self.put(claim);
            }
        }
    }

    fn reoccupy(&self) -> Option<()> {
        let take = |segment: &&Segment| {
            segment.vacant.load(Relaxed) && segment.vacant.swap(false, Acquire)
        };
        self.segments().filter(take).find_map(|segment| {
            let (addr, len) = (segment.addr(BODY.start), BODY.len() * SLAB);
            if !os::reoccupy(addr, len) {
                segment.vacant.store(true, Release);
                return None;
            }
            os::prefer_huge_pages(addr, len, false);
            self.budget.mapped.add(len);
            self.put(Claim { segment, slabs: BODY, dirty: SlabSet::default() });
            Some(())
        })
    }

    /// Adds a segment at the next place, unless another thread does so first. Otherwise a crowd of
    /// threads that ran short together would add one each.
    fn add_segment(&self, place: usize, huge: bool) -> Option<()> {
        let entry = self.table.get(place)?;
        let wanted = || self.places.compare_exchange(place, place + 1, Relaxed, Relaxed).is_ok();
        let bytes = if huge { CHUNK } else { SLAB };
        let segment = self.budget.charge(bytes, Limit::Ignore, || Segment::map(huge, wanted))?;
        self.budget.mapped.add(SEGMENT);
        segment.index.set(place);
        entry.store(ptr::from_ref(segment).cast_mut(), Release);
        let mut dirty = SlabSet::default();
        dirty.0[0] = if huge { !0 } else { 0 };
        self.put(Claim { segment, slabs: BODY, dirty });
        Some(())
    }

    /// If a claim starts an untouched chunk, backs the chunk with a huge page and makes the rest of
    /// it dirty.
    fn with_huge_page(&self, mut claim: Claim) -> Claim {
        let Range { start, end } = claim.slabs;
        let rest = end..start + CHUNK_SLABS;
        if !start.is_multiple_of(CHUNK_SLABS) || rest.is_empty() || !claim.dirty.is_empty() {
            return claim;
        }
        if let Some(mut rest) = self.claim(claim.segment, rest) {
            if rest.dirty.is_empty() {
                self.budget.charge(CHUNK, Limit::Ignore, || Some(()));
                // SAFETY: the two claims own the chunk, and systems with huge pages need no commit.
                unsafe { fault_huge_page(claim.segment.addr(start)) };
                for part in [&mut claim, &mut rest] {
                    pieces(part.slabs.clone()).for_each(|(chunk, mask)| part.dirty.0[chunk] = mask);
                }
            }
            self.put(rest);
        }
        claim
    }

    /// Claims slabs of this kind that fit.
    fn claim_fit(&self, kind: Kind, want: Want) -> Option<Claim> {
        // Odd slabs keep full segments in the summary, so a growing heap would pass ever more of
        // them for each block. Such a search starts where the last one succeeded.
        let resume = matches!(kind, Kind::Free) && want.slabs > 1;
        loop {
            let (segment, start) =
                self.find_fit(kind, want, if resume { self.last_growth.get() } else { 0 })?;
            if let Some(claim) = self.claim(segment, start..start + want.slabs) {
                if resume {
                    self.last_growth.set(segment.index.get());
                }
                return Some(claim);
            }
        }
    }

    /// Finds the first fit for a class's slab, and the tightest of the first few for a block.
    fn find_fit(&self, kind: Kind, want: Want, from: usize) -> Option<(&'static Segment, usize)> {
        let summary = &self.summaries[kind as usize];
        let mut best: Option<(usize, &Segment, usize)> = None;
        let mut candidates = if want.slabs <= want.align { 1 } else { FIT_CANDIDATES };
        'search: for index in summary.iter(from, self.places()) {
            let Some(segment) = self.segment(index) else { continue };
            let slabs = segment.slabs(kind);
            if slabs.is_empty() {
                summary.clear(index, || !segment.slabs(kind).is_empty());
            }
            for hole in slabs.ranges() {
                let start = (hole.start + want.align - 1) & !(want.align - 1);
                if start + want.slabs <= hole.end {
                    if best.is_none_or(|(len, ..)| hole.len() < len) {
                        best = Some((hole.len(), segment, start));
                    }
                    candidates -= 1;
                    if candidates == 0 || hole.len() == want.slabs {
                        break 'search;
                    }
                }
            }
            // Once there is a fit, moving on to another segment uses up a candidate too.
            candidates -= usize::from(best.is_some());
            if candidates == 0 {
                break;
            }
        }
        best.map(|(_, segment, start)| (segment, start))
    }

    /// Claims all of these slabs or none.
    fn claim(&self, segment: &'static Segment, slabs: Range<usize>) -> Option<Claim> {
        let mut claim =
            Claim { segment, slabs: slabs.start..slabs.start, dirty: SlabSet::default() };
        for (chunk, mask) in pieces(slabs.clone()) {
            let Some(dirty) = segment.chunks[chunk].claim(mask) else {
                if !claim.slabs.is_empty() {
                    self.put(claim);
                }
                return None;
            };
            claim.dirty.0[chunk] = dirty;
            claim.slabs.end = slabs.end.min((chunk + 1) * CHUNK_SLABS);
        }
        Some(claim)
    }

    fn commit(&self, claim: Claim, limit: Limit) -> Option<Block> {
        let (addr, len) = (claim.segment.addr(claim.slabs.start), claim.slabs.len() * SLAB);
        let (mut stale, mut purged) = (SlabSet::default(), 0);
        for (chunk, mask) in pieces(claim.slabs.clone()) {
            stale.0[chunk] = if os::PURGE_ZEROES { claim.dirty.0[chunk] } else { mask };
            purged += (mask & !claim.dirty.0[chunk]).count_ones() as usize * SLAB;
        }
        // SAFETY: the claim owns the slabs.
        let commit = || unsafe { os::commit(addr, len) }.then_some(());
        if purged > 0 && self.budget.charge(purged, limit, commit).is_none() {
            self.put(claim);
            return None;
        }
        poison::allow(addr, len);
        Some(Block { addr, stale })
    }

    fn put(&self, claim: Claim) {
        for (chunk, mask) in pieces(claim.slabs) {
            // SAFETY: the claim owns the slabs and knows which are committed.
            let first =
                unsafe { claim.segment.chunks[chunk].release(mask, claim.dirty.0[chunk] & mask) };
            for (summary, _) in self.summaries.iter().zip(first).filter(|(_, first)| *first) {
                summary.set(claim.segment.index.get());
            }
        }
    }
}
