//! Huge blocks, each a mapping of its own. A few freed ones are kept, under the purge rules of
//! slabs, so that a buffer that is made again and again does not fault each time.

use crate::backend::budget::Budget;
use crate::config::{CHUNK, HUGE_KEPT, HUGE_KEPT_MAX, LARGE_MAX};
use crate::sys::os::{self, PAGE};
use crate::sys::poison;
use crate::sys::sync::{Acquire, AtomicU64, Relaxed, Release};
use crate::types::Limit;
use core::alloc::Layout;

/// In a place: the block has been there since the last round of upkeep.
const AGED: u64 = PAGE as u64 / 2;

/// A whole committed mapping that the holder owns.
#[must_use]
pub struct Mapping {
    /// Where it starts.
    pub addr: usize,
    len: usize,
}

/// The length of the mapping for a block of `size` bytes.
pub fn length(size: usize) -> usize {
    size.max(1).next_multiple_of(CHUNK)
}

impl Mapping {
    /// Maps a block of zeroes.
    pub fn new(layout: Layout, budget: &Budget, limit: Limit) -> Option<Mapping> {
        let len = length(layout.size());
        let addr = budget.charge(len, limit, || {
            let addr = os::reserve(len, layout.align().max(PAGE))?;
            // SAFETY: the mapping is new, and ours.
            unsafe {
                os::commit(addr, len).then_some(addr).or_else(|| {
                    os::unmap(addr, len);
                    None
                })
            }
        })?;
        budget.mapped.add(len);
        os::prefer_huge_pages(addr, len, layout.size() > LARGE_MAX);
        poison::may_hold_pointers(addr, len);
        Some(Mapping { addr, len })
    }

    /// # Safety
    /// The caller gives up the huge block of `size` bytes at `addr`.
    pub unsafe fn of(addr: usize, size: usize) -> Mapping {
        Mapping { addr, len: length(size) }
    }

    /// Makes the mapping suit `layout` without copying. Returns whether it now does.
    pub fn resize(&mut self, layout: Layout, budget: &Budget, limit: Limit) -> bool {
        let len = length(layout.size());
        if len == self.len || layout.align() > PAGE {
            return len == self.len && self.addr.is_multiple_of(layout.align());
        }
        poison::disown(self.addr, self.len);
        // SAFETY: `self` owns the mapping, and is updated to the new one.
        let remap = || unsafe { os::remap(self.addr, self.len, len) };
        if let Some(addr) = budget.charge(len.saturating_sub(self.len), limit, remap) {
            budget.refund(self.len.saturating_sub(len));
            budget.mapped.add(len.wrapping_sub(self.len));
            *self = Mapping { addr, len };
        }
        poison::may_hold_pointers(self.addr, self.len);
        self.len == len
    }

    /// Gives the mapping back to the OS, and returns its length.
    pub fn unmap(self, budget: &Budget) -> usize {
        poison::disown(self.addr, self.len);
        // SAFETY: `self` owns the mapping and is consumed.
        unsafe { os::unmap(self.addr, self.len) };
        budget.refund(self.len);
        budget.mapped.sub(self.len);
        self.len
    }
}

/// Freed huge blocks. Each place is zero, or an address plus a length in chunks plus perhaps
/// [`AGED`]. Filling a place is Release and emptying it Acquire, which hands the block over.
#[derive(Default)]
pub struct Kept([AtomicU64; HUGE_KEPT]);

fn length_in(place: u64) -> usize {
    (place % AGED) as usize * CHUNK
}

fn take_from(place: &AtomicU64) -> Option<Mapping> {
    (place.load(Relaxed) != 0).then_some(())?;
    let word = place.swap(0, Acquire);
    (word != 0).then(|| Mapping { addr: word as usize & !(PAGE - 1), len: length_in(word) })
}

impl Kept {
    /// Keeps a freed block if there is room, and otherwise unmaps it.
    pub fn put(&self, mapping: Mapping, budget: &Budget) {
        let word = (mapping.addr + mapping.len / CHUNK) as u64;
        let fill = |place: &AtomicU64| place.compare_exchange(0, word, Release, Relaxed).is_ok();
        let keep = mapping.len <= HUGE_KEPT_MAX && budget.has_room(0, Limit::Obey);
        if !(keep && self.0.iter().any(fill)) {
            mapping.unmap(budget);
        }
    }

    /// Takes the block whose length is nearest to what `size` bytes need.
    pub fn take(&self, size: usize) -> Option<Mapping> {
        let lengths = self.0.iter().map(|place| (length_in(place.load(Relaxed)), place));
        let nearest =
            lengths.filter(|&(len, _)| len != 0).min_by_key(|(len, _)| len.abs_diff(length(size)));
        take_from(nearest?.1)
    }

    /// Unmaps every block, or only those that were here at the last call. Returns their bytes.
    pub fn purge(&self, all: bool, budget: &Budget) -> usize {
        let age = |word| (word != 0 && word & AGED == 0).then_some(word | AGED);
        let due = |place: &&AtomicU64| all || place.fetch_update(Relaxed, Relaxed, age).is_err();
        self.0.iter().filter(due).filter_map(take_from).map(|mapping| mapping.unmap(budget)).sum()
    }

    /// The bytes kept.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|place| length_in(place.load(Relaxed))).sum()
    }
}
