//! Committing and purging the pages of slabs.
//!
//! Each slab has a bit for each of its pages. A page is committed, and counted, when a slot or a block
//! first covers it (rule 4), and stays so until it is purged, whatever its slab is used for meanwhile.
//! Nothing is stored in a free slot, so a slab's holder may purge any page whose slots are all free.

use super::budget::{Budget, Use};
use super::segment::Segment;
use crate::config::{GROUP, PAGE, SEGMENT, SLAB};
use crate::slab::{Header, HeldSlab};
use crate::sys::bits::{low_bits, ones, stretches};
use crate::sys::sync::{Cell, Relaxed};
use crate::sys::{os, poison};
use crate::types::Limit;
use core::ops::Range;
use core::ptr::with_exposed_provenance_mut as pointer;

/// The unit in which the OS commits and purges.
fn page_size() -> usize {
    os::page_size().min(SLAB)
}

/// For each slab that these bytes touch: its address, its committed pages, and the pages touched.
///
/// # Safety
/// The bytes are not empty, and lie in one segment, in slabs that the caller owns or holds.
#[inline]
unsafe fn by_slab(bytes: Range<usize>) -> impl Iterator<Item = (usize, &'static Cell<u16>, u16)> {
    // SAFETY: the bytes lie in a segment.
    let (segment, first) = unsafe { Segment::of(bytes.start) };
    (first..(bytes.end - 1) % SEGMENT / SLAB + 1).map(move |slab| {
        let addr = segment.addr(slab);
        let from = bytes.start.saturating_sub(addr) / PAGE;
        let to = (bytes.end - addr).min(SLAB).div_ceil(PAGE);
        (addr, &segment.pages[slab], (low_bits(to - from) << from) as u16)
    })
}

/// How many bytes are not committed, of the pages that these touch.
///
/// # Safety
/// As for [`by_slab`].
#[inline]
unsafe fn missing(bytes: Range<usize>) -> usize {
    // SAFETY: the caller makes the same promise.
    let absent = unsafe { by_slab(bytes) }.map(|(_, pages, touched)| touched & !pages.get());
    absent.filter(|&pages| pages != 0).map(|pages| pages.count_ones() as usize * PAGE).sum()
}

/// Whether the last slab of a block is committed as far as `end`.
///
/// # Safety
/// The caller owns a block that ends there.
#[inline(always)]
pub(super) unsafe fn reaches(end: usize) -> bool {
    // SAFETY: a block lies in a segment.
    let (segment, slab) = unsafe { Segment::of(end - 1) };
    segment.pages[slab].get().trailing_ones() as usize > (end - 1) % SLAB / PAGE
}

impl Budget {
    /// Commits the pages that these bytes touch. Returns whether all of them are newly committed, and
    /// known to be zero; or nothing if the limit or the OS refuses.
    ///
    /// # Safety
    /// The bytes are not empty, and lie in one segment, in slabs that the caller owns or holds.
    #[inline]
    pub unsafe fn commit(&self, bytes: Range<usize>, limit: Limit) -> Option<bool> {
        // SAFETY: the caller makes the same promise, and a page lies within one slab.
        unsafe {
            if missing(bytes.clone()) == 0 {
                return Some(false);
            }
            let page = page_size();
            let whole = bytes.start & !(page - 1)..bytes.end.next_multiple_of(page);
            let added = missing(whole.clone());
            let commit = || os::commit(whole.start, whole.len()).then_some(());
            let (segment, slab) = Segment::of(whole.start);
            let used_for = if segment.was_purged_by_page[slab].load(Relaxed) {
                Use::Pages
            } else {
                Use::Slabs
            };
            self.charge((used_for, added), limit, commit)?;
            by_slab(whole.clone()).for_each(|(_, pages, touched)| pages.set(pages.get() | touched));
            Some(added == whole.len() && os::purge_zeroes())
        }
    }

    /// Like [`Budget::commit`], but also zeroes the bytes. It touches no page that is known to be zero.
    ///
    /// # Safety
    /// As for [`Budget::commit`], and the bytes themselves are the caller's.
    pub unsafe fn commit_zeroed(&self, bytes: Range<usize>, limit: Limit) -> Option<bool> {
        let zero = |part: Range<usize>| {
            let (start, end) = (part.start.max(bytes.start), part.end.min(bytes.end));
            // SAFETY: these bytes are among the caller's, and are committed.
            unsafe { pointer::<u8>(start).write_bytes(0, end.saturating_sub(start)) };
        };
        // SAFETY: the caller makes the same promise.
        unsafe {
            if missing(bytes.clone()) == 0 || !os::purge_zeroes() {
                return self.commit(bytes.clone(), limit).inspect(|_| zero(bytes.clone()));
            }
            for (slab, pages, touched) in by_slab(bytes.clone()) {
                for stale in stretches((pages.get() & touched).into()) {
                    zero(slab + stale.start * PAGE..slab + stale.end * PAGE);
                }
            }
            self.commit(bytes, limit)
        }
    }

