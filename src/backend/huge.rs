//! Huge blocks, each in a mapping of its own. Freed ones are kept under the same rules as free slabs,
//! so that a buffer that is made again and again does not fault each time.
//!
//! A mapping starts with its length. Its block starts further on, staggered as large ones are, and
//! the word before the block says how far.

use super::budget::Budget;
use super::huge_pages::{self, Habits};
use super::large::stagger;
use super::purge::age;
use super::retention::Retention;
use crate::config::{CHUNK, HUGE_KEPT, HUGE_KEPT_MAX, LINE, PAGE, SLAB, ZEROED_PER_PROBE};
use crate::sys::sync::{Acquire, Array, AtomicPtr, Gauge, Relaxed, Release};
use crate::sys::{os, poison};
use crate::types::{HugePages, Limit};
use core::alloc::Layout;
use core::ptr::{null_mut, with_exposed_provenance_mut as pointer};

/// A whole committed mapping that the holder owns.
#[must_use]
pub struct Mapping {
    base: usize,
    len: usize,
}

/// The length of a mapping that can hold a block of this layout, wherever it is staggered to.
pub fn length(layout: Layout) -> usize {
    // A layout's size is at most half of what a `usize` holds.
    (layout.size() + layout.align().clamp(PAGE, SLAB)).next_multiple_of(SLAB)
}

/// Room for the owner of the block at `addr` to note its layout: in the line before the block, between
/// the two words that the mapping may have there.
#[cfg(feature = "c")]
pub fn note_of(addr: usize) -> *mut Layout {
    pointer(addr - LINE / 2)
}

impl Mapping {
    /// # Safety
    /// The caller gives up the huge block at `addr`.
    pub unsafe fn of(addr: usize) -> Mapping {
        // SAFETY: `Mapping::block` wrote both words, outside the bytes that it handed out.
        unsafe { Mapping::at(addr - pointer::<usize>(addr).sub(1).read()) }
    }

    /// # Safety
    /// The caller gives up the mapping at `base`, which has held a block.
    unsafe fn at(base: usize) -> Mapping {
        // SAFETY: `Mapping::block` wrote this word, outside the bytes that it handed out.
        Mapping { base, len: unsafe { pointer::<usize>(base).read() } }
    }

    /// Hands the mapping over as a block that starts `offset` bytes into it, and returns its address.
    ///
    /// # Safety
    /// `offset` is a multiple of a line, from one line to one slab.
    unsafe fn block(self, offset: usize) -> usize {
        poison::allow(self.base, offset);
        // SAFETY: the mapping is ours and at least a slab long, so both words lie before the block.
        unsafe {
            pointer::<usize>(self.base).write(self.len);
            pointer::<usize>(self.base + offset).sub(1).write(offset);
        }
        self.base + offset
    }

    /// Makes the mapping at least `len` bytes long and not much longer, without copying. Returns
    /// whether it now is.
    fn resize(&mut self, len: usize, budget: &Budget, limit: Limit) -> bool {
        if (len..=len + len / 16).contains(&self.len) {
            return true;
        }
        // The kernel keeps huge pages whole in a move only if the length is a multiple of theirs.
        let len = if len > self.len {
            len.next_multiple_of(CHUNK.min(1 << (len / 16).ilog2()).max(SLAB))
        } else {
            len
        };
        poison::disown(self.base, self.len);
        // SAFETY: `self` owns the mapping, and is updated to the new one.
        let remap = || unsafe { os::remap(self.base, self.len, len) };
        if let Some(base) = budget.charge(len.saturating_sub(self.len), limit, remap) {
            budget.refund(self.len.saturating_sub(len));
            budget.mapped.add(len.wrapping_sub(self.len));
            *self = Mapping { base, len };
        }
        poison::may_hold_pointers(self.base, self.len);
        self.len == len
    }
}

/// A place for a freed mapping. Filling it is Release and emptying it Acquire, which hands the mapping
/// over. The rest is hints.
#[derive(Default)]
struct Place {
    base: AtomicPtr<u8>,
    len: Gauge,
    /// When upkeep first saw the mapping here, plus one; or zero.
    since: Gauge,
}

impl Place {
    fn len(&self) -> Option<usize> {
        (!self.base.load(Relaxed).is_null()).then(|| self.len.get())
    }

    fn take(&self) -> Option<Mapping> {
        let base = self.base.swap(null_mut(), Acquire);
        // SAFETY: the swap has handed us a mapping that `keep` put here.
        (!base.is_null()).then(|| unsafe { Mapping::at(base.addr()) })
    }
}

