//! Slabs: their descriptors, the free path, and the right to sweep one.
//!
//! `docs/design.md` states the numbered rules that the comments here cite.

use crate::class::Class;
use crate::geometry::{DESCRIPTOR_MARKERS, GROUP, SEGMENT, SEGMENT_SLABS, SLAB, STATE_BYTES};
use crate::markers::{self, Group, Marker, low_bits};
use crate::poison;
use crate::run::Run;
use crate::stack::{Link, Node, Queue};
use crate::state::State;
use crate::sync::{Acquire, AtomicPtr, AtomicU32, Gauge, Relaxed, Release};
use core::num::NonZeroUsize;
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
    class: AtomicU32,
    link: Link<Descriptor>,
    /// Where the slab goes when it has free slots. Null in a ring. Only the holder writes it.
    home: AtomicPtr<Home>,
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

    fn slab(&self) -> usize {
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
            let won = unsafe { state_of(self.slab(), class) }.unpark();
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

/// # Safety
/// The slab stays formatted for `class` during `'a`.
#[inline(always)]
unsafe fn state_of<'a>(slab: usize, class: Class) -> &'a State {
    // SAFETY: the slab lies in a segment, and formatting initialises the state.
    unsafe { if class.is_small() { &*pointer(slab) } else { &Descriptor::of(slab).state } }
}

/// # Safety
/// `slab` is the start of a slab in a segment.
#[inline(always)]
unsafe fn markers_of(slab: usize, class: Class) -> *const Marker {
    if class.is_small() {
        return pointer(slab + STATE_BYTES);
    }
    // SAFETY: the contract.
    unsafe { Descriptor::of(slab) }.markers.0.as_ptr()
}

/// # Safety
/// The slab stays formatted for `class` during `'a`, and has this group.
#[inline(always)]
unsafe fn group_of<'a>(slab: usize, class: Class, group: usize) -> &'a Group {
    // SAFETY: formatting initialises whole groups.
    unsafe { &*markers_of(slab, class).cast::<Group>().add(group) }
}

/// The marker of the slot at `addr`.
///
/// # Safety
/// `addr` is a slot of `class`. The marker is valid only until the slot is free.
#[inline(always)]
pub unsafe fn marker_of(addr: usize, class: Class) -> *const Marker {
    // SAFETY: each slot has a marker.
    unsafe { markers_of(class.slab_of(addr), class).add(class.slot_at(addr)) }
}

/// Frees a slot, from any thread.
///
/// # Safety
/// The caller owns the slot of `class` at `addr`, and gives it up.
#[inline(always)]
pub unsafe fn free(addr: usize, class: Class) {
    // SAFETY: the same contract.
    unsafe { free_adjacent(addr, 1, class) }
}

/// Frees `count` adjacent slots of one slab.
///
/// # Safety
/// As for [`free`], for each of them. There is at least one.
#[inline(always)]
pub unsafe fn free_adjacent(addr: usize, count: usize, class: Class) {
    let slab = class.slab_of(addr);
    // SAFETY: the slots keep their slab formatted until their markers are set (rule 3).
    unsafe {
        if state_of(slab, class).wants_report() {
            return report_and_free(addr, count, slab);
        }
        markers::free_adjacent(marker_of(addr, class), count);
    }
}

/// # Safety
/// As for [`free_adjacent`], and `slab` is the start of their slab.
#[cold]
#[inline(never)]
unsafe extern "C" fn report_and_free(addr: usize, count: usize, slab: usize) {
    // SAFETY: as in `free_adjacent`. Once the markers are set, only a holder touches the slab.
    unsafe {
        let descriptor = Descriptor::of(slab);
        let class = descriptor.class().unwrap_unchecked();
        let won = state_of(slab, class).report();
        markers::free_adjacent(marker_of(addr, class), count);
        if won {
            HeldSlab::won(descriptor).go_home();
        }
    }
}

/// One heap's slabs of one class that have seen a free.
#[derive(Default)]
pub struct Home {
    queue: Queue<Descriptor>,
    /// The slabs that belong here, queued or not.
    pub slabs: Gauge,
    /// How much the process had grown when the heap last needed a slab of this class.
    pub needed_at: Gauge,
    /// Passes that are working on the queue.
    pub visitors: Gauge,
}

impl Home {
    /// Takes the slab that has waited longest.
    pub fn pop(&self) -> Option<HeldSlab> {
        self.queue.pop().map(HeldSlab::won)
    }

    /// Whether no slab was waiting a moment ago.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Lines up the waiting slabs for [`Home::pop_gathered`].
    pub fn gather(&self) {
        self.queue.gather();
    }

    /// Takes a slab that was lined up, and none that has come since.
    pub fn pop_gathered(&self) -> Option<HeldSlab> {
        self.queue.pop_gathered().map(HeldSlab::won)
    }

    /// Whether slabs have come since the waiting ones were lined up.
    pub fn has_news(&self) -> bool {
        self.queue.has_news()
    }
}

/// The right to read and clear one slab's markers, and to move or retire it. At most one exists
/// per slab (rule 1). Dropping it leaks the slab.
#[must_use]
pub struct HeldSlab(NonZeroUsize);

impl HeldSlab {
    /// Cuts slabs from the supply into free slots. The result has no home yet.
    ///
    /// # Safety
    /// The caller gives up `class.slabs()` committed slabs at `addr`, aligned as a whole.
    pub unsafe fn format(addr: usize, class: Class) -> HeldSlab {
        // SAFETY: the memory is the caller's, and nobody looks into a slab with no class.
        let descriptor = unsafe {
            state_of(addr, class).format();
            markers::format(markers_of(addr, class), class.slots(), class.groups() * GROUP);
            poison::fill(addr + class.offset_of(0), class.slots() * class.size());
            Descriptor::of(addr)
        };
        descriptor.class.store(class.index() as u32 + 1, Release);
        HeldSlab::won(descriptor)
    }

    /// For the thread that has just become the holder.
    fn won(descriptor: &'static Descriptor) -> HeldSlab {
        // SAFETY: the slab lies in a mapping, and so not at address zero.
        HeldSlab(unsafe { NonZeroUsize::new_unchecked(descriptor.slab()) })
    }

    /// Where the slab starts.
    #[inline(always)]
    pub fn addr(&self) -> usize {
        self.0.get()
    }

    fn descriptor(&self) -> &'static Descriptor {
        // SAFETY: a held slab lies in a segment.
        unsafe { Descriptor::of(self.addr()) }
    }

    /// The slab's class.
    pub fn class(&self) -> Class {
        // SAFETY: a held slab has a class from `format` until `retire` consumes it.
        unsafe { self.descriptor().class().unwrap_unchecked() }
    }

    fn state(&self) -> &State {
        // SAFETY: a held slab stays formatted.
        unsafe { state_of(self.addr(), self.class()) }
    }

    fn home(&self) -> Option<&'static Home> {
        // SAFETY: the pointer is null or a `&'static Home`, which came with the slab (rule 1).
        unsafe { self.descriptor().home.load(Relaxed).as_ref() }
    }

    /// Changes the slab's home, which must be one for its class (rule 6).
    pub fn move_to(&self, home: Option<&'static Home>) {
        if let Some(old) = self.home() {
            old.slabs.sub(1);
        }
        let new = home.map_or(ptr::null(), |home| {
            home.slabs.add(1);
            ptr::from_ref(home)
        });
        self.descriptor().home.store(new.cast_mut(), Relaxed);
    }

    /// Joins the back of its home's queue.
    pub fn go_home(self) {
        debug_assert!(self.home().is_some());
        if let Some(home) = self.home() {
            // SAFETY: holding the slab is owning its node, and `self` is consumed.
            unsafe { home.queue.push(self.descriptor()) };
        }
    }

    /// Asks to hear of frees, ahead of a sweep.
    pub fn open(self) -> OpenSlab {
        self.state().open();
        OpenSlab(self)
    }

    /// One group of the slab's slots.
    ///
    /// # Safety
    /// `class` is the slab's and has this group. The result is used only while the slab is held.
    #[inline(always)]
    pub unsafe fn slots(&self, class: Class, group: usize) -> Slots {
        // SAFETY: the contract.
        let markers = unsafe { group_of(self.addr(), class, group) };
        Slots { markers, base: self.addr() + class.offset_of(group * GROUP) }
    }

    /// For each group, its free slots and all its slots.
    fn survey(&self) -> impl Iterator<Item = (u64, u64)> {
        let class = self.class();
        // SAFETY: the class is the slab's own, and the iterator borrows `self`.
        let scan = move |group| unsafe { self.slots(class, group) }.free();
        (0..class.groups()).map(move |group| (scan(group), low_bits(class.slots_in(group))))
    }

    /// Takes the slab out of its class if every slot is free (rule 5). The caller then owns the
    /// memory: this many slabs at this address.
    pub fn retire(self) -> Result<(usize, usize), HeldSlab> {
        let class = self.class();
        let (tag, unpinned) = (&self.descriptor().class, class.index() as u32 + 1);
        if self.survey().any(|(free, all)| free != all)
            || tag.compare_exchange(unpinned, 0, Acquire, Relaxed).is_err()
        {
            return Err(self);
        }
        for slot in 0..class.slots() {
            // SAFETY: every slot is free, and so the holder's.
            unsafe { poison::verify(self.addr() + class.offset_of(slot), class.size()) };
        }
        self.move_to(None);
        Ok((self.addr(), class.slabs()))
    }
}

