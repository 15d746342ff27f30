//! Hot stacks: slots that a thread has just freed, kept so that it reuses them while they are in cache.
//!
//! A sweep finds temporaries again only where they lie close together. In an old heap, and for bigger
//! objects in any, it would hand out one cold hole after another. An aged class also gathers its holes
//! here.
//!
//! The lessee pushes and pops without being inside its record, and a visitor takes slots as it does from
//! a small run: it writes nothing, and notes the length that it saw. Every length is stored with Release
//! and the visitor's look is Acquire, which hands over the places below it and the slots in them.

use crate::class::{CLASSES, Class, HOT_PLACES};
use crate::config::SHORT_RUN;
use crate::slab::{self, run::Run};
use crate::sys::prefetch;
use crate::sys::sync::{Acquire, Array, AtomicU8, AtomicU64, Cell, Relaxed, Release, light_fence};
use core::ops::Range;
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// A length for each class's stack.
pub type Lengths = Array<AtomicU8, CLASSES>;
/// The places of all the stacks.
pub type Places = Array<Cell<usize>, HOT_PLACES>;

/// One class's stack of reserved slots. Only the record's lessee changes it.
#[derive(Clone, Copy)]
pub struct HotStack<'a> {
    pub(super) class: Class,
    pub(super) len: &'a AtomicU8,
    pub(super) places: &'a Places,
}

impl HotStack<'_> {
    /// # Safety
    /// `index` is less than the class's `hot_slots`.
    #[inline(always)]
    unsafe fn place(&self, index: u8) -> &Cell<usize> {
        // SAFETY: the class has that many places from its start on.
        unsafe { self.places.get_unchecked(self.class.hot_start() + usize::from(index)) }
    }

    /// # Safety
    /// The stack has had a slot at `index`, which the caller has taken.
    #[inline(always)]
    unsafe fn slot(&self, index: u8) -> NonNull<u8> {
        // SAFETY: the place has been given a slot, and none of those is at zero.
        unsafe { NonNull::new_unchecked(pointer(self.place(index).get())) }
    }

    #[inline(always)]
    fn set_len(&self, len: u8) {
        self.len.store(len, Release);
    }

    /// The length that a visitor goes by.
    pub fn seen_len(self) -> u8 {
        self.len.load(Acquire)
    }

    /// Hands out the top slot.
    ///
    /// # Safety
    /// The caller is the lessee, and inside.
    #[inline(always)]
    pub unsafe fn pop(self) -> Option<NonNull<u8>> {
        let top = self.len.load(Relaxed).checked_sub(1)?;
        self.set_len(top);
        // SAFETY: no visitor takes slots while the lessee is inside.
        Some(unsafe { self.slot(top) })
    }

    /// Hands out the top slot, if there is one, `may` then says so, and `gate` is not zero. It takes the
    /// slot first and looks at the gate second, as a run does.
    ///
    /// # Safety
    /// The caller is the lessee, or the stack has never had one. The gate is its record's.
    #[inline(always)]
    pub unsafe fn pop_through(
        self,
        gate: &AtomicU64,
        may: impl FnOnce() -> bool,
    ) -> Option<NonNull<u8>> {
        let top = self.len.load(Relaxed).checked_sub(1)?;
        if !may() {
            return None;
        }
        self.set_len(top);
        light_fence();
        if gate.load(Relaxed) == 0 {
            self.set_len(top + 1);
            return None;
        }
        // SAFETY: a visitor that closes the gate from now on sees the shorter length.
        Some(unsafe { self.slot(top) })
    }

    /// Keeps a slot, if there is room. Returns whether there was. A visitor either sees the slot, or
    /// leaves it to the lessee.
    ///
    /// # Safety
    /// The caller is the lessee, and has not failed to enter. It owns the slot at `addr`, which is of
    /// the stack's class, and gives it up on success.
    #[inline(always)]
    #[must_use]
    pub unsafe fn push(self, addr: usize) -> bool {
        let len = self.len.load(Relaxed);
        if usize::from(len) >= self.class.hot_slots() {
            return false;
        }
        // SAFETY: that has just been checked.
        unsafe { self.place(len) }.set(addr);
        self.set_len(len + 1);
        true
    }

    /// Keeps all of a short run, if there is room, and starts to fetch its slots.
    ///
    /// # Safety
    /// The caller is the lessee, and the run is of the stack's class.
    #[inline(always)]
    pub unsafe fn push_short(self, mut run: Run) -> Result<(), Run> {
        let mut len = self.len.load(Relaxed);
        if run.len() > SHORT_RUN.min(self.class.hot_slots() - usize::from(len)) {
            return Err(run);
        }
        // SAFETY: the caller vouches for the class.
        while let Some(slot) = unsafe { run.pop(self.class) } {
            prefetch::for_write(slot.addr().get(), 0);
            // SAFETY: there was room for every slot of the run.
            unsafe { self.place(len) }.set(slot.addr().get());
            len += 1;
        }
        self.set_len(len);
        Ok(())
    }

    /// Frees the slots at these places, and leaves the length as it is.
    ///
    /// # Safety
    /// The caller has taken those slots.
    pub unsafe fn release(self, places: Range<u8>) {
        for index in places.rev() {
            // SAFETY: the slot is the caller's, and of the stack's class.
            unsafe { slab::free(self.slot(index).addr().get(), self.class) };
        }
    }

    /// Empties the stack, and frees all but the lowest `taken` slots.
    ///
    /// # Safety
    /// The caller is the lessee, and inside. A visitor has taken no others.
    pub unsafe fn empty(self, taken: u8) {
        let len = self.len.load(Relaxed);
        self.set_len(0);
        // SAFETY: these slots were the stack's, which has forgotten them.
        unsafe { self.release(taken..len) };
    }
}