/// The source of huge blocks, and the freed ones that are kept.
#[derive(Default)]
pub struct HugeBlocks {
    /// How long freed ones are kept.
    pub retention: Retention,
    habits: Habits,
    serial: Gauge,
    /// One more than the highest place that has been used.
    used: Gauge,
    places: Array<Place, HUGE_KEPT>,
}

impl HugeBlocks {
    fn places(&self) -> &[Place] {
        &self.places[..self.used.get()]
    }

    /// The kept mapping whose length is nearest to `len`.
    fn take_nearest(&self, len: usize) -> Option<Mapping> {
        let lengths = self.places().iter().filter_map(|place| Some((place.len()?, place)));
        lengths.min_by_key(|(kept, _)| kept.abs_diff(len))?.1.take()
    }

    /// Makes a block. Returns its address, and the bytes that had to be committed for it.
    pub fn alloc(
        &self,
        layout: Layout,
        zeroed: bool,
        budget: &Budget,
        limit: Limit,
    ) -> Option<(usize, usize)> {
        let (len, align) = (length(layout), layout.align());
        self.habits.learn();
        // Zeroing by hand beats page faults only if the pages are going to be used.
        let may_reuse =
            align <= PAGE && (!zeroed || self.habits.fills(len)) && budget.has_room(0, limit);
        let (added, mapping) = match may_reuse.then(|| self.reuse(len, budget, limit)).flatten() {
            Some((added, mapping)) => {
                if zeroed {
                    self.zero(&mapping, len.min(mapping.len - added));
                }
                (added, mapping)
            }
            None => (len, self.map(layout, budget, limit)?),
        };
        self.retention.note_commit(added);
        self.serial.set(self.serial.get().wrapping_add(1));
        let offset = match stagger(self.serial.get(), align.max(LINE)) {
            0 => align.clamp(LINE, SLAB),
            offset => offset,
        };
        // SAFETY: both arms give whole lines, and no more than `length` has allowed for.
        Some((unsafe { mapping.block(offset) }, added))
    }

    /// Makes a kept mapping long enough. Also returns the bytes that it grew by.
    fn reuse(&self, len: usize, budget: &Budget, limit: Limit) -> Option<(usize, Mapping)> {
        let mut mapping = self.take_nearest(len)?;
        let before = mapping.len;
        // A surplus that keeps being needed again is likely to be grown into. But nothing can take it
        // back from a live block, and it would count against a soft limit.
        let most = self.retention.spared().min(len.saturating_mul(3));
        let is_spared = budget.ceiling(Limit::Obey) == usize::MAX
            && before.checked_sub(len).is_some_and(|surplus| surplus <= most);
        if !(is_spared || mapping.resize(len, budget, limit)) {
            self.keep(mapping, budget);
            return None;
        }
        self.retention.note_purge(before.saturating_sub(mapping.len));
        Some((mapping.len.saturating_sub(before), mapping))
    }

    /// Zeroes the start of a mapping. Now and then its first pages are purged instead, to see whether
    /// the program still fills such blocks.
    fn zero(&self, mapping: &Mapping, len: usize) {
        let probe = huge_pages::probe_len(mapping.base).min(len);
        poison::allow(mapping.base, len);
        // SAFETY: the mapping is ours and at least this long. It is purged only where that leaves zeroes
        // which may be used, and `Mapping::block` writes the header again.
        unsafe {
            let is_probed = self.serial.get().is_multiple_of(ZEROED_PER_PROBE)
                && !os::NEEDS_COMMIT
                && os::purge_zeroes()
                && os::purge(mapping.base + os::page_size(), probe - os::page_size());
            let skipped = if is_probed { probe } else { os::page_size() };
            pointer::<u8>(mapping.base).write_bytes(0, os::page_size());
            pointer::<u8>(mapping.base + skipped).write_bytes(0, len - skipped);
            if is_probed {
                self.habits.watch(mapping.base, mapping.len);
            }
        }
    }

