//! Segments: aligned mappings, cut into slabs, whose first slab is a header.

use crate::backend::bitmap::{Chunk, Kind, SlabSet};
use crate::config::{CHUNK, SEGMENT, SEGMENT_CHUNKS, SEGMENT_SLABS, SLAB};
use crate::slab::Descriptor;
use crate::sys::sync::{self, AtomicBool, Gauge};
use crate::sys::{os, poison};
use core::ptr;

/// A segment's header. It is never unmapped or purged.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub struct Segment {
    /// These come first, where [`Descriptor::of`] expects them.
    pub descriptors: [Descriptor; SEGMENT_SLABS],
    /// Which slabs are in the supply.
    pub chunks: [Chunk; SEGMENT_CHUNKS],
    /// The segment's place in the supply's table.
    pub index: Gauge,
    /// Whether all but the header is unmapped. Whoever clears this owns the slabs.
    pub vacant: AtomicBool,
}

const _: () = assert!(size_of::<Segment>() <= SLAB);

// SAFETY: the header is integers, flags and optional pointers.
#[cfg(not(loom))]
unsafe impl sync::Zeroed for Segment {}

impl Segment {
    /// Maps a segment, with only its header committed. The caller owns all its other slabs.
    /// If `huge`, the first chunk is made a huge page, which is possible only before it is touched.
    /// `still_wanted` is asked once nothing else can fail; if it says no, the mapping is undone.
    pub fn map(huge: bool, still_wanted: impl FnOnce() -> bool) -> Option<&'static Segment> {
        let addr = os::reserve(SEGMENT, SEGMENT)?;
        // A huge page behind a thread's first few objects would cost it 500 times their size.
        os::prefer_huge_pages(addr, SEGMENT, false);
        // SAFETY: the mapping is new: zeroed, aligned and ours.
        unsafe {
            if !(os::commit(addr, SLAB) && still_wanted()) {
                os::unmap(addr, SEGMENT);
                return None;
            }
            if huge {
                fault_huge_page(addr);
            }
            poison::may_hold_pointers(addr, SEGMENT);
            Some(sync::settle(addr))
        }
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
}

/// Backs an untouched chunk with a huge page, if the OS has one. The preference is withdrawn at
/// once: left on, it would let the kernel fill purged slabs back in, and would split the mapping.
///
/// # Safety
/// The caller owns the chunk at `addr`, and its first byte is committed.
pub unsafe fn fault_huge_page(addr: usize) {
    os::prefer_huge_pages(addr, CHUNK, true);
    poison::allow(addr, 1);
    // SAFETY: the contract.
    unsafe { ptr::with_exposed_provenance_mut::<u8>(addr).write_volatile(0) };
    os::prefer_huge_pages(addr, CHUNK, false);
}
