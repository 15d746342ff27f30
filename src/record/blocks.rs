//! Hot blocks: large blocks that a thread has just freed, which it can reuse without an atomic.

use crate::backend::large::Large;
use crate::backend::supply::Supply;
use crate::config::{HOT_BLOCK_BYTES, HOT_BLOCKS};
use crate::sys::sync::{Cell, Gauge};
use core::alloc::Layout;

/// A few large blocks, oldest first, for the thread that has entered their record.
#[derive(Default)]
pub struct HotBlocks {
    /// How many there are, and their committed bytes. Other threads read the second.
    len: Gauge,
    /// See `len`.
    pub bytes: Gauge,
    /// How many more the heap has made than it has freed.
    made: Cell<usize>,
    /// How many have been asked of the supply.
    serial: Cell<usize>,
    /// The size of the last of those.
    last_size: Cell<usize>,
    /// Each block's address and slabs.
    blocks: [Cell<(usize, usize)>; HOT_BLOCKS],
}

impl HotBlocks {
    /// # Safety
    /// `index` is below the length, and the caller uses the result only to look, or to `remove` it.
    #[inline(always)]
    unsafe fn block(&self, index: usize) -> Large {
        let (addr, slabs) = self.blocks[index % HOT_BLOCKS].get();
        // SAFETY: `keep` put a block that it owned in this place.
        unsafe { Large::from_parts(addr, slabs) }
    }

    #[inline(always)]
    fn remove(&self, index: usize, block: Large) -> Large {
        let len = self.len.get() - 1;
        for later in index..len {
            self.blocks[later % HOT_BLOCKS].set(self.blocks[(later + 1) % HOT_BLOCKS].get());
        }
        self.len.set(len);
        self.bytes.set(self.bytes.get() - block.committed());
        block
    }

    /// Takes the newest block that suits `layout`.
    #[inline(always)]
    pub fn take(&self, layout: Layout) -> Option<Large> {
        for index in (0..self.len.get()).rev() {
            // SAFETY: the index is below the length, and the block is removed if it is returned.
            let block = unsafe { self.block(index) };
            if block.suits(layout) {
                self.note_made();
                return Some(self.remove(index, block));
            }
        }
        None
    }

    #[inline(always)]
    fn note_made(&self) {
        self.made.set(self.made.get().wrapping_add(1));
    }

    /// Counts a block that has to come from the supply, and returns its serial number.
    pub fn next_serial(&self) -> usize {
        self.note_made();
        self.serial.replace(self.serial.get().wrapping_add(1))
    }

    /// Notes the size of a block from the supply, and returns whether the one before had it too.
    pub fn is_in_series(&self, size: usize) -> bool {
        self.last_size.replace(size) == size
    }

    /// Keeps a block, in place of older ones if need be. A thread that frees more than it makes has no
    /// use for it, and gets it back.
    #[inline(always)]
    pub fn keep(&self, block: Large, supply: &Supply) -> Option<Large> {
        let Some(made) = self.made.get().checked_sub(1) else { return Some(block) };
        self.made.set(made);
        while self.len.get() == HOT_BLOCKS || self.bytes.get() + block.committed() > HOT_BLOCK_BYTES
        {
            self.release_oldest(supply);
        }
        let len = self.len.get();
        self.blocks[len % HOT_BLOCKS].set((block.addr(), block.slabs()));
        self.len.set(len + 1);
        self.bytes.set(self.bytes.get() + block.committed());
        None
    }

    #[inline(never)]
    fn release_oldest(&self, supply: &Supply) {
        assert!(self.len.get() > 0);
        // SAFETY: there is a first block, and it is removed.
        self.remove(0, unsafe { self.block(0) }).release(supply);
    }

    /// Gives every block back. Returns whether there were any.
    pub fn release(&self, supply: &Supply) -> bool {
        let any = self.len.get() > 0;
        while self.len.get() > 0 {
            self.release_oldest(supply);
        }
        any
    }
}
