//! Slabs: their descriptors, the free path, and the right to sweep one.
//!
//! `docs/design.md` states the numbered rules that the comments here cite.

use crate::class::Class;
use crate::geometry::{DESCRIPTOR_MARKERS, GROUP, SEGMENT, SEGMENT_SLABS, SLAB};
use crate::markers::{self, Group, Marker, ROW, low_bits};
use crate::poison;
use crate::run::Run;
use crate::stack::{Link, Node, Queue};
use crate::state::State;
use crate::sync::{Acquire, AtomicPtr, AtomicU32, Gauge, Relaxed, Release};
use core::num::NonZeroUsize;
use core::ptr::{self, with_exposed_provenance as pointer};
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// What is known of one slab. Each segment begins with an array of these. They are never unmapped,
/// rewritten as a whole or borrowed mutably, since a freer may arrive at any time (rule 3).
#[repr(C, align(128))]
#[cfg_attr(loom, derive(Default))]
pub struct Descriptor {
    state: State,
    /// The class's index plus one, or zero if the slab has no slots; plus [`PIN`] for each census
    /// under way. Setting it publishes the formatted markers.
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

    /// Follows a marker store. By now the slab may have been retired and reused (rule 3).
    #[inline(always)]
    fn after_free(&'static self) {
        compiler_fence(SeqCst);
        if self.state.wants_report() {
            self.report();
        }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn report(&'static self) {
        if self.state.report() {
            HeldSlab::won(self).go_home();
        }
    }

    /// Takes the slab if it is parked.
    pub fn unpark(&'static self) -> Option<OpenSlab> {
        self.state.unpark().then(|| OpenSlab(HeldSlab::won(self)))
    }

    /// The slab's class and free slots, read without holding it. A pin keeps it from retiring.
    pub fn census(&self) -> Option<(Class, usize)> {
        self.class.fetch_update(Acquire, Relaxed, |tag| (tag != 0).then_some(tag + PIN)).ok()?;
        let census = self.class().map(|class| {
            // SAFETY: the pin keeps the slab formatted for this class.
            let scan = |group| markers::scan(unsafe { group_of(self.slab(), class, group) });
            (class, (0..class.groups()).map(|group| scan(group).count_ones() as usize).sum())
        });
        self.class.fetch_sub(PIN, Release);
        census
    }
}

/// # Safety
/// `slab` is the start of a slab in a segment.
#[inline(always)]
unsafe fn markers_of(slab: usize, class: Class) -> *const Marker {
    if class.is_small() {
        return pointer(slab);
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

/// The marker of the slot at `addr`, and its slab's descriptor.
///
/// # Safety
/// `addr` is a slot of `class`. The marker is valid only until the slot is free.
#[inline(always)]
pub unsafe fn locate(addr: usize, class: Class) -> (*const Marker, &'static Descriptor) {
    let offset = class.offset_in_slab(addr);
    let slab = addr - offset;
    // SAFETY: slabs are aligned to their size, and each slot has a marker.
    unsafe { (markers_of(slab, class).add(class.slot_at(offset)), Descriptor::of(slab)) }
}

/// Frees a slot, from any thread.
///
/// # Safety
/// The caller owns the slot of `class` at `addr`, and gives it up.
#[inline(always)]
pub unsafe fn free(addr: usize, class: Class) {
    // SAFETY: the slot keeps its slab from retiring until this store (rule 5).
    let descriptor = unsafe {
        let (marker, descriptor) = locate(addr, class);
        markers::free(&*marker);
        descriptor
    };
    descriptor.after_free();
}

/// Frees `count` adjacent slots of one slab.
///
/// # Safety
/// As for [`free`], for each of them.
#[inline(always)]
pub unsafe fn free_adjacent(addr: usize, count: usize, class: Class) {
    // SAFETY: as in `free`; adjacent slots have adjacent markers.
    let descriptor = unsafe {
        let (marker, descriptor) = locate(addr, class);
        if count == ROW {
            markers::free_row(&*marker.cast::<[Marker; ROW]>());
        } else {
            (0..count).for_each(|i| markers::free(&*marker.add(i)));
        }
        descriptor
    };
    descriptor.after_free();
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
        // SAFETY: the memory is the caller's, and nobody reads the markers of a slab with no class.
        let descriptor = unsafe {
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
        self.descriptor().state.open();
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
        if !self.0.descriptor().state.park() {
            self.0.go_home();
        }
    }

    /// Stops hearing of frees.
    pub fn shut(self) -> HeldSlab {
        self.0.descriptor().state.shut();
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
