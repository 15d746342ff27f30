//! Descriptors, and where a slab's state and markers are.

use super::{HeldSlab, Home, OpenSlab};
use crate::class::Class;
use crate::config::{DESCRIPTOR_MARKERS, SEGMENT, SEGMENT_SLABS, SLAB, STATE_BYTES};
use crate::slab::markers::{self, Group, Marker};
use crate::slab::stack::{Link, Node};
use crate::slab::state::State;
use crate::sys::sync::{Acquire, AtomicPtr, AtomicU32, Gauge, Relaxed, Release, hint};
use core::ptr::{self, with_exposed_provenance as pointer};

/// What is known of one slab. Each segment begins with an array of these. They are never unmapped,
/// rewritten as a whole or borrowed mutably, since any thread may look at one at any time.
#[repr(C, align(128))]
#[cfg_attr(loom, derive(Default))]
pub struct Descriptor {
    /// A medium slab's state.
    state: State,
    /// The class's index plus one, or zero if the slab has no slots; plus [`PIN`] for each thread that
    /// is looking in. Setting it publishes the formatted state and markers.
    pub(super) class: AtomicU32,
    link: Link<Descriptor>,
    /// Where the slab goes when it has free slots. Null in a ring. Only the holder writes it.
    pub(super) home: AtomicPtr<Home>,
    /// The thread that last began to sweep a small slab.
    pub(super) opened_by: Gauge,
    /// Whether the last free to be reported came from another thread. A hint, which may
    /// date from an earlier use of the slab.
    pub(super) freed_elsewhere: hint::AtomicBool,
    /// In checked mode, the layout of the live large block that starts here.
    pub block: Gauge,
    markers: Line,
}

/// A medium slab's markers, away from the state that every free reads.
#[repr(align(64))]
#[cfg_attr(loom, derive(Default))]
struct Line([Marker; DESCRIPTOR_MARKERS]);

const PIN: u32 = 1 << 8;

// SAFETY: only the slab's holder touches the link (rule 1), and the rest is atomic.
unsafe impl Sync for Descriptor {}

impl Node for Descriptor {
    fn link(&self) -> &Link<Self> {
        &self.link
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

    /// Whether that is `class`.
    #[inline(always)]
    pub fn is_of(&self, class: Class) -> bool {
        self.class.load(Relaxed) % PIN == class.index() as u32 + 1
    }

    /// Whether the slab belongs to `home`, a moment ago. Never true of a ring's slab.
    #[inline(always)]
    pub fn lives_at(&self, home: &Home) -> bool {
        ptr::eq(self.home.load(Relaxed), home)
    }

    /// Calls `look` with the slab's class, if it has one, and keeps it from retiring meanwhile.
    fn pinned<T>(&self, look: impl FnOnce(Class) -> Option<T>) -> Option<T> {
        self.class.fetch_update(Acquire, Relaxed, |tag| (tag != 0).then_some(tag + PIN)).ok()?;
        let seen = self.class().and_then(look);
        self.class.fetch_sub(PIN, Release);
        seen
    }

    /// Takes the slab if it is parked.
    pub fn unpark(&'static self) -> Option<OpenSlab> {
        self.pinned(|class| {
            // SAFETY: the pin keeps the slab formatted for this class.
            let won = unsafe { head_of(self.slab(), class.is_small()) }.0.unpark();
            won.then(|| OpenSlab(HeldSlab::won(self)))
        })
    }

    /// The slab's class and free slots, read without holding it.
    pub fn census(&self) -> Option<(Class, usize)> {
        self.pinned(|class| {
            // SAFETY: the pin keeps the slab formatted for this class.
            let scan = |group| markers::scan(unsafe { group_of(self.slab(), class, group) });
            Some((class, (0..class.groups()).map(|group| scan(group).count_ones() as usize).sum()))
        })
    }
}

/// A slab's state and its first marker: at its start if it is small, else in its descriptor.
///
/// # Safety
/// The slab that starts at `slab` stays formatted during `'a`, or is being formatted.
#[inline(always)]
pub(super) unsafe fn head_of<'a>(slab: usize, is_small: bool) -> (&'a State, *const Marker) {
    // SAFETY: the slab lies in a segment, and any byte is a valid state.
    unsafe {
        if is_small {
            return (&*pointer(slab), pointer::<Marker>(slab).add(STATE_BYTES));
        }
        let descriptor = Descriptor::of(slab);
        (&descriptor.state, descriptor.markers.0.as_ptr())
    }
}

/// # Safety
/// The slab stays formatted for `class` during `'a`, and has this group.
#[inline(always)]
pub(super) unsafe fn group_of<'a>(slab: usize, class: Class, group: usize) -> &'a Group {
    // SAFETY: formatting initialises whole groups.
    unsafe { &*head_of(slab, class.is_small()).1.cast::<Group>().add(group) }
}
