//! The supply: every segment, and the slabs in them that nobody owns.
//!
//! Clearing a slab's bits makes the caller its owner, whether to use it or to purge it (rule 7).
//! Free neighbours are adjacent bits, so they coalesce without any work.

use super::bitmap::{Kind, pieces};
use super::budget::{Budget, Use};
use super::holes::{self, Holes};
use super::segment::{BODY, Segment, Span};
use crate::class::Class;
use crate::config::{CHUNK_SLABS, MAX_SEGMENTS, SEGMENT, SEGMENT_SLABS, SLAB, WIDE_SLABS};
use crate::slab::HeldSlab;
use crate::sys::bits::{next_one, ones, stretches};
use crate::sys::sync::{
    Acquire, Array, AtomicPtr, AtomicU64, AtomicUsize, Gauge, Relaxed, Release,
};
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
}

impl Want {
    /// The memory for one slab of `class`.
    pub fn slab(class: Class, limit: Limit) -> Want {
        Want { slabs: class.slabs(), align: class.slabs(), limit }
    }
}

/// The slab supply.
#[derive(Default)]
#[repr(C)]
pub struct Supply {
    /// The count of what is committed, here and in huge blocks.
    pub budget: CachePadded<Budget>,
    /// The committed bytes of the free slabs.
    pub dirty_bytes: CachePadded<Gauge>,
    /// The indices in the table that have been handed out.
    len: AtomicUsize,
    /// Counts the attempts to use a blocked segment, so that each gets its turn.
    retries: Gauge,
    /// The segments that are vacant.
    vacancies: Gauge,
    /// A bit for each segment that may contain a listed heap. The segment's header sets and clears it.
    with_heaps: Array<AtomicU64, { MAX_SEGMENTS.div_ceil(64) }>,
    /// The holes of free slabs, and those of dirty ones.
    holes: [Holes; 2],
    /// An entry is null until its segment is ready. Storing one is Release, which publishes its header.
    table: Array<AtomicPtr<Segment>, MAX_SEGMENTS>,
}

impl Supply {
    /// One more than the highest index of a segment.
    pub fn indices(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// The segment with this index.
    pub fn segment(&self, index: usize) -> Option<&'static Segment> {
        // SAFETY: an entry is null or a `&'static Segment`, stored with Release.
        unsafe { self.table.get(index)?.load(Acquire).as_ref() }
    }

