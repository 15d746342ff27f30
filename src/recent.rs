//! Medium buffers that a thread has just freed, kept so that it reuses them while they are in cache.

use crate::class::Class;
use crate::geometry::RECENT_SLOTS;
use crate::slab;
use crate::sync::{Cell, Gauge};
use core::num::NonZeroUsize;

/// A short stack of reserved slots of one class, used by one thread.
///
/// Each slot keeps a slab from retiring, and only the owner can let it go. So a thread that fills
/// the stack is taken to be winding down: the stack is emptied, and stays shut until the next
/// allocation.
#[derive(Default)]
pub struct Recent {
    /// Atomic only so that a census on another thread can read it.
    len: Gauge,
    /// The number of slots that fills the stack; zero while shut.
    room: Cell<usize>,
    slots: [Cell<usize>; RECENT_SLOTS],
}

impl Recent {
    /// The slot freed last. It writes nothing if there is none.
    #[inline(always)]
    pub fn pop(&self) -> Option<NonZeroUsize> {
        let top = self.len.get().checked_sub(1)?;
        self.len.set(top);
        // SAFETY: the places below the length hold slots, none of which is at address zero.
        Some(unsafe { NonZeroUsize::new_unchecked(self.slots[top % RECENT_SLOTS].get()) })
    }

    /// Lets frees in again.
    #[inline(always)]
    pub fn open(&self, class: Class) {
        self.room.set(class.recent());
    }

    /// Whether frees should come here.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.room.get() != 0
    }

    /// Keeps a slot, and frees them all if that fills the stack.
    ///
    /// # Safety
    /// The caller gives up the slot at `addr`. It and the stack are of `class`.
    #[inline(always)]
    pub unsafe fn push(&self, addr: usize, class: Class) {
        let len = self.len.get();
        self.slots[len % RECENT_SLOTS].set(addr);
        self.len.set(len + 1);
        if len + 1 >= self.room.get() {
            // SAFETY: the contract.
            unsafe { self.shut(class) };
        }
    }

    /// Frees every slot, and keeps no more.
    ///
    /// # Safety
    /// The stack is of `class`.
    #[inline(never)]
    pub unsafe extern "C" fn shut(&self, class: Class) {
        while let Some(slot) = self.pop() {
            // SAFETY: the stack owned the slot.
            unsafe { slab::free(slot.get(), class) };
        }
        // A heap that has never used this class must not touch its page.
        if self.is_open() {
            self.room.set(0);
        }
    }

    /// The number of slots kept. Any thread may ask.
    pub fn count(&self) -> usize {
        self.len.get()
    }
}
