//! Huge blocks, each in a mapping of its own, and the freed mappings that are kept for reuse.
//!
//! A request takes what it needs from the start of a kept mapping, and leaves the rest kept. A block that
//! grows takes the kept mapping that follows it. So a buffer that is made or grown again and again finds
//! the same pages each time.

use super::budget::Budget;
use super::large::stagger;
use super::mapping::Mapping;
use crate::config::{HUGE_KEPT, LINE, PAGE, SLAB};
use crate::sys::sync::{Acquire, Array, AtomicUsize, Gauge, Relaxed, Release, hint};
use crate::sys::{os, poison};
use crate::types::{HugePages, Limit};
use core::alloc::Layout;

/// The place for one kept mapping.
#[derive(Default)]
pub struct Kept {
    /// Its address, or zero. Filling this is Release and emptying it is Acquire, which hands it over.
    base: AtomicUsize,
    len: Gauge,
    /// The time at which upkeep first saw the mapping here, or zero.
    pub since: hint::AtomicU32,
}

impl Kept {
    /// The mapping's length a moment ago, if there was one.
    pub fn bytes(&self) -> Option<usize> {
        (self.base.load(Relaxed) != 0).then(|| self.len.get())
    }

    /// Takes the mapping, if it is still the one at `base`.
    fn take(&self, base: usize) -> Option<Mapping> {
        let is_taken = base != 0 && self.base.compare_exchange(base, 0, Acquire, Relaxed).is_ok();
        // SAFETY: the exchange has handed us a mapping that `keep` put here.
        is_taken.then(|| unsafe { Mapping::at(base) })
    }
}

/// The source of huge blocks.
#[derive(Default)]
pub struct HugeBlocks {
    serial: Gauge,
    /// One more than the highest index in `kept` that has been used.
    used: Gauge,
    kept: Array<Kept, HUGE_KEPT>,
}

impl HugeBlocks {
    /// The places that may hold a mapping.
    pub fn kept(&self) -> &[Kept] {
        &self.kept[..self.used.get()]
    }

    /// The bytes that are kept.
    pub fn kept_bytes(&self) -> usize {
        self.kept().iter().filter_map(Kept::bytes).sum()
    }

    /// Makes a block. Returns its address, and the bytes that had to be committed for it.
    pub fn alloc(
        &self,
        layout: Layout,
        (limit, zeroed): (Limit, bool),
        budget: &Budget,
    ) -> Option<(usize, usize)> {
        let may_reuse = !zeroed || !os::NEEDS_COMMIT && os::purge_zeroes();
        let reused = may_reuse.then(|| self.reuse(layout, budget, limit)).flatten();
        if zeroed && let Some((mapping, _)) = &reused {
            mapping.zero();
        }
        let new = || Some((Mapping::new(layout, budget, limit)?, Mapping::len_for(layout)));
        let (mapping, added) = reused.or_else(new)?;
        self.serial.set(self.serial.get().wrapping_add(1));
        let offset = match stagger(self.serial.get(), layout.align()) {
            0 => first_aligned(mapping.base, layout),
            offset => offset,
        };
        Some((mapping.into_block(offset), added))
    }

    /// Takes the shortest kept mapping that is long enough, or else makes the longest one so. Also
    /// returns the bytes that it grew by.
    fn reuse(&self, layout: Layout, budget: &Budget, limit: Limit) -> Option<(Mapping, usize)> {
        let needed = |base| first_aligned(base, layout).max(PAGE).saturating_add(layout.size());
        let choices = self.kept().iter().filter_map(|kept| {
            let (base, len) = (kept.base.load(Relaxed), kept.bytes()?);
            let is_short = len < needed(base);
            // Growing may lose an alignment, and a mapping that cannot be split must not be far too long.
            let suits = match is_short {
                true => layout.align() <= PAGE && len > 0,
                false => os::CAN_SPLIT || len - len / 8 <= needed(base),
            };
            suits.then_some(((is_short, len.abs_diff(needed(base))), kept, base))
        });
        let (_, kept, base) = choices.min_by_key(|choice| choice.0)?;
        let since = kept.since.load(Relaxed);
        let mut mapping = kept.take(base)?;
        let may_move = layout.align() <= PAGE;
        match self.fit(&mut mapping, (needed(base), since), budget, may_move.then_some(limit)) {
            Some(added) => Some((mapping, added)),
            None => {
                self.keep_since(mapping, since, budget);
                None
            }
        }
    }

