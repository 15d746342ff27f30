//! Hot stacks: slots that a thread has just freed, kept so that it reuses them while they are in cache.
//!
//! A sweep finds temporaries again only where they lie close together. In an old heap, and for bigger
//! objects in any, it would hand out one cold hole after another. An aged class also gathers
//! its holes here.

use crate::class::{CLASSES, Class};
use crate::config::{HOT_SLOTS, SHORT_RUN};
use crate::slab::{self, run::Run};
use crate::sys::prefetch;
use crate::sys::sync::{Array, AtomicU8, Cell, Relaxed};
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// The length of each class's stack. Atomic only so that a census on another thread can read it.
pub type Lengths = Array<AtomicU8, CLASSES>;
/// The places of one stack.
pub type Places = Array<Cell<usize>, HOT_SLOTS>;

/// One class's stack of reserved slots, for the thread that has entered its record.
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
        // SAFETY: no class has room for more than `HOT_SLOTS`.
        unsafe { self.places.get_unchecked(usize::from(index)) }
    }

    /// The top slot.
    #[inline(always)]
    pub fn pop(self) -> Option<NonNull<u8>> {
        self.pop_if(|| true)
    }

    /// The top slot, if there is one and `may` then says so.
    #[inline(always)]
    pub fn pop_if(self, may: impl FnOnce() -> bool) -> Option<NonNull<u8>> {
        let top = self.len.load(Relaxed).checked_sub(1)?;
        if !may() {
            return None;
        }
        self.len.store(top, Relaxed);
        // SAFETY: every place below the length has been given a slot, and none of those is at zero.
        Some(unsafe { NonNull::new_unchecked(pointer(self.place(top).get())) })
    }

    /// Keeps a slot, if there is room. Returns whether there was.
    ///
    /// # Safety
    /// The caller owns the slot at `addr`, which is of the stack's class, and gives it up on success.
    #[inline(always)]
    #[must_use]
    pub unsafe fn push(self, addr: usize) -> bool {
        let len = self.len.load(Relaxed);
        if usize::from(len) >= self.class.hot_slots() {
            return false;
        }
        // SAFETY: that has just been checked.
        unsafe { self.place(len) }.set(addr);
        self.len.store(len + 1, Relaxed);
        true
    }

    /// Keeps all of a short run, if there is room, and starts to fetch its slots.
    ///
    /// # Safety
    /// The run is of the stack's class.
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
        self.len.store(len, Relaxed);
        Ok(())
    }

    /// Frees every slot.
    pub fn release(self) {
        while let Some(slot) = self.pop() {
            // SAFETY: the stack owned this slot of its class.
            unsafe { slab::free(slot.addr().get(), self.class) };
        }
    }
}
