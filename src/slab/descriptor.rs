//! What a segment's header records of each slab, and the homes in which slabs queue.
//!
//! A header is never unmapped, overwritten or borrowed mutably, so any thread may look at it at any time.

use super::markers::{Group, Marker};
use super::state::State;
use super::treiber::{ID_BITS, Link, Node, Queue};
use crate::class::{CLASSES, Class};
use crate::config::{GROUP, LINE, SEGMENT, SEGMENT_SLABS, SLAB};
use crate::sys::sync::{Acquire, Relaxed};
use crate::sys::sync::{Array, AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, hint};
use core::ptr::{self, with_exposed_provenance as pointer};

/// The start of every segment.
#[derive(Default)]
#[repr(C)]
pub struct Header {
    /// One for each slab. A wide slab uses the first of its four.
    pub descriptors: Array<Descriptor, SEGMENT_SLABS>,
    /// The markers of each medium slab.
    markers: Array<MediumMarkers, SEGMENT_SLABS>,
    /// For each slab, its class's index plus one, or zero. The descriptors say the same, but C's `free`
    /// finds these few lines in the cache. They do not change while the slab has a live slot.
    pub(super) classes: Array<AtomicU8, SEGMENT_SLABS>,
    /// A bit for each slab that contains a *listed* heap, which is one that may need upkeep.
    pub(super) listed: Array<AtomicU64, { SEGMENT_SLABS.div_ceil(64) }>,
    /// A word outside the segment, and the bit there which says that the segment may have a listed heap.
    /// They are stored before any heap here is published, and are the same each time.
    pub(super) summary: (AtomicPtr<AtomicU64>, AtomicU64),
}

#[derive(Default)]
#[repr(align(64))]
struct MediumMarkers(Array<Marker, GROUP>);

/// What is known of one slab. It has a cache line to itself, since every free reads the state.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Descriptor {
    /// What a free has to do.
    pub state: State,
    /// The class's index plus one, or zero if the slab has no slots; plus [`PIN`] for each thread that
    /// is reading the markers. Setting the class is Release, which publishes the markers.
    pub(super) tag: AtomicU32,
    /// The time at which upkeep last saw the slab change. Only upkeep gives it a meaning.
    pub since: hint::AtomicU32,
    /// Whether upkeep has seen free pages here since the last sweep.
    pub has_free_pages: hint::AtomicBool,
    /// For a slab that contains a heap: whether its bit in the header is set, or is about to be.
    pub(super) is_listed: AtomicBool,
    link: Link,
    /// Where the slab goes when it has free slots, or null in a ring. Only the holder writes it.
    pub(super) home: AtomicPtr<Home>,
    /// The layout of the large block that starts here, for C's calls and for checked mode. Only the
    /// thread that has the block writes it.
    pub block: AtomicU64,
}

pub(super) const PIN: u32 = 1 << 8;

/// The slabs of one class that belong to one heap. Those that are neither full nor being swept wait in
/// one of two queues. A home is a part of its heap, and lasts as long as the process.
#[derive(Default)]
pub struct Home {
    /// Slabs that have seen a free or a sweep of late.
    pub(super) changed: Queue<Descriptor>,
    /// Slabs in which upkeep has nothing more to find, until their next free.
    pub(super) settled: Queue<Descriptor>,
    /// Upkeep has to look through `settled` until the end of this turn, since a free has come there.
    pub(super) disturbed_until: AtomicU32,
    /// The number of slabs that belong here, queued or not.
    pub(super) slabs: hint::AtomicU32,
}

// SAFETY: the id is the slab's number in the address space. No slab is at zero, a segment is mapped
// only where that number fits, and its descriptors stay for good.
unsafe impl Node for Descriptor {
    fn link(&self) -> &Link {
        &self.link
    }

    fn id(&self) -> u64 {
        (self.slab() as isize >> SLAB.ilog2()) as u64 % (1 << ID_BITS)
    }

