//! The right to sweep a slab, and the ways to get it and to give it up.

use super::descriptor::{Descriptor, Home, group_of, head_of};
use super::markers::{self, Group};
use super::run::Run;
use super::state::State;
use crate::class::Class;
use crate::config::GROUP;
use crate::sys::bits::low_bits;
use crate::sys::sync::{Acquire, Relaxed, Release};
use crate::sys::{poison, prefetch};
use core::num::NonZeroUsize;
use core::ptr;

/// The right to read and clear one slab's markers, and to move or retire it. At most one exists
/// per slab (rule 1). Dropping it leaks the slab.
#[must_use]
#[repr(transparent)]
pub struct HeldSlab(NonZeroUsize);

impl HeldSlab {
    /// Cuts slabs from the supply into free slots. The result has no home yet.
    ///
    /// # Safety
    /// The caller gives up `class.slabs()` committed slabs at `addr`, aligned as a whole.
    pub unsafe fn format(addr: usize, class: Class) -> HeldSlab {
        // SAFETY: the memory is the caller's, and nobody looks into a slab with no class.
        unsafe {
            let (state, markers) = head_of(addr, class.is_small());
            State::format(state);
            markers::format(markers, class.slots(), class.groups() * GROUP);
            poison::fill(addr + class.offset_of(0), class.slots() * class.size());
            let descriptor = Descriptor::of(addr);
            descriptor.class.store(class.index() as u32 + 1, Release);
            HeldSlab::won(descriptor)
        }
    }

    /// # Safety
    /// The caller has just become the slab's holder.
    pub(super) unsafe fn won(descriptor: &'static Descriptor) -> HeldSlab {
        // SAFETY: the slab lies in a mapping, and so not at address zero.
        HeldSlab(unsafe { NonZeroUsize::new_unchecked(descriptor.slab()) })
    }

    /// Where the slab starts.
    #[inline(always)]
    pub fn addr(&self) -> usize {
        self.0.get()
    }

    pub(super) fn descriptor(&self) -> &'static Descriptor {
        // SAFETY: a held slab lies in a segment.
        unsafe { Descriptor::of(self.addr()) }
    }

    /// The slab's class.
    pub fn class(&self) -> Class {
        // SAFETY: a held slab has a class from `format` until `retire` consumes it.
        unsafe { self.descriptor().class().unwrap_unchecked() }
    }

    /// The slab's state.
    pub fn state(&self) -> &State {
        // SAFETY: that is the slab's class.
        unsafe { self.state_as(self.class()) }
    }

    /// The slab's state.
    ///
    /// # Safety
    /// `class` is the slab's.
    #[inline(always)]
    pub unsafe fn state_as(&self, class: Class) -> &State {
        // SAFETY: a held slab stays formatted, and its class says where its state is.
        unsafe { &*head_of(self.addr(), class.is_small()).0 }
    }

    pub(super) fn home(&self) -> Option<&'static Home> {
        // SAFETY: the pointer is null or a `&'static Home`, which came with the slab (rule 1).
        unsafe { self.descriptor().home.load(Relaxed).as_ref() }
    }

    /// Changes the slab's home.
    ///
    /// # Safety
    /// The home is one for the slab's class (rule 6).
    pub unsafe fn move_to(&self, home: Option<&'static Home>) {
        if let Some(old) = self.home() {
            old.slabs.sub(1);
        }
        let new = home.map_or(ptr::null(), |home| {
            home.slabs.add(1);
            ptr::from_ref(home)
        });
        self.descriptor().home.store(new.cast_mut(), Relaxed);
    }

    /// Joins its home's queue.
    pub fn go_home(self) {
        debug_assert!(self.home().is_some());
        if let Some(home) = self.home() {
            // SAFETY: holding the slab is owning its node, and `self` is consumed.
            unsafe { home.queue.push(self.descriptor()) };
        }
    }

    /// Asks to hear of frees, ahead of a sweep by the heap whose record is at `owner`.
    pub fn open(self, owner: usize, hot: bool) -> OpenSlab {
        let state = self.state();
        self.descriptor().free_pages.set(0);
        state.owner.set(owner);
        state.open(hot);
        OpenSlab(self)
    }

    /// One group of the slab's slots.
    ///
    /// # Safety
    /// `class` is the slab's and has this group. The result is used only while the slab is held.
    #[inline(always)]
    pub unsafe fn slots(&self, class: Class, group: usize) -> SlotGroup {
        // SAFETY: a held slab stays formatted for its class.
        let markers = unsafe { group_of(self.addr(), class, group) };
        SlotGroup { markers, base: self.addr() + class.offset_of(group * GROUP) }
    }

    /// For each group, its free slots and all its slots.
    pub(super) fn survey(&self) -> impl Iterator<Item = (u64, u64)> {
        let class = self.class();
        // SAFETY: the class is the slab's own, and the iterator borrows `self`.
        let scan = move |group| unsafe { self.slots(class, group) }.free();
        (0..class.groups()).map(move |group| (scan(group), low_bits(class.slots_in(group))))
    }

    /// Whether every slot is free.
    pub fn is_empty(&self) -> bool {
        self.survey().all(|(free, all)| free == all)
    }

    /// Takes the slab out of its class if every slot is free (rule 5) and no page is purged. The caller
    /// then owns the memory: this many slabs at this address.
    pub fn retire(self) -> Result<(usize, usize), HeldSlab> {
        let class = self.class();
        let (state, descriptor) = (self.state(), self.descriptor());
        let unpinned = class.index() as u32 + 1;
        if self.purged_bytes() > 0
            || !self.is_empty()
            || descriptor.class.compare_exchange(unpinned, 0, Acquire, Relaxed).is_err()
        {
            return Err(self);
        }
        state.retire();
        for slot in 0..class.slots() {
            // SAFETY: every slot is free, and so the holder's.
            unsafe { poison::verify(self.addr() + class.offset_of(slot), class.size()) };
        }
        // SAFETY: no home is right for any class.
        unsafe { self.move_to(None) };
        descriptor.free_pages.set(0);
        Ok((self.addr(), class.slabs()))
    }
}

