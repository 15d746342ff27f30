//! The atlas: which addresses are slabs. C's `free` asks, since it is given no layout, and a huge block
//! may lie anywhere else: even where a vacant segment's slabs were.
//!
//! A segment is entered before its slabs join the supply, and struck out before they are unmapped.
//! Either happens before a block at those addresses is made, so whoever owns a block reads the truth
//! about it, with no ordering of its own.

use crate::config::{ADDRESS_BITS, SEGMENT};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const BITS: u32 = match ADDRESS_BITS {
    _ if usize::BITS < 64 => usize::BITS,
    // Linux gives a program no negative address, so the sign need not be told apart.
    bits if cfg!(target_os = "linux") => bits - 1,
    bits => bits,
};
const WORDS: usize = (1 << (BITS - SEGMENT.ilog2())) / 32;

/// A bit for each place at which a segment can be. One page of it covers 512 GiB.
static ATLAS: [AtomicU32; WORDS] = [const { AtomicU32::new(0) }; WORDS];

#[inline(always)]
fn place(addr: usize) -> (&'static AtomicU32, u32) {
    (&ATLAS[addr / SEGMENT / 32 % WORDS], 1 << (addr / SEGMENT % 32))
}

/// Says whether the segment that contains `addr` has its slabs mapped. The caller owns them all.
pub fn set(addr: usize, is_mapped: bool) {
    let (word, bit) = place(addr);
    match is_mapped {
        true => word.fetch_or(bit, Relaxed),
        false => word.fetch_and(!bit, Relaxed),
    };
}

/// Whether the block at `addr` lies in a segment. Null does not.
#[inline(always)]
pub fn has(addr: usize) -> bool {
    let (word, bit) = place(addr);
    word.load(Relaxed) & bit != 0
}