    /// Makes a mapping `len` bytes long or a little longer, and returns the bytes that it had to commit.
    /// A `growth` of none forbids remapping, and any other says whether the soft limit applies to those
    /// bytes. What the mapping has to spare is kept, and counts as free since `since`.
    fn fit(
        &self,
        mapping: &mut Mapping,
        (len, mut since): (usize, u32),
        budget: &Budget,
        growth: Option<Limit>,
    ) -> Option<usize> {
        while mapping.len < len {
            let end = mapping.base + mapping.len;
            let place = self.kept().iter().find(|it| os::CAN_SPLIT && it.base.load(Relaxed) == end);
            let Some((place, next)) = place.and_then(|it| Some((it, it.take(end)?))) else {
                let before = mapping.len;
                return mapping.grow(len, budget, growth?).then(|| mapping.len - before);
            };
            (mapping.len, since) = (mapping.len + next.len, place.since.load(Relaxed));
        }
        if mapping.len - len > len / 16
            && let Some(rest) = mapping.split_off(len)
        {
            self.keep_since(rest, since, budget);
        }
        Some(0)
    }

    /// Makes a block of the `old` layout suit `new` without copying. Returns its address, and the bytes
    /// that had to be committed.
    ///
    /// # Safety
    /// The caller owns the huge block at `addr`, and after a success only the result.
    pub unsafe fn resize(
        &self,
        addr: usize,
        (old, new): (Layout, Layout),
        budget: &Budget,
    ) -> Option<(usize, usize)> {
        if addr & (new.align() - 1) != 0 || !os::CAN_SPLIT && new.size() < old.size() / 8 * 7 {
            return None;
        }
        // SAFETY: the block is the caller's. On failure it is handed back where it was.
        let mut mapping = unsafe { Mapping::of(addr) };
        let (offset, may_move) = (addr - mapping.base, new.align() <= PAGE);
        let len = offset + new.size();
        let added = self.fit(&mut mapping, (len, 0), budget, may_move.then_some(Limit::Ignore));
        // A buffer that is full when it grows is likely to be filled again.
        if added > Some(0)
            && budget.huge_pages() != HugePages::Never
            && mapping.is_filled(old.size())
        {
            os::prefer_huge_pages(mapping.base, mapping.len, true);
        }
        let addr = mapping.into_block(offset);
        Some((addr, added?))
    }

    /// Keeps a freed mapping, or unmaps it if there is no place for it or the soft limit is passed.
    pub fn keep(&self, mapping: Mapping, budget: &Budget) {
        poison::forbid(mapping.base, mapping.len);
        match budget.is_past_limit() {
            true => drop(mapping.unmap(budget)),
            false => self.keep_since(mapping, 0, budget),
        }
    }

    fn keep_since(&self, mapping: Mapping, since: u32, budget: &Budget) {
        let (len, base) = (mapping.len, mapping.into_base());
        for (index, kept) in self.kept.iter().enumerate().filter(|(_, it)| it.bytes().is_none()) {
            self.used.raise(index + 1);
            if kept.base.compare_exchange(0, base, Release, Relaxed).is_ok() {
                kept.len.set(len);
                return kept.since.store(since, Relaxed);
            }
        }
        // SAFETY: no place took the mapping, so it is still ours.
        unsafe { Mapping::at(base) }.unmap(budget);
    }

    /// Unmaps about the last `bytes` of a kept mapping, or all of it. Returns the bytes released.
    pub fn purge(&self, kept: &Kept, bytes: usize, budget: &Budget) -> usize {
        let since = kept.since.load(Relaxed);
        let Some(mut mapping) = kept.take(kept.base.load(Relaxed)) else { return 0 };
        match mapping.split_off(mapping.len.saturating_sub(bytes.max(SLAB))) {
            None => mapping.unmap(budget),
            Some(end) => {
                self.keep_since(mapping, since, budget);
                end.unmap(budget)
            }
        }
    }
}

/// The least offset at which a block of this layout can start, in a mapping at `base`.
fn first_aligned(base: usize, layout: Layout) -> usize {
    LINE + ((base + LINE).wrapping_neg() & (layout.align() - 1))
}
