//! Slabs, and the right to sweep one.
//!
//! `docs/design.md` states the numbered rules that the comments here cite.

mod descriptor;
mod free;
mod home;
pub mod markers;
pub mod run;
pub mod stack;
mod state;

pub use descriptor::Descriptor;
pub use free::{free, free_adjacent, marker_of};
pub use home::Home;

use crate::class::Class;
use crate::config::GROUP;
use crate::slab::markers::Group;
use crate::slab::run::Run;
use crate::slab::state::State;
use crate::sys::bits::low_bits;
use crate::sys::sync::{Acquire, Relaxed, Release};
use crate::sys::{os, poison};
use core::num::NonZeroUsize;
use core::ptr;
use descriptor::{group_of, head_of};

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
            let (state, markers) = head_of(addr, class.is_small());
            state.format();
            markers::format(markers, class.slots(), class.groups() * GROUP);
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
        unsafe { head_of(self.addr(), self.class().is_small()) }.0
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
        if self.class().is_small() {
            self.descriptor().opened_by.set(os::thread());
        }
        self.state().open();
        OpenSlab(self)
    }

    /// Whether the slab's objects seem to be freed by other threads.
    #[inline(always)]
    pub fn is_freed_elsewhere(&self) -> bool {
        self.descriptor().freed_elsewhere.load(Relaxed)
    }

    /// One group of the slab's slots.
    ///
    /// # Safety
    /// `class` is the slab's and has this group. The result is used only while the slab is held.
    #[inline(always)]
    pub unsafe fn slots(&self, class: Class, group: usize) -> SlotGroup {
        // SAFETY: the contract.
        let markers = unsafe { group_of(self.addr(), class, group) };
        SlotGroup { markers, base: self.addr() + class.offset_of(group * GROUP) }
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
        let state = self.state();
        let (tag, unpinned) = (&self.descriptor().class, class.index() as u32 + 1);
        if self.survey().any(|(free, all)| free != all)
            || tag.compare_exchange(unpinned, 0, Acquire, Relaxed).is_err()
        {
            return Err(self);
        }
        state.retire();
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