    unsafe fn with_id(id: u64) -> &'static Descriptor {
        let number = (id << (64 - ID_BITS)).cast_signed() >> (64 - ID_BITS);
        // SAFETY: this undoes `id`, so the address is a slab's.
        unsafe { Descriptor::of((number << SLAB.ilog2()) as usize) }
    }
}

impl Header {
    /// The header of the segment that contains `addr`, and the index of the slab that does.
    ///
    /// # Safety
    /// `addr` lies in a segment.
    #[inline(always)]
    pub(super) unsafe fn of(addr: usize) -> (&'static Header, usize) {
        // SAFETY: a segment is aligned to its size, and starts with its header for good (rule 9).
        (unsafe { &*pointer(addr & !(SEGMENT - 1)) }, addr / SLAB % SEGMENT_SLABS)
    }

    /// The class that covers `addr`, if any. It may be stale unless the caller owns some of that slab.
    ///
    /// # Safety
    /// `addr` lies in a segment.
    #[inline(always)]
    pub unsafe fn class_at(addr: usize) -> Option<Class> {
        // SAFETY: the address lies in a segment.
        let (header, slab) = unsafe { Header::of(addr) };
        let index = usize::from(header.classes[slab].load(Relaxed)).wrapping_sub(1);
        (index < CLASSES).then(|| Class::at(index))
    }
}

impl Descriptor {
    /// The descriptor of the slab that contains `addr`.
    ///
    /// # Safety
    /// `addr` lies in a segment.
    #[inline(always)]
    pub unsafe fn of(addr: usize) -> &'static Descriptor {
        // SAFETY: the address lies in a segment.
        let (header, slab) = unsafe { Header::of(addr) };
        &header.descriptors[slab]
    }

    /// The descriptor of the slab that contains a slot.
    ///
    /// # Safety
    /// `addr` lies in a segment.
    #[inline(always)]
    pub(super) unsafe fn of_slot(addr: usize, class: Class) -> &'static Descriptor {
        // loom's atomics make a descriptor longer than a line.
        let offset = class.descriptor_offset(addr) * (size_of::<Descriptor>() / LINE);
        // SAFETY: the address lies in a segment, which starts with the descriptors of its slabs (rule 9).
        unsafe { &*pointer((addr & !(SEGMENT - 1)) + offset) }
    }

    /// Where the slab starts.
    pub fn slab(&self) -> usize {
        let addr = ptr::from_ref(self).addr();
        (addr & !(SEGMENT - 1)) + addr % SEGMENT / size_of::<Descriptor>() * SLAB
    }

    /// The slab's class. Unless the caller holds the slab or owns a slot in it, this may be stale.
    #[inline(always)]
    pub fn class(&self) -> Option<Class> {
        (self.tag.load(Relaxed) % PIN).checked_sub(1).map(|index| Class::at(index as usize))
    }

    /// The slab's home, which may be stale unless the caller holds the slab.
    pub fn home(&self) -> Option<&'static Home> {
        // SAFETY: the pointer is null or a `&'static Home`, which was stored with Release.
        unsafe { self.home.load(Acquire).as_ref() }
    }
}

impl Home {
    /// The number of slabs that belong here.
    pub fn slabs(&self) -> usize {
        self.slabs.load(Relaxed) as usize
    }
}

/// A slab's first marker: at its start if it is small, and otherwise in the header.
///
/// # Safety
/// A slab starts at `slab`. The result is valid while it is formatted, or is being formatted.
#[inline(always)]
pub(super) unsafe fn markers_of(slab: usize, is_small: bool) -> *const Marker {
    if is_small {
        return pointer(slab);
    }
    // SAFETY: a slab lies in a segment.
    let (header, index) = unsafe { Header::of(slab) };
    header.markers[index].0.as_ptr()
}

/// # Safety
/// The slab stays formatted for `class` during `'a`, and has this group.
#[inline(always)]
pub(super) unsafe fn group_of<'a>(slab: usize, class: Class, group: usize) -> &'a Group {
    // SAFETY: formatting initialises whole groups.
    unsafe { &*markers_of(slab, class.is_small()).cast::<Group>().add(group) }
}
