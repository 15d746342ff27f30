//! Reserving free slots, a group of markers at a time.

use super::descriptor::group_of;
use super::free::free;
use super::held::HeldSlab;
use super::markers::{self, Group};
use crate::class::Class;
use crate::config::GROUP;
use crate::sys::bits::{low_bits, ones};
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// The slots that one group of markers stands for.
#[derive(Clone, Copy)]
pub struct SlotGroup {
    markers: &'static Group,
    base: usize,
}

impl HeldSlab {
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
}

impl SlotGroup {
    /// Where the group's first slot starts.
    #[inline(always)]
    pub fn base(self) -> usize {
        self.base
    }

    /// A bit for each free slot.
    #[inline(always)]
    pub fn free(self) -> u64 {
        markers::scan(self.markers)
    }

    /// Reserves every slot, if all are free. Returns whether it did.
    ///
    /// # Safety
    /// The caller alone may clear these markers (rule 2). The slots' pages are committed (rule 4).
    #[inline(always)]
    pub unsafe fn take_all(self) -> bool {
        let all = low_bits(GROUP);
        (self.free() == all).then(|| markers::clear(self.markers, all)).is_some()
    }

    /// Reserves slots.
    ///
    /// # Safety
    /// The caller alone may clear these markers, and has seen them free since that was so (rule 2).
    /// The slots' pages are committed (rule 4).
    #[inline(always)]
    pub unsafe fn take(self, bits: u64) -> Run {
        markers::clear(self.markers, bits);
        Run { bits, base: pointer(self.base) }
    }
}

/// Reserved slots of one group: bit `i` stands for the `i`th slot from `base`. They count as live to
/// everybody else, whatever becomes of their slab. Dropping a run leaks them.
///
/// A run does not store its class, so the methods that need the class are unsafe.
#[derive(Default)]
#[must_use]
pub struct Run {
    bits: u64,
    /// A pointer, since the compiler drops a caller's null check only after pointer arithmetic.
    base: *mut u8,
}

impl Run {
    /// A bit for each slot, and the base. The caller owns those slots.
    #[inline(always)]
    pub fn into_parts(self) -> (u64, *mut u8) {
        (self.bits, self.base)
    }

    /// # Safety
    /// The parts are a run's, or some of its bits and its base. The caller gives up those slots.
    #[inline(always)]
    pub unsafe fn from_parts(bits: u64, base: *mut u8) -> Run {
        Run { bits, base }
    }

    /// Whether the run is all of a group.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        self.bits == u64::MAX
    }

    /// Hands out the lowest slot.
    ///
    /// # Safety
    /// `class` is the run's.
    #[inline(always)]
    pub unsafe fn pop(&mut self, class: Class) -> Option<NonNull<u8>> {
        let index = (self.bits != 0).then(|| self.bits.trailing_zeros() as usize)?;
        self.bits &= self.bits - 1;
        // SAFETY: the slot and the base lie in one slab, and so not at address zero.
        unsafe {
            core::hint::assert_unchecked(!self.base.is_null());
            Some(NonNull::new_unchecked(self.base.add(index * class.size())))
        }
    }

    /// Hands out every slot, lowest first. `take` is given each one's place in that order, and its address.
    ///
    /// # Safety
    /// `class` is the run's.
    #[inline(always)]
    pub unsafe fn hand_out(self, class: Class, mut take: impl FnMut(usize, usize)) {
        let (base, size) = (self.base.addr(), class.size());
        if self.is_whole() {
            (0..64).for_each(|index| take(index, base + index * size));
        } else {
            ones(self.bits).enumerate().for_each(|(nth, index)| take(nth, base + index * size));
        }
    }

    /// Frees the slots that are left.
    ///
    /// # Safety
    /// `class` is the run's.
    pub unsafe fn release(self, class: Class) {
        // SAFETY: the run owns each slot, and the caller gives their class.
        unsafe { self.hand_out(class, |_, addr| free(addr, class)) }
    }
}
