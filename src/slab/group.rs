//! Reserving free slots, a group of markers at a time.

use super::descriptor::group_of;
use super::held::HeldSlab;
use super::markers::{self, Group};
use crate::class::Class;
use crate::config::GROUP;
use crate::sys::bits::low_bits;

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
    pub fn free_bits(self) -> u64 {
        markers::scan(self.markers)
    }

    /// Reserves every slot, if all are free. Returns whether it did.
    ///
    /// # Safety
    /// The caller alone may clear these markers (rule 2). The slots' pages are committed (rule 4).
    #[inline(always)]
    pub unsafe fn take_all(self) -> bool {
        let is_all_free = self.free_bits() == low_bits(GROUP);
        if is_all_free {
            markers::clear(self.markers, low_bits(GROUP));
        }
        is_all_free
    }

    /// Reserves the slots with these bits. They then count as live to everybody else, and are the caller's.
    ///
    /// # Safety
    /// The caller alone may clear these markers, and has seen them free since that was so (rule 2).
    /// The slots' pages are committed (rule 4).
    #[inline(always)]
    pub unsafe fn take(self, bits: u64) {
        markers::clear(self.markers, bits);
    }
}
