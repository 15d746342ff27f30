//! The mappings that huge blocks lie in.
//!
//! A mapping starts with its length. Its block starts at least a cache line further on, and the word
//! before the block says how far. All of a mapping counts as committed.

use super::budget::{Budget, Use};
use crate::config::{LINE, PAGE, SLAB};
use crate::sys::{os, poison};
use crate::types::{HugePages, Limit};
use core::alloc::Layout;
use core::hint::black_box;
use core::ptr::{with_exposed_provenance, with_exposed_provenance_mut as pointer};

/// A whole mapping that the holder owns. Its length is a multiple of a slab's.
#[must_use]
pub struct Mapping {
    pub(super) base: usize,
    pub(super) len: usize,
}

impl Mapping {
    /// The length of a new mapping for a block of this layout, wherever in a page the block starts.
    pub fn len_for(layout: Layout) -> usize {
        // A layout's size is at most half of what a `usize` holds.
        (layout.size() + layout.align().clamp(PAGE, SLAB)).next_multiple_of(SLAB)
    }

    /// Maps zeroes for a block of this layout.
    pub(super) fn new(layout: Layout, budget: &Budget, limit: Limit) -> Option<Mapping> {
        let (len, align) = (Mapping::len_for(layout), layout.align());
        let base = budget.charge((Use::Huge, len), limit, || {
            let before = if align > SLAB { SLAB } else { 0 };
            let base = os::reserve_skewed(len, align.max(PAGE), before)?;
            // SAFETY: the mapping is new, and ours.
            unsafe {
                if !os::commit(base, len) {
                    os::unmap(base, len);
                    return None;
                }
            }
            Some(base)
        })?;
        budget.mapped.add(len);
        os::prefer_huge_pages(base, len, budget.huge_pages() == HugePages::Eager);
        Some(Mapping { base, len })
    }

    /// # Safety
    /// The caller gives up the huge block at `addr`.
    pub unsafe fn of(addr: usize) -> Mapping {
        // SAFETY: `into_block` wrote both words, outside the bytes that it handed out.
        let mapping = unsafe { Mapping::at(addr - pointer::<usize>(addr).sub(1).read()) };
        poison::disown(mapping.base, mapping.len);
        mapping
    }

    /// # Safety
    /// The caller gives up the mapping for which [`Mapping::into_base`] returned `base`.
    pub(super) unsafe fn at(base: usize) -> Mapping {
        // SAFETY: that call wrote this word.
        Mapping { base, len: unsafe { pointer::<usize>(base).read() } }
    }

    /// Gives the mapping up, so that its address alone stands for it.
    pub(super) fn into_base(self) -> usize {
        poison::allow(self.base, LINE);
        // SAFETY: the mapping is ours, and no block covers its first line.
        unsafe { pointer::<usize>(self.base).write(self.len) };
        self.base
    }

    /// Hands the mapping over as a block that starts `offset` bytes into it, and returns its address.
    pub(super) fn into_block(self, offset: usize) -> usize {
        assert!(offset.is_multiple_of(LINE) && (LINE..self.len).contains(&offset));
        poison::may_hold_pointers(self.base, self.len);
        poison::allow(self.base + offset - LINE, LINE);
        // SAFETY: the mapping is ours, and this aligned word lies in it, after the first.
        unsafe { pointer::<usize>(self.base + offset).sub(1).write(offset) };
        self.into_base() + offset
    }

    /// Room for the owner of the block at `addr` to note its layout. It lies in the line before the
    /// block, between the two words that the mapping may have there.
    #[cfg(feature = "c")]
    pub fn note_of(addr: usize) -> *mut Layout {
        pointer(addr - LINE / 2)
    }

    /// Makes all after the first `len` bytes a mapping of its own, if the OS treats mappings so loosely.
    pub(super) fn split_off(&mut self, len: usize) -> Option<Mapping> {
        let len = len.next_multiple_of(SLAB.max(os::page_size()));
        let rest =
            self.len.checked_sub(len).filter(|&rest| os::CAN_SPLIT && len > 0 && rest > 0)?;
        self.len = len;
        Some(Mapping { base: self.base + len, len: rest })
    }

    /// Makes the mapping at least `len` bytes long without copying, and returns whether the OS could.
    /// It may move to any page.
    pub(super) fn grow(&mut self, len: usize, budget: &Budget, limit: Limit) -> bool {
        // The kernel keeps huge pages whole in a move only if the length is a multiple of theirs.
        let len = len.next_multiple_of(os::HUGE_PAGE.min(1 << (len / 16).ilog2()).max(SLAB));
        poison::allow(self.base, self.len);
        // SAFETY: `self` owns the mapping, and is updated to the new one.
        let remap = || unsafe { os::remap(self.base, self.len, len) };
        let Some(base) = budget.charge((Use::Huge, len - self.len), limit, remap) else {
            return false;
        };
        budget.mapped.add(len - self.len);
        *self = Mapping { base, len };
        true
    }

    /// A word that the program has written in the page at `offset`, by its index there. The search starts
    /// at the word `hint`. Reading a page that the program has not touched makes nothing resident.
    fn find_data(&self, offset: usize, hint: usize) -> Option<usize> {
        // The program may have left padding there, so the compiler must not know what the bytes are.
        let first = black_box(with_exposed_provenance::<usize>(self.base + offset));
        let mut words = (hint..PAGE / size_of::<usize>()).chain(0..hint);
        // SAFETY: the callers' offsets are those of whole pages of the mapping, which is ours.
        words.find(|&word| unsafe { first.add(word).read_volatile() } != 0)
    }

    /// Whether the first `len` bytes seem to be filled, to judge by a few pages. The odd divisor keeps
    /// those from being the very pages that a sparse table uses.
    pub(super) fn is_filled(&self, len: usize) -> bool {
        let page = |seventh| (len.min(self.len) / 7 * seventh) & !(PAGE - 1);
        (1..7).all(|seventh| self.find_data(page(seventh), 0).is_some())
    }

    /// Zeroes the mapping. Pages that hold data are resident, and are quickest to zero by hand. From the
    /// first page that holds none, the rest is purged, so that no untouched page becomes resident.
    pub(super) fn zero(&self) {
        poison::allow(self.base, self.len);
        let (mut done, mut hint) = (0, 0);
        while done < self.len
            && let Some(word) = self.find_data(done, hint)
        {
            (done, hint) = (self.len.min(done + os::page_size()), word);
        }
        // SAFETY: the mapping is ours and committed, and is purged only where that leaves usable zeroes.
        unsafe {
            // The last page is mostly spare, so a block that was filled needs no system call.
            if self.len - done > SLAB && os::purge(self.base + done, self.len - done) {
                os::prefer_huge_pages(self.base, self.len, false);
            } else {
                done = self.len;
            }
            pointer::<u8>(self.base).write_bytes(0, done);
        }
    }

    /// Gives the mapping back to the OS, and returns its length.
    pub(super) fn unmap(self, budget: &Budget) -> usize {
        poison::allow(self.base, self.len);
        // SAFETY: the mapping is ours, and is consumed.
        unsafe { os::unmap(self.base, self.len) };
        budget.refund(self.len);
        budget.mapped.sub(self.len);
        self.len
    }
}