    /// Every segment.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &'static Segment> {
        (0..self.indices()).filter_map(|index| self.segment(index))
    }

    /// Takes dirty slabs, which cost few page faults or none.
    pub fn reuse(&self, want: Want) -> Option<Span> {
        self.claim_listed(Kind::Dirty, want)
    }

    /// Takes dirty slabs if there are any, and otherwise any slabs, from a new segment if need be.
    pub fn take(&self, want: Want) -> Option<Span> {
        // The index knows nothing of alignment, so the longest holes may all fail such a request.
        let unlisted = || (want.align > WIDE_SLABS).then(|| self.claim_any(Kind::Free, want))?;
        let free = || self.claim_listed(Kind::Free, want).or_else(unlisted);
        self.reuse(want).or_else(|| self.growing(want, free))
    }

    /// The index of the first segment from `from` on that may contain a listed heap.
    pub fn next_with_heaps(&self, from: usize) -> Option<usize> {
        next_one(
            self.with_heaps[..self.indices().div_ceil(64)].iter().map(|it| it.load(Relaxed)),
            from,
        )
    }

    /// Takes one slab for a heap. It is a clean one if at all possible, since nobody will purge it.
    pub fn take_for_heap(&'static self) -> Option<Span> {
        let want = Want { slabs: 1, align: 1, limit: Limit::Ignore };
        let span = self.growing(want, || self.claim_any(Kind::Clean, want))?;
        let index = span.segment.index.get();
        span.segment.header.summarize_in(&self.with_heaps[index / 64], index % 64);
        Some(span)
    }

    /// Adds segments until `claim` succeeds. If none can be added, it takes any slabs that fit.
    fn growing(&self, want: Want, claim: impl Fn() -> Option<Span>) -> Option<Span> {
        loop {
            let index = self.indices();
            if let Some(span) = claim() {
                return Some(span);
            }
            if !self.budget.has_room(want.slabs * SLAB, want.limit) {
                return None;
            }
            let is_reoccupied = self.vacancies.get() > 0 && self.reoccupy(1);
            let is_added = is_reoccupied || self.add_segment(index, want.limit);
            if !(is_added || self.indices() != index || self.reoccupy(usize::MAX)) {
                return self.claim_any(Kind::Free, want);
            }
        }
    }

    /// Takes the slabs that follow a span, if they are free.
    pub(super) fn take_after(&self, span: &Span, slabs: usize) -> Option<Span> {
        let wanted = span.slabs.end..span.slabs.end + slabs;
        (wanted.end <= SEGMENT_SLABS).then(|| self.claim(span.segment, wanted))?
    }

    /// Cuts a span that was taken for [`Want::slab`] into slots, and commits its first `slots`. Also
    /// returns whether those are known to be zero. If they cannot be committed, it gives the span back.
    pub fn format(
        &self,
        span: Span,
        (class, slots): (Class, usize),
        limit: Limit,
    ) -> Option<(HeldSlab, bool)> {
        assert!(
            span.slabs.len() == class.slabs() && span.slabs.start.is_multiple_of(class.slabs())
        );
        let end =
            span.addr() + class.offset_of(if poison::CHECKED { class.slots() } else { slots });
        // SAFETY: the span is ours and has the class's size and alignment. Its markers get committed.
        unsafe {
            let Some(is_zero) = self.budget.commit(span.addr()..end.min(span.bytes().end), limit)
            else {
                self.release(span);
                return None;
            };
            poison::allow(span.addr(), span.bytes().len());
            Some((HeldSlab::format(span.addr(), class), is_zero && !poison::CHECKED))
        }
    }

    /// Takes a slab back if all its slots are free.
    pub fn retire(&self, slab: HeldSlab) -> Result<(), HeldSlab> {
        let (addr, slabs) = slab.retire()?;
        // SAFETY: retiring made the memory ours, and removed its class (rule 5).
        self.release(unsafe { Span::at(addr, slabs) });
        Ok(())
    }

    /// Takes slabs back.
    pub fn release(&self, span: Span) {
        let (segment, committed) = (span.segment, span.committed());
        if committed > 0 {
            poison::forbid(span.addr(), span.bytes().len());
            self.dirty_bytes.add(committed);
        }
        for (chunk, slabs) in pieces(span.slabs.clone()) {
            let is_dirty = |bit: &usize| {
                let pages = segment.pages[chunk * CHUNK_SLABS + bit].get();
                segment.dirty_pages[chunk * CHUNK_SLABS + bit]
                    .store(pages.count_ones() as u8, Relaxed);
                pages != 0
            };
            let dirty = ones(slabs.into()).filter(is_dirty).fold(0, |all, bit| all | 1 << bit);
            // SAFETY: the span owns the slabs, and is consumed.
            unsafe { segment.chunks[chunk].release(slabs, dirty) };
        }
        for kind in [Kind::Free, Kind::Dirty].into_iter().take(1 + usize::from(committed > 0)) {
            let len = segment.slabs(kind).len_around(span.slabs.start);
            self.holes[kind as usize].list(segment.index.get(), len);
        }
    }

    /// Purges those of a chunk's slabs that are still free. Returns the bytes released.
    pub fn purge(&self, segment: &'static Segment, chunk: usize, slabs: u32) -> usize {
        let first = chunk * CHUNK_SLABS;
        let claim = |bits: Range<usize>| self.claim(segment, first + bits.start..first + bits.end);
        let purge = |span: Span| {
            // SAFETY: the span is ours, and nobody needs what is in a free slab (rule 7).
            let released = unsafe { self.budget.purge(span.bytes()) };
            self.release(span);
            released
        };
        stretches(slabs.into()).filter_map(claim).map(purge).sum()
    }

    /// Unmaps all but the header of each unused segment.
    pub fn vacate(&self) {
        let is_unused = |it: &&Segment| it.slabs(Kind::Free).len_around(BODY.start) == BODY.len();
        let listed = self.holes[Kind::Free as usize].listed(BODY.len(), self.indices());
        for span in listed
            .filter_map(|index| self.segment(index))
            .filter(is_unused)
            .filter_map(|it| self.claim(it, BODY))
        {
            let (addr, len) = (span.addr(), span.bytes().len());
            // What is mapped here next must not look forbidden.
            poison::allow(addr, len);
            note_mapped(addr, false);
            // SAFETY: the span owns the slabs, and `is_vacant` keeps them until `reoccupy` succeeds.
            unsafe {
                if os::vacate(addr, len) {
                    self.budget.forget(span.bytes());
                    self.budget.mapped.sub(len);
                    self.vacancies.add(1);
                    span.segment.is_vacant.swap(true, Release);
                    continue;
                }
            }
            note_mapped(addr, true);
            self.release(span);
        }
    }

    /// Lists the segment's holes, in case a race has left one out of the index.
    pub fn list_holes(&self, segment: &Segment) {
        for kind in [Kind::Free, Kind::Dirty] {
            self.holes[kind as usize].list_all(segment.index.get(), segment.slabs(kind));
        }
    }

    /// Maps a vacant segment's slabs again, and returns whether it did. Something else may have moved
    /// in. Of the segments where that has happened before, it tries no more than `most_blocked`.
    fn reoccupy(&self, most_blocked: usize) -> bool {
        let vacant = |is_blocked| {
            let fits = move |it: &&Segment| {
                it.is_vacant.load(Relaxed) && it.is_blocked.load(Relaxed) == is_blocked
            };
            self.segments().filter(fits)
        };
        let skipped = self.retries.add(1).checked_rem(vacant(true).count()).unwrap_or(0);
        let retried =
            vacant(true).skip(skipped).chain(vacant(true).take(skipped)).take(most_blocked);
        vacant(false).chain(retried).any(|segment| {
            if !segment.is_vacant.swap(false, Acquire) {
                return false;
            }
            let is_mapped = os::reoccupy(segment.addr(BODY.start), BODY.len() * SLAB);
            segment.is_blocked.store(!is_mapped, Relaxed);
            if is_mapped {
                self.vacancies.sub(1);
                os::prefer_huge_pages(segment.addr(0), SEGMENT, false);
                self.open(Span { segment, slabs: BODY });
            } else {
                segment.is_vacant.swap(true, Release);
            }
            is_mapped
        })
    }

    /// Adds a segment at the next index, unless another thread does so first. Otherwise a crowd of
    /// threads that ran short together would add one each.
    fn add_segment(&self, index: usize, limit: Limit) -> bool {
        let wanted = || self.len.compare_exchange(index, index + 1, Relaxed, Relaxed).is_ok();
        let map = || (index < MAX_SEGMENTS).then(|| Segment::map(wanted))?;
        let Some(segment) = self.budget.charge((Use::Slabs, SLAB), limit, map) else {
            return false;
        };
        self.budget.mapped.add(SLAB);
        segment.index.set(index);
        self.table[index].store(ptr::from_ref(segment).cast_mut(), Release);
        self.open(Span { segment, slabs: BODY });
        true
    }

    /// Puts the slabs of a segment that has just been mapped in the supply.
    fn open(&self, body: Span) {
        if self.budget.huge_pages() == HugePages::Eager {
            os::prefer_huge_pages(body.segment.addr(0), SEGMENT, true);
            body.segment.has_huge_pages.store(true, Relaxed);
        }
        self.budget.mapped.add(body.bytes().len());
        note_mapped(body.addr(), true);
        self.release(body);
    }

    /// Claims free or dirty slabs from a hole that the index knows.
    fn claim_listed(&self, kind: Kind, want: Want) -> Option<Span> {
        let slabs_of = |index| self.segment(index).map(|it| it.slabs(kind)).unwrap_or_default();
        loop {
            let holes = &self.holes[kind as usize];
            let (index, start) = holes.find((want.slabs, want.align), self.indices(), slabs_of)?;
            if let Some(span) = self.claim(self.segment(index)?, start..start + want.slabs) {
                return Some(span);
            }
        }
    }

    /// Claims slabs of this kind from any hole that fits.
    #[cold]
    fn claim_any(&self, kind: Kind, want: Want) -> Option<Span> {
        self.segments().rev().find_map(|segment| {
            let fit = || holes::tightest(segment.slabs(kind), want.slabs, want.align).0;
            core::iter::from_fn(fit)
                .find_map(|start| self.claim(segment, start..start + want.slabs))
        })
    }

    /// Claims all of these slabs or none.
    fn claim(&self, segment: &'static Segment, slabs: Range<usize>) -> Option<Span> {
        let mut span = Span { segment, slabs: slabs.start..slabs.start };
        for (chunk, bits) in pieces(slabs.clone()) {
            if !segment.chunks[chunk].claim(bits) {
                break;
            }
            span.slabs.end = slabs.end.min((chunk + 1) * CHUNK_SLABS);
        }
        self.dirty_bytes.sub(span.committed());
        if span.slabs == slabs {
            return Some(span);
        }
        if !span.slabs.is_empty() {
            self.release(span);
        }
        None
    }
}

/// Tells C's `free` whether the slabs of the segment that contains `_addr` are mapped.
fn note_mapped(_addr: usize, _is_mapped: bool) {
    #[cfg(feature = "c")]
    super::atlas::set(_addr, _is_mapped);
}
