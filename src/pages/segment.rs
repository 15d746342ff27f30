//! Segments: aligned mappings, cut into slabs, whose first slab is a header.

use super::bitmap::{CHUNKS, Chunk, Kind, SlabSet};
use crate::config::{ADDRESS_BITS, PAGE, SEGMENT, SEGMENT_SLABS, SLAB};
use crate::slab::Header;
use crate::sys::sync::{self, Array, AtomicBool, Cell, hint};
use crate::sys::{os, poison};
use core::ops::Range;
use core::ptr;

/// The slabs after the header.
pub const BODY: Range<usize> = 1..SEGMENT_SLABS;

/// A segment's header. It is never unmapped or purged.
#[derive(Default)]
#[repr(C)]
pub struct Segment {
    /// This comes first, where [`Header::of`] expects it.
    pub header: Header,
    /// Which slabs are free.
    pub chunks: [Chunk; CHUNKS],
    /// The segment's index in the supply's table. It is written before the segment is published.
    pub(super) index: Cell<usize>,
    /// Whether all but the header is unmapped. Whoever clears this owns the slabs: setting it is
    /// Release and clearing it is Acquire.
    pub(super) is_vacant: AtomicBool,
    /// Whether something else had taken those addresses when they were last wanted.
    pub(super) is_blocked: hint::AtomicBool,
    /// Whether the kernel may use huge pages here.
    pub(super) has_huge_pages: hint::AtomicBool,
    /// For each slab, a bit for each page that is committed. Only the slab's owner or holder uses it.
    pub(super) pages: Array<Cell<u16>, SEGMENT_SLABS>,
    /// For each slab, whether its latest purge was of single pages.
    pub(super) was_purged_by_page: Array<hint::AtomicBool, SEGMENT_SLABS>,
    /// For each free slab, the number of those pages, for threads that do not own it.
    pub(super) dirty_pages: Array<hint::AtomicU8, SEGMENT_SLABS>,
}

const _: () = assert!(size_of::<Segment>() <= SLAB && SLAB / PAGE <= u16::BITS as usize);

// SAFETY: `index` is constant once shared, each slab's pages have one user at a time (rules 1 and 7),
// and the rest is atomic.
unsafe impl Sync for Segment {}

// SAFETY: the header is integers, flags and raw pointers.
unsafe impl sync::Zeroed for Segment {}

impl Segment {
    /// Maps a segment, with only its header committed. The caller owns all its other slabs.
    /// `still_wanted` is asked once nothing else can fail; if it says no, the mapping is undone.
    pub(super) fn map(still_wanted: impl FnOnce() -> bool) -> Option<&'static Segment> {
        let addr = os::reserve(SEGMENT, SEGMENT)?;
        // A huge page behind a thread's first few objects would cost it 500 times their size.
        os::prefer_huge_pages(addr, SEGMENT, false);
        let is_in_reach = matches!(addr as isize as i64 >> (ADDRESS_BITS - 1), 0 | -1);
        // SAFETY: the mapping is new: zeroed, aligned and ours.
        let segment = unsafe {
            if !(is_in_reach && os::commit(addr, SLAB) && still_wanted()) {
                os::unmap(addr, SEGMENT);
                return None;
            }
            sync::settle(addr)
        };
        poison::may_hold_pointers(addr, SEGMENT);
        Some(segment)
    }

    /// The segment that contains `addr`, and the index of its slab there.
    ///
    /// # Safety
    /// `addr` lies in a segment.
    #[inline(always)]
    pub(super) unsafe fn of(addr: usize) -> (&'static Segment, usize) {
        // SAFETY: segments are aligned to their size and start with their header, for good (rule 9).
        (unsafe { &*ptr::with_exposed_provenance(addr & !(SEGMENT - 1)) }, addr % SEGMENT / SLAB)
    }

    /// Where a slab starts.
    pub fn addr(&self, slab: usize) -> usize {
        ptr::from_ref(self).addr() + slab * SLAB
    }

    /// The bytes of the segment that were mapped a moment ago.
    pub fn mapped(&self) -> usize {
        if self.is_vacant.load(sync::Relaxed) { SLAB } else { SEGMENT }
    }

    /// The slabs of this kind, a moment ago.
    pub(super) fn slabs(&self, kind: Kind) -> SlabSet {
        SlabSet(core::array::from_fn(|chunk| self.chunks[chunk].get(kind)))
    }

    /// The committed bytes of a slab that was free a moment ago.
    pub fn dirty_bytes(&self, slab: usize) -> usize {
        usize::from(self.dirty_pages[slab].load(sync::Relaxed)) * PAGE
    }

    /// The committed bytes of these slabs.
    ///
    /// # Safety
    /// No other thread is using the slabs' pages.
    pub unsafe fn committed(&self, slabs: Range<usize>) -> usize {
        // Most slabs are wholly committed, and the baseline of x86-64 has no instruction to count bits.
        let count = |pages: u16| if pages == u16::MAX { 16 } else { pages.count_ones() as usize };
        self.pages[slabs].iter().map(|pages| count(pages.get())).sum::<usize>() * PAGE
    }
}

/// Adjacent slabs without a class that the holder owns (rule 7), and must use or give back.
#[must_use]
pub struct Span {
    pub(super) segment: &'static Segment,
    pub(super) slabs: Range<usize>,
}

impl Span {
    /// # Safety
    /// The caller gives up this many slabs at `addr`, which have no class.
    pub unsafe fn at(addr: usize, slabs: usize) -> Span {
        // SAFETY: slabs lie in a segment.
        let (segment, first) = unsafe { Segment::of(addr) };
        Span { segment, slabs: first..first + slabs }
    }

    /// Where the slabs start.
    pub fn addr(&self) -> usize {
        self.segment.addr(self.slabs.start)
    }

    /// Their addresses.
    pub fn bytes(&self) -> Range<usize> {
        self.addr()..self.segment.addr(self.slabs.end)
    }

    /// Their committed bytes.
    pub(super) fn committed(&self) -> usize {
        // SAFETY: the span owns the slabs.
        unsafe { self.segment.committed(self.slabs.clone()) }
    }
}
