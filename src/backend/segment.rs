//! Segments: aligned mappings, cut into slabs, whose first slab is a header.

use super::bitmap::{Chunk, Contents, Kind, SlabSet, pieces};
use crate::config::{ADDRESS_BITS, CHUNK_SLABS, SEGMENT, SEGMENT_CHUNKS, SEGMENT_SLABS, SLAB};
use crate::slab::Descriptor;
use crate::sys::sync::{self, Array, AtomicBool, Gauge, hint};
use crate::sys::{os, poison};
use core::ops::Range;
use core::ptr;

/// The slabs after the header.
pub const BODY: Range<usize> = 1..SEGMENT_SLABS;

/// A segment's header. It is never unmapped or purged.
#[derive(Default)]
#[repr(C)]
pub struct Segment {
    /// These come first, where [`Descriptor::of`] expects them.
    pub descriptors: Array<Descriptor, SEGMENT_SLABS>,
    /// Which slabs are in the supply.
    pub chunks: [Chunk; SEGMENT_CHUNKS],
    /// The segment's place in the supply's table.
    pub index: Gauge,
    /// Whether all but the header is unmapped. Whoever clears this owns the slabs.
    pub vacant: AtomicBool,
    /// When the segment was last purged from, or found unfit for huge pages.
    pub(super) sparse_at: hint::AtomicU32,
    /// A bit for each chunk that may be a huge page, and the next if the kernel may make more.
    pub(super) huge_pages: hint::AtomicU32,
}

const _: () = assert!(size_of::<Segment>() <= SLAB);

// SAFETY: the header is integers, flags and raw pointers.
unsafe impl sync::Zeroed for Segment {}

impl Segment {
    /// Maps a segment, with only its header committed. The caller owns all its other slabs.
    /// `still_wanted` is asked once nothing else can fail; if it says no, the mapping is undone.
    pub fn map(still_wanted: impl FnOnce() -> bool) -> Option<&'static Segment> {
        let addr = os::reserve(SEGMENT, SEGMENT)?;
        // A huge page behind a thread's first few objects would cost it 500 times their size.
        os::prefer_huge_pages(addr, SEGMENT, false);
        let is_in_reach = matches!(addr as isize as i64 >> (ADDRESS_BITS - 1), 0 | -1);
        // SAFETY: the mapping is new: zeroed, aligned and ours.
        let segment: &Segment = unsafe {
            if !(is_in_reach && os::commit(addr, SLAB) && still_wanted()) {
                os::unmap(addr, SEGMENT);
                return None;
            }
            sync::settle(addr)
        };
        poison::may_hold_pointers(addr, SEGMENT);
        segment.sparse_at.store(os::now_ms() as u32, sync::Relaxed);
        Some(segment)
    }

    /// The segment that contains `addr`, and the index of its slab there.
    ///
    /// # Safety
    /// `addr` lies in a segment.
    pub unsafe fn of(addr: usize) -> (&'static Segment, usize) {
        // SAFETY: segments are aligned to their size and start with their header, for good.
        (unsafe { &*ptr::with_exposed_provenance(addr & !(SEGMENT - 1)) }, addr % SEGMENT / SLAB)
    }

    /// Where a slab starts.
    pub fn addr(&self, slab: usize) -> usize {
        ptr::from_ref(self).addr() + slab * SLAB
    }

    /// The slabs of this kind, a moment ago.
    pub fn slabs(&self, kind: Kind) -> SlabSet {
        SlabSet(core::array::from_fn(|chunk| self.chunks[chunk].get(kind)))
    }

    /// The committed bytes of the free slabs, a moment ago.
    pub fn purgeable(&self) -> usize {
        self.chunks.iter().map(|chunk| committed_bytes(chunk.contents())).sum()
    }
}

/// The bytes of a thin slab that are not committed.
pub fn thin_savings() -> usize {
    SLAB.saturating_sub(os::page_size())
}

fn committed_bytes(Contents { dirty, thin }: Contents) -> usize {
    let saved = if thin == 0 { 0 } else { thin.count_ones() as usize * thin_savings() };
    dirty.count_ones() as usize * SLAB - saved
}

/// Adjacent slabs without a class that the holder owns, and must use or put back.
#[must_use]
pub(super) struct Claim {
    pub segment: &'static Segment,
    pub slabs: Range<usize>,
    /// What is committed of them, by chunk.
    pub contents: [Contents; SEGMENT_CHUNKS],
}

impl Claim {
    /// # Safety
    /// The caller gives up these slabs at `addr`, which have no class. They are all dirty or all purged.
    pub unsafe fn of(addr: usize, slabs: usize, dirty: bool) -> Claim {
        // SAFETY: slabs lie in a segment.
        let (segment, first) = unsafe { Segment::of(addr) };
        let mut claim =
            Claim { segment, slabs: first..first + slabs, contents: Default::default() };
        for (chunk, mask) in pieces(claim.slabs.clone()).filter(|_| dirty) {
            claim.contents[chunk].dirty = mask;
        }
        claim
    }

    /// Where the slabs start, and their bytes.
    pub fn extent(&self) -> (usize, usize) {
        (self.segment.addr(self.slabs.start), self.slabs.len() * SLAB)
    }

    /// The bytes that are committed.
    pub fn committed(&self) -> usize {
        pieces(self.slabs.clone()).map(|(chunk, _)| committed_bytes(self.contents[chunk])).sum()
    }

    /// The last slab's chunk, and its bit there.
    pub fn last(&mut self) -> (&mut Contents, u32) {
        let last = self.slabs.end - 1;
        (&mut self.contents[last / CHUNK_SLABS], 1 << (last % CHUNK_SLABS))
    }
}
