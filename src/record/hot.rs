//! Medium buffers that a thread has just freed, kept so that it reuses them while they are in cache.

use crate::class::Class;
use crate::config::RECENT_SLOTS;
use crate::slab;
use crate::sys::sync::{Cell, Gauge};
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// A short stack of reserved slots of one class, used by one thread.
///
/// Each slot keeps a slab from retiring, and only the owner can let it go. So a thread that
/// overfills the stack is taken to be winding down, and lets go of the whole class. The stack stays
/// shut until the next allocation, and then has half the room. Each miss adds room for one.
#[derive(Default)]
pub struct Recent {
    /// Atomic only so that a census on another thread can read it.
    len: Gauge,
    /// The most slots to keep: fewer than there are places.
    room: Cell<u32>,
    is_open: Cell<bool>,
    slots: [Cell<usize>; RECENT_SLOTS],
}

impl Recent {
    /// The slot freed last. It writes nothing if there is none.
    #[inline(always)]
    pub fn pop(&self) -> Option<NonNull<u8>> {
        let top = self.len.get().checked_sub(1)?;
        self.len.set(top);
        // SAFETY: the places below the length hold slots, none of which is at address zero.
        Some(unsafe { NonNull::new_unchecked(pointer(self.slots[top % RECENT_SLOTS].get())) })
    }

    /// Lets frees in again.
    #[inline(always)]
    pub fn open(&self, class: Class) {
        self.room.set((self.room.get() + 1).min(class.recent() as u32));
        self.is_open.set(true);
    }

    /// Whether frees should come here.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open.get()
    }

    /// Keeps a slot. Returns whether that was one too many, and the stack must now be shut.
    ///
    /// # Safety
    /// The caller gives up the slot at `addr`, which is of the stack's class. The stack is open.
    #[inline(always)]
    #[must_use]
    pub unsafe fn push(&self, addr: usize) -> bool {
        let len = self.len.get();
        self.slots[len % RECENT_SLOTS].set(addr);
        self.len.set(len + 1);
        len >= self.room.get() as usize
    }

    /// Frees every slot, and keeps no more.
    ///
    /// # Safety
    /// The stack is of `class`.
    pub unsafe fn shut(&self, class: Class) {
        while let Some(slot) = self.pop() {
            // SAFETY: the stack owned the slot.
            unsafe { slab::free(slot.addr().get(), class) };
        }
        // A heap that has never used this class must not touch its page.
        if self.is_open() {
            self.is_open.set(false);
            self.room.set(self.room.get() / 2);
        }
    }

    /// The number of slots kept. Any thread may ask.
    pub fn count(&self) -> usize {
        self.len.get()
    }
}