    /// Makes a mapping of zeroes. One that was already kept goes in its place, so as not to raise the peak.
    fn map(&self, layout: Layout, budget: &Budget, limit: Limit) -> Option<Mapping> {
        let (len, align) = (length(layout), layout.align());
        // One that is freed meanwhile stays, or a thread that hands blocks on might never find any.
        let any_was_kept = self.bytes() > 0;
        let base = budget.charge(len, limit, || {
            let base =
                os::reserve_skewed(len, align.max(PAGE), if align > SLAB { SLAB } else { 0 })?;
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
        poison::may_hold_pointers(base, len);
        os::prefer_huge_pages(base, len, false);
        // SAFETY: the mapping is ours, and committed.
        unsafe { pointer::<usize>(base).write_volatile(len) };
        self.habits.advise(base, len, budget.huge_pages());
        if any_was_kept && let Some(kept) = self.take_nearest(len) {
            self.unmap(kept, budget);
        }
        Some(Mapping { base, len })
    }

    /// Makes a block of the `old` layout suit `layout` without copying. Returns its address, and the bytes that it grew by.
    ///
    /// # Safety
    /// The caller owns the huge block at `addr`, and after a success only the result.
    pub unsafe fn resize(
        &self,
        addr: usize,
        (old, layout): (Layout, Layout),
        budget: &Budget,
    ) -> Option<(usize, usize)> {
        // SAFETY: on failure the mapping is as it was, and the caller keeps it.
        let mut mapping = unsafe { Mapping::of(addr) };
        let (offset, before) = (addr - mapping.base, mapping.len);
        let len = (offset + layout.size()).next_multiple_of(SLAB);
        if addr & (layout.align() - 1) != 0 || layout.align() > PAGE && len != before {
            return None;
        }
        if len > before
            && budget.huge_pages() != HugePages::Never
            && huge_pages::is_filled(mapping.base)
        {
            os::prefer_huge_pages(mapping.base, before, true);
        }
        let has_room = layout.size() >= old.size() && len <= before;
        if !(has_room || mapping.resize(len, budget, Limit::Ignore)) {
            return None;
        }
        let added = mapping.len.saturating_sub(before);
        self.retention.note_commit(added);
        // SAFETY: the offset is the one that the block had.
        Some((unsafe { mapping.block(offset) }, added))
    }

    /// Keeps a freed mapping if there is room, and otherwise unmaps it.
    pub fn keep(&self, mapping: Mapping, budget: &Budget) {
        let worth_keeping = mapping.len <= HUGE_KEPT_MAX.max(self.retention.allowance());
        if worth_keeping && !budget.is_over() {
            for (index, place) in self.places.iter().enumerate() {
                if place.len().is_some() {
                    continue;
                }
                self.used.raise(index + 1);
                let base = pointer(mapping.base);
                if place.base.compare_exchange(null_mut(), base, Release, Relaxed).is_ok() {
                    place.len.set(mapping.len);
                    return place.since.set(0);
                }
            }
        }
        self.retention.note_purge(self.unmap(mapping, budget));
    }

    /// Gives a mapping back to the OS, and returns its length.
    fn unmap(&self, mapping: Mapping, budget: &Budget) -> usize {
        self.habits.learn();
        poison::disown(mapping.base, mapping.len);
        // SAFETY: the mapping is ours, and is consumed.
        unsafe { os::unmap(mapping.base, mapping.len) };
        budget.refund(mapping.len);
        budget.mapped.sub(mapping.len);
        mapping.len
    }

    /// Unmaps the shortest kept mapping, unless such memory keeps being needed.
    pub fn make_way(&self, budget: &Budget) {
        if self.bytes() > self.retention.spared()
            && let Some(mapping) = self.take_nearest(0)
        {
            self.retention.note_purge(self.unmap(mapping, budget));
        }
    }

    /// Unmaps what has been kept for long enough. Returns the bytes released.
    pub fn decay(&self, now: u32, budget: &Budget) -> usize {
        self.retention.start_round();
        let mut released = 0;
        for place in self.places() {
            let Some(len) = place.len() else { continue };
            match place.since.get().checked_sub(1) {
                None => place.since.set((now as usize).wrapping_add(1)),
                Some(since) if self.retention.is_due(len, age(since as u32, now)) => {
                    released += place.take().map_or(0, |mapping| self.unmap(mapping, budget));
                }
                Some(_) => {}
            }
        }
        released
    }

    /// Unmaps everything that is kept. Returns the bytes released.
    pub fn purge(&self, budget: &Budget) -> usize {
        self.places().iter().filter_map(Place::take).map(|kept| self.unmap(kept, budget)).sum()
    }

    /// The bytes kept.
    pub fn bytes(&self) -> usize {
        self.places().iter().filter_map(Place::len).sum()
    }
}
