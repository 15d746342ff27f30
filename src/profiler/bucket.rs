//! A few addresses of live blocks, which their frees remove without a lock.
//!
//! Like a marker, a cell has one writer at a time: the profiler's lock holder fills an empty one, and the
//! block's owner empties it. It publishes nothing. Whatever hands a block to another thread, or its
//! address to another block, also orders these stores.

use crate::config::LINE;
use crate::sys::sync::{AtomicU64, Relaxed};

/// The addresses in a bucket. Two are enough for a model to fill one.
pub const CELLS: usize = if cfg!(loom) { 2 } else { LINE / size_of::<u64>() };

/// One cache line of addresses. Zero is none.
#[derive(Default)]
#[repr(align(64))]
pub struct Bucket([AtomicU64; CELLS]);

impl Bucket {
    /// Adds the address of a block that the caller owns, and returns its cell if there was one to spare.
    /// Calls do not overlap.
    pub fn insert(&self, addr: usize) -> Option<usize> {
        let cell = self.find(0)?;
        self.0[cell].store(addr as u64, Relaxed);
        Some(cell)
    }

    /// Removes the address of a block that the caller still owns, if it is here.
    #[inline]
    pub fn remove(&self, addr: usize) {
        if let Some(cell) = self.find(addr) {
            self.0[cell].store(0, Relaxed);
        }
    }

    #[inline]
    fn find(&self, addr: usize) -> Option<usize> {
        self.0.iter().position(|cell| cell.load(Relaxed) == addr as u64)
    }

    /// The cells that held an address a moment ago.
    pub fn occupied(&self) -> impl Iterator<Item = usize> {
        (0..CELLS).filter(|&cell| self.0[cell].load(Relaxed) != 0)
    }
}
