//! Sampled large and huge blocks. They stay where they are, and are known by address.

use super::bucket::{Bucket, CELLS};
use super::sample::{Sample, Seat};
use crate::config::{PROFILE_ROWS, SLAB};

// SAFETY: a bucket is atomic integers.
static BUCKETS: [Bucket; PROFILE_ROWS] = unsafe { core::mem::zeroed() };

/// Blocks are often evenly spaced, which this factor, 2<sup>32</sup> over the golden ratio, spreads best.
#[inline]
fn bucket_of(addr: usize) -> usize {
    (((addr / SLAB) as u32).wrapping_mul(0x9e37_79b9) >> (32 - PROFILE_ROWS.ilog2())) as usize
}

/// Ends the sample at `addr`, if there is one. The caller still owns that block.
#[inline]
pub fn forget(addr: usize) {
    BUCKETS[bucket_of(addr)].remove(addr);
}

/// The last sample to be put in each cell of the buckets, and its size.
pub struct Blocks([[(Sample, usize); CELLS]; PROFILE_ROWS]);

impl Blocks {
    /// No blocks, which is all zeroes.
    pub const fn new() -> Blocks {
        Blocks([[(Sample::NONE, 0); _]; _])
    }

    /// Follows a block that the caller owns, if there is room.
    pub fn insert(&mut self, addr: usize, size: usize, sample: Sample) -> Option<Seat> {
        let bucket = bucket_of(addr);
        let cell = BUCKETS[bucket].insert(addr)?;
        self.0[bucket][cell] = (sample, size);
        Some(Seat::Block { bucket, cell })
    }

    /// The sample in one cell and its size, if it is alive.
    pub fn get(&self, bucket: usize, cell: usize) -> Option<(Sample, usize)> {
        BUCKETS[bucket].occupied().any(|it| it == cell).then(|| self.0[bucket][cell])
    }

    /// Each sample that is alive, and its size.
    pub fn live(&self) -> impl Iterator<Item = (Sample, usize)> {
        let buckets = BUCKETS.iter().zip(&self.0);
        buckets.flat_map(|(bucket, samples)| bucket.occupied().map(|cell| samples[cell]))
    }
}
