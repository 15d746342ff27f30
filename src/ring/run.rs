//! Runs: reserved slots of one group, as a ring hands them to a lane.

use crate::class::Class;
use crate::slab;
use crate::sys::bits::ones;
use core::ptr::NonNull;

/// Bit `i` stands for the `i`th slot from `base`. Dropping a run leaks its slots.
///
/// A run does not store its class, so the methods that need the class are unsafe.
#[derive(Default)]
#[must_use]
pub struct Run {
    pub(super) bits: u64,
    /// A pointer, since the compiler drops a caller's null check only after pointer arithmetic.
    pub(super) base: *mut u8,
}

impl Run {
    /// Hands out the lowest slot.
    ///
    /// # Safety
    /// The run owns its slots, and `class` is theirs.
    #[inline(always)]
    pub unsafe fn pop(&mut self, class: Class) -> Option<NonNull<u8>> {
        let index = self.bits.lowest_one()? as usize;
        self.bits &= self.bits - 1;
        // SAFETY: the slot and the base lie in one slab, and so not at address zero.
        unsafe {
            core::hint::assert_unchecked(!self.base.is_null());
            Some(NonNull::new_unchecked(self.base.add(index * class.size())))
        }
    }

    /// Frees the slots that are left.
    ///
    /// # Safety
    /// The run owns its slots, and `class` is theirs.
    pub unsafe fn release(self, class: Class) {
        for index in ones(self.bits) {
            // SAFETY: this is one of those slots.
            unsafe { slab::free(self.base.addr() + index * class.size(), class) };
        }
    }
}
