//! Cached blocks: large blocks that a thread has just freed, which it can reuse without an atomic.

use crate::config::{CACHED_BLOCKS, LARGE_MAX, SLAB};
use crate::pages::{Large, Series, Supply};
use crate::sys::sync::{Array, AtomicUsize, Cell, Relaxed};
use crate::types::Limit;
use core::alloc::Layout;

/// A few large blocks, oldest first. The owner changes them only while it is inside. They are atomics
/// because a visitor may read them meanwhile, though it then drops what it has read.
#[derive(Default)]
pub struct CachedBlocks {
    len: AtomicUsize,
    /// The slabs in all of them. There are no more than the largest block has.
    slabs: AtomicUsize,
    /// How many more blocks the owner has made than it has freed.
    made: Cell<usize>,
    /// How many it has asked of the supply.
    serial: Cell<usize>,
    /// The size of the last of those.
    last_size: Cell<usize>,
    /// Each block's address and slabs.
    blocks: Array<[AtomicUsize; 2], CACHED_BLOCKS>,
}

impl CachedBlocks {
    /// The blocks' bytes a moment ago, without those in each one's last slab.
    pub(super) fn bytes(&self) -> usize {
        self.slabs.load(Relaxed).saturating_sub(self.len.load(Relaxed)) * SLAB
    }

    /// Each block's address and slabs, and then none for each place that is empty.
    pub(super) fn copy(&self) -> [Option<[usize; 2]>; CACHED_BLOCKS] {
        let len = self.len.load(Relaxed);
        core::array::from_fn(|index| (index < len).then(|| self.get(index)))
    }

    #[inline(always)]
    fn get(&self, index: usize) -> [usize; 2] {
        self.blocks[index % CACHED_BLOCKS].each_ref().map(|word| word.load(Relaxed))
    }

    #[inline(always)]
    fn set(&self, index: usize, [addr, slabs]: [usize; 2]) {
        self.blocks[index % CACHED_BLOCKS][0].store(addr, Relaxed);
        self.blocks[index % CACHED_BLOCKS][1].store(slabs, Relaxed);
    }

    #[inline(always)]
    fn remove(&self, index: usize) {
        let len = self.len.load(Relaxed) - 1;
        self.slabs.store(self.slabs.load(Relaxed) - self.get(index)[1], Relaxed);
        (index..len).for_each(|later| self.set(later, self.get(later + 1)));
        self.len.store(len, Relaxed);
    }

    /// Forgets the blocks, which a visitor has taken.
    pub(super) fn forget(&self) {
        self.len.store(0, Relaxed);
        self.slabs.store(0, Relaxed);
    }

    /// Counts a block of this size that has to come from the supply, and returns its place among those.
    pub(super) fn next_in_series(&self, size: usize) -> Series {
        self.made.set(self.made.get().wrapping_add(1));
        let serial = self.serial.replace(self.serial.get().wrapping_add(1));
        Series { serial, is_like_last: self.last_size.replace(size) == size }
    }

    /// Takes the newest block that suits `layout`.
    ///
    /// # Safety
    /// The caller is the owner, and is inside.
    #[inline(always)]
    pub(super) unsafe fn take(
        &self,
        supply: &Supply,
        layout: Layout,
        limit: Limit,
    ) -> Option<Large> {
        for index in (0..self.len.load(Relaxed)).rev() {
            let [addr, slabs] = self.get(index);
            // SAFETY: `keep` put a block that it owned here, which is removed if it is returned.
            let block = unsafe { Large::from_parts(addr, slabs) };
            if block.adapt(&supply.budget, layout, limit) {
                self.made.set(self.made.get().wrapping_add(1));
                self.remove(index);
                return Some(block);
            }
        }
        None
    }

    /// Keeps a block, in place of older ones if need be. A thread that frees more blocks than it makes
    /// has no use for one, and gets it back.
    ///
    /// # Safety
    /// The caller is the owner, and is inside.
    #[inline(always)]
    pub(super) unsafe fn keep(&self, supply: &Supply, block: Large) -> Option<Large> {
        let Some(made) = self.made.get().checked_sub(1) else { return Some(block) };
        self.made.set(made);
        let slabs = || self.slabs.load(Relaxed) + block.slabs();
        while self.len.load(Relaxed) == CACHED_BLOCKS || slabs() > LARGE_MAX / SLAB + 1 {
            // SAFETY: the caller is the owner, and is inside.
            unsafe { self.release_oldest(supply) };
        }
        let len = self.len.load(Relaxed);
        self.set(len, [block.addr(), block.slabs()]);
        self.slabs.store(slabs(), Relaxed);
        self.len.store(len + 1, Relaxed);
        None
    }

    /// Gives the oldest block back to the supply. Returns whether there was one.
    ///
    /// # Safety
    /// The caller is the owner, and is inside.
    #[inline(never)]
    pub(super) unsafe fn release_oldest(&self, supply: &Supply) -> bool {
        let Some([addr, slabs]) = (self.len.load(Relaxed) > 0).then(|| self.get(0)) else {
            return false;
        };
        self.remove(0);
        // SAFETY: `keep` put a block that it owned here, which has now been removed.
        unsafe { Large::from_parts(addr, slabs) }.release(supply);
        true
    }
}