    /// Purges whole pages, and returns the bytes that were committed there. That is zero if the OS refuses.
    ///
    /// # Safety
    /// As for [`Budget::commit`], and nobody needs what is in the pages.
    pub(super) unsafe fn purge(&self, bytes: Range<usize>) -> usize {
        // SAFETY: the caller makes the same promise.
        unsafe {
            let (segment, _) = Segment::of(bytes.start);
            // The kernel would fill a purged page back in, and free no part of a huge page.
            if segment.has_huge_pages.load(Relaxed) {
                os::prefer_huge_pages(segment.addr(0), SEGMENT, false);
                let huge_pages =
                    (segment.addr(0)..segment.addr(0) + SEGMENT).step_by(os::HUGE_PAGE);
                huge_pages.for_each(os::split_huge_page);
                segment.has_huge_pages.store(false, Relaxed);
            }
            if os::purge(bytes.start, bytes.len()) { self.forget(bytes) } else { 0 }
        }
    }

    /// Counts whole pages as given back, and returns the bytes that were committed there.
    ///
    /// # Safety
    /// As for [`Budget::commit`], and the pages have been purged or unmapped.
    pub(super) unsafe fn forget(&self, bytes: Range<usize>) -> usize {
        // SAFETY: the caller makes the same promise.
        unsafe {
            let released = bytes.len() - missing(bytes.clone());
            for (addr, pages, touched) in by_slab(bytes) {
                pages.set(pages.get() & !touched);
                let (segment, slab) = Segment::of(addr);
                let was_purged_by_page = Header::class_at(addr).is_some();
                segment.was_purged_by_page[slab].store(was_purged_by_page, Relaxed);
            }
            self.refund(released);
            released
        }
    }

    /// Purges a slab's free pages, and returns their bytes.
    pub fn purge_free_pages(&self, slab: &HeldSlab) -> usize {
        let at = |page| slab.addr() + page * PAGE;
        // SAFETY: we hold the slab, and have just seen that these pages have only free slots (rule 1).
        let purge = |pages: Range<usize>| unsafe { self.purge(at(pages.start)..at(pages.end)) };
        stretches(slab.free_pages()).map(purge).sum()
    }
}

impl HeldSlab {
    /// A bit for each committed page.
    fn committed_pages(&self) -> u64 {
        let bytes = self.addr()..self.addr() + self.class().slabs() * SLAB;
        // SAFETY: we hold these slabs.
        let slabs = unsafe { by_slab(bytes) }.enumerate();
        slabs.map(|(nth, (_, pages, _))| u64::from(pages.get()) << (nth * SLAB / PAGE)).sum()
    }

    /// A bit for each slot of this group whose pages are all committed.
    pub fn committed_slots(&self, group: usize) -> u64 {
        let (start, size) = (self.class().offset_of(group * GROUP), self.class().size());
        let within = |pages: Range<usize>| {
            let [from, to] =
                [pages.start, pages.end].map(|page| (page * PAGE).saturating_sub(start));
            let (first, end) = (from.div_ceil(size), (to / size).min(GROUP));
            if first < end { low_bits(end - first) << first } else { 0 }
        };
        stretches(self.committed_pages()).map(within).sum()
    }

    /// Whether the pages of these slots are all committed. There is at least one slot.
    pub fn are_committed(&self, slots: Range<usize>) -> bool {
        let at = |slot: usize| self.addr() + self.class().offset_of(slot.min(self.class().slots()));
        // SAFETY: we hold the slab that the slots lie in.
        slots.start < self.class().slots()
            && unsafe { missing(at(slots.start)..at(slots.end)) == 0 }
    }

    /// A bit for each committed page that has no marker, and only free slots. Checked mode finds none,
    /// since it keeps a pattern in free slots.
    pub fn free_pages(&self) -> u64 {
        let (class, page) = (self.class(), page_size());
        let is_free = |&index: &usize| {
            let start = (index * PAGE) & !(page - 1);
            start.checked_sub(class.offset_of(0)).is_some_and(|start| {
                let (start, size) = (start as u32, class.size() as u32);
                self.are_free(
                    (start / size) as usize..(start + page as u32).div_ceil(size) as usize,
                )
            })
        };
        let pages = if poison::CHECKED { 0 } else { self.committed_pages() };
        ones(pages).filter(is_free).fold(0, |free, index| free | 1 << index)
    }
}