/// A held slab that hears of frees.
#[must_use]
#[repr(transparent)]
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

    /// Whether the slab is hot.
    pub fn is_hot(&self) -> bool {
        self.0.state().flags().are_hot()
    }

    /// Whether the slab's objects seem to be freed by other threads.
    pub fn is_freed_elsewhere(&self) -> bool {
        self.0.state().is_freed_elsewhere()
    }

    /// Lets go after a whole sweep: parks the slab, or sends it home if a free came meanwhile.
    pub fn close(self, hot: bool) {
        if !self.0.state().park(hot) {
            self.0.go_home();
        }
    }

    /// Stops hearing of frees.
    pub fn shut(self) -> HeldSlab {
        self.0.state().shut();
        self.0
    }
}

impl Descriptor {
    /// Takes the slab if it is parked.
    pub fn unpark(&'static self) -> Option<OpenSlab> {
        // SAFETY: the pin keeps the slab formatted for this class, and unparking it makes us its holder.
        self.pinned(|class| unsafe {
            let state = &*head_of(self.slab(), class.is_small()).0;
            state.unpark().then(|| OpenSlab(HeldSlab::won(self)))
        })
    }
}

impl Home {
    /// Takes a slab whose turn it is.
    pub fn pop(&self) -> Option<HeldSlab> {
        // SAFETY: whoever pops a slab's node holds the slab.
        self.queue.pop().map(|node| unsafe { HeldSlab::won(node) })
    }

    /// Takes a slab, but starts no turn of the queue after `last`.
    pub fn pop_until(&self, last: u32) -> Option<HeldSlab> {
        // SAFETY: whoever pops a slab's node holds the slab.
        self.queue.pop_until(last).map(|node| unsafe { HeldSlab::won(node) })
    }

    /// The queue's present turn. Every slab that waits now has been popped once the next has ended.
    pub fn turn(&self) -> u32 {
        self.queue.turn()
    }

    /// Whether slabs have come in this turn.
    pub fn has_news(&self) -> bool {
        self.queue.has_news()
    }

    /// Whether no slab was waiting a moment ago.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}

/// The slots that one group of markers stands for.
#[derive(Clone, Copy)]
pub struct SlotGroup {
    markers: &'static Group,
    base: usize,
}

impl SlotGroup {
    /// A bit for each free slot.
    #[inline(always)]
    pub fn free(self) -> u64 {
        markers::scan(self.markers)
    }

    /// Starts to fetch the markers that come after the next group's.
    #[inline(always)]
    pub fn prefetch_markers(self) {
        prefetch::for_write(ptr::from_ref(self.markers).addr(), 2 * GROUP);
    }

    /// Reserves slots.
    ///
    /// # Safety
    /// The caller alone may clear these markers, and has seen them free since that was so (rule 2).
    /// None of the slots has a purged page, and the slab has no pages noted as free.
    #[inline(always)]
    pub unsafe fn take(self, bits: u64) -> Run {
        markers::clear(self.markers, bits);
        // SAFETY: the slots were free, and now no other sweep can find them.
        unsafe { Run::new(self.base, bits) }
    }
}
