//! Medium buffers that a thread has just freed, kept so that it reuses them while they are in cache.

use crate::class::Class;
use crate::geometry::RECENT_SLOTS;
use crate::slab;
use crate::sync::{Cell, Gauge};
use core::num::NonZeroUsize;

/// A short stack of reserved slots of one class, used by one thread.
///
/// Each slot keeps a slab from retiring, and only the owner can let it go. So a thread that frees
/// more than fits is taken to be winding down: the stack is emptied, and stays shut until the next
/// allocation.
#[derive(Default)]
pub struct Recent {
    /// Atomic only so that a census on another thread can read it.
    len: Gauge,
    /// The most slots to keep; zero while shut.
    room: Cell<usize>,
    slots: [Cell<usize>; RECENT_SLOTS],
}

impl Recent {
    /// The slot freed last. It writes nothing if there is none.
    #[inline(always)]
    pub fn pop(&self) -> Option<NonZeroUsize> {
        let top = self.len.get().checked_sub(1)?;
        self.len.set(top);
        NonZeroUsize::new(self.slots[top % RECENT_SLOTS].get())
    }

    /// Lets frees in again.
    #[inline(always)]
    pub fn open(&self, class: Class) {
        self.room.set(class.recent());
    }

    /// Keeps a slot, or frees it. It writes nothing to a shut stack.
    ///
    /// # Safety
    /// The caller gives up the slot at `addr`. It and the stack are of `class`.
    #[inline(always)]
    pub unsafe fn push(&self, addr: usize, class: Class) {
        let len = self.len.get();
        if len < self.room.get() {
            self.slots[len % RECENT_SLOTS].set(addr);
            return self.len.set(len + 1);
        }
        // SAFETY: the contract.
        unsafe {
            slab::free(addr, class);
            if len > 0 {
                self.shut(class);
            }
        }
    }

    /// Frees every slot, and keeps no more.
    ///
    /// # Safety
    /// The stack is of `class`.
    #[inline(never)]
    pub unsafe fn shut(&self, class: Class) {
        while let Some(slot) = self.pop() {
            // SAFETY: the stack owned the slot.
            unsafe { slab::free(slot.get(), class) };
        }
        if self.room.get() != 0 {
            self.room.set(0);
        }
    }

    /// The number of slots kept. Any thread may ask.
    pub fn count(&self) -> usize {
        self.len.get()
    }
}
