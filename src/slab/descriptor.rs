//! Descriptors, the homes in which they queue, and where a slab's state and markers are.

use super::markers::{self, Group, Marker};
use super::stack::{ID_BITS, Link, Node, Queue};
use super::state::State;
use crate::class::Class;
use crate::config::{LINE, SEGMENT, SEGMENT_SLABS, SLAB, WIDE_SLABS};
use crate::sys::prefetch;
use crate::sys::sync::{Acquire, AtomicPtr, AtomicU32, Cell, Gauge, Relaxed, Release, hint};
use core::ptr::{self, with_exposed_provenance as pointer};

/// What is known of one slab. Each segment begins with an array of these. They are never unmapped,
/// rewritten as a whole or borrowed mutably, since any thread may look at one at any time.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Descriptor {
    /// A medium slab's state.
    state: State,
    /// The class's index plus one, or zero if the slab has no slots; plus [`PIN`] for each thread that
    /// is looking in. Setting it publishes the formatted state and markers.
    pub(super) class: AtomicU32,
    /// When upkeep first saw the slab free, or else its `free_pages`.
    pub free_since: hint::AtomicU32,
    link: Link,
    /// Where the slab goes when it has free slots. Null in a ring. Only the holder writes it.
    pub(super) home: AtomicPtr<Home>,
    /// A bit for each page that is purged, although the slab is in use. Only its holder or the owner
    /// of its block touches this.
    pub(super) purged_pages: Cell<u64>,
    /// Other pages that the holder has seen free since the last sweep.
    pub(super) free_pages: Cell<u64>,
    /// The live large block that starts here, in checked mode or if it is bare.
    pub block: hint::AtomicU64,
    markers: MediumMarkers,
}

/// A medium slab's markers, away from the state that every free reads.
#[repr(align(64))]
struct MediumMarkers(Group);

impl Default for MediumMarkers {
    fn default() -> Self {
        MediumMarkers(core::array::from_fn(|_| Marker::default()))
    }
}

/// One heap's slabs of one class. Those that have seen a free wait here for their next sweep.
#[derive(Default)]
pub struct Home {
    pub(super) queue: Queue<Descriptor>,
    /// The slabs that belong here, queued or not.
    pub slabs: Gauge,
    /// How much the process had grown when the heap last needed a slab of this class.
    pub needed_at: Gauge,
}

const PIN: u32 = 1 << 8;

// SAFETY: only the slab's holder or owner touches the two sets of pages (rules 1 and 7), and the rest
// is atomic.
unsafe impl Sync for Descriptor {}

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

impl Descriptor {
    /// The descriptor of the slab that contains `addr`.
    ///
    /// # Safety
    /// `addr` lies in a segment.
    #[inline(always)]
    pub unsafe fn of(addr: usize) -> &'static Descriptor {
        let index = addr / SLAB % SEGMENT_SLABS;
        // SAFETY: a segment starts with its descriptors, for good.
        unsafe { &*pointer::<Descriptor>(addr & !(SEGMENT - 1)).add(index) }
    }

    pub(super) fn slab(&self) -> usize {
        let addr = ptr::from_ref(self).addr();
        (addr & !(SEGMENT - 1)) + addr % SEGMENT / size_of::<Descriptor>() * SLAB
    }

    /// The slab's class. Unless the caller holds the slab or owns a slot in it, this may be stale.
    #[inline(always)]
    pub fn class(&self) -> Option<Class> {
        (self.class.load(Relaxed) % PIN).checked_sub(1).map(|index| Class::at(index as usize))
    }

    /// The slab's class, if that is small.
    #[cfg(feature = "c")]
    #[inline(always)]
    pub fn small_class(&self) -> Option<Class> {
        let index = ((self.class.load(Relaxed) % PIN) as usize).wrapping_sub(1);
        (index < crate::class::SMALL_CLASSES).then(|| Class::at(index))
    }

    /// The class of the wide slab that contains `addr`, if one does. Only its first descriptor has it.
    ///
    /// # Safety
    /// `addr` lies in a segment.
    #[inline(always)]
    pub unsafe fn wide_class(addr: usize) -> Option<Class> {
        // SAFETY: a segment is aligned to more than a wide slab, so this lies in the same one.
        let first = unsafe { Descriptor::of(addr & !(WIDE_SLABS * SLAB - 1)) };
        first.class().filter(|class| class.slabs() > 1)
    }

    /// Whether the slab's class is `class`.
    #[inline(always)]
    pub fn is_of(&self, class: Class) -> bool {
        self.class.load(Relaxed) % PIN == class.index() as u32 + 1
    }

    /// Whether only the first page is committed, of the last slab of a large block.
    ///
    /// # Safety
    /// The caller owns that block.
    #[inline(always)]
    pub unsafe fn is_thin(&self) -> bool {
        self.purged_pages.get() != 0
    }

    /// Says whether it is.
    ///
    /// # Safety
    /// The caller owns that block.
    pub unsafe fn set_thin(&self, thin: bool) {
        self.purged_pages.set(if thin { !1 } else { 0 });
    }

    /// Calls `look` with the slab's class, if it has one, and keeps it from retiring meanwhile.
    pub(super) fn pinned<T>(&self, look: impl FnOnce(Class) -> Option<T>) -> Option<T> {
        self.class.fetch_update(Acquire, Relaxed, |tag| (tag != 0).then_some(tag + PIN)).ok()?;
        let seen = self.class().and_then(look);
        self.class.fetch_sub(PIN, Release);
        seen
    }

    /// Starts to fetch the markers, if the slab is small.
    #[inline]
    pub fn prefetch_markers(&self) {
        let groups = self.class().filter(|class| class.is_small()).map_or(0, Class::groups);
        for group in 0..groups {
            prefetch::for_read(self.slab() + LINE + group * size_of::<Group>());
        }
    }

    /// The slab's class and free slots, read without holding it.
    pub fn census(&self) -> Option<(Class, usize)> {
        self.pinned(|class| {
            // SAFETY: the pin keeps the slab formatted for this class.
            let scan = |group| markers::scan(unsafe { group_of(self.slab(), class, group) });
            let groups = (0..class.groups()).map(scan).filter(|&free| free != 0);
            Some((class, groups.map(|free| free.count_ones() as usize).sum()))
        })
    }
}

/// A slab's state and its first marker: at its start if it is small, else in its descriptor. The
/// state has a line of its own, since every free reads it.
///
/// # Safety
/// A slab starts at `slab`. The results are valid while it is formatted, or is being formatted.
#[inline(always)]
pub(super) unsafe fn head_of(slab: usize, is_small: bool) -> (*const State, *const Marker) {
    if is_small {
        return (pointer(slab), pointer::<u8>(slab).wrapping_add(LINE).cast());
    }
    // SAFETY: a slab lies in a segment.
    let descriptor = unsafe { Descriptor::of(slab) };
    (&descriptor.state, descriptor.markers.0.as_ptr())
}

/// # Safety
/// The slab stays formatted for `class` during `'a`, and has this group.
#[inline(always)]
pub(super) unsafe fn group_of<'a>(slab: usize, class: Class, group: usize) -> &'a Group {
    // SAFETY: formatting initialises whole groups.
    unsafe { &*head_of(slab, class.is_small()).1.cast::<Group>().add(group) }
}