/// A held slab that hears of frees.
#[must_use]
pub struct OpenSlab(HeldSlab);

impl OpenSlab {
    /// The slab, for sweeping.
    #[inline(always)]
    pub fn held(&self) -> &HeldSlab {
        &self.0
    }

    /// Whether no slot is free.
    pub fn is_full(&self) -> bool {
        self.0.survey().all(|(free, _)| free == 0)
    }

    /// Lets go after a whole sweep: parks the slab, or sends it home if a free came meanwhile.
    pub fn close(self) {
        if !self.0.state().park() {
            self.0.go_home();
        }
    }

    /// Stops hearing of frees.
    pub fn shut(self) -> HeldSlab {
        self.0.state().shut();
        self.0
    }
}

/// The slots that one group of markers stands for.
#[derive(Clone, Copy)]
pub struct Slots {
    markers: &'static Group,
    base: usize,
}

impl Slots {
    /// A bit for each free slot.
    #[inline(always)]
    pub fn free(self) -> u64 {
        markers::scan(self.markers)
    }

    /// Reserves slots.
    ///
    /// # Safety
    /// The caller alone may clear these markers, and has seen them free since that was so (rule 2).
    #[inline(always)]
    pub unsafe fn take(self, bits: u64) -> Run {
        markers::clear(self.markers, bits);
        // SAFETY: the slots were free, and now no other sweep can find them.
        unsafe { Run::new(self.base, bits) }
    }
}
