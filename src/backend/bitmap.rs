//! The atomic bitmaps of free slabs.
//!
//! | Low bit | High bit | The slab is                                      |
//! |---------|----------|--------------------------------------------------|
//! | 0       | 0        | owned                                            |
//! | 1       | 0        | free and purged                                  |
//! | 1       | 1        | free and *dirty*: committed, with any contents   |
//! | 0       | 1        | free and *thin*: dirty in its first page only    |

use crate::config::{CHUNK_SLABS, SEGMENT_CHUNKS, SEGMENT_SLABS};
use crate::sys::bits::low_bits;
use crate::sys::sync::{Acquire, AtomicU64, Relaxed, Release, hint};
use core::ops::Range;

/// The two kinds of slab that a search can ask for.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Free, whether committed or not.
    Free,
    /// Free, and dirty or thin.
    Dirty,
}

/// What is committed of some of a chunk's slabs.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    /// Those that are dirty or thin.
    pub dirty: u32,
    /// Those that are thin.
    pub thin: u32,
}

/// The bits of one chunk's slabs. They share a word, so a claim learns in one step which of its slabs
/// are committed. A release is Release and a claim Acquire, which hands over the slabs and their
/// descriptors (rule 7).
#[derive(Default)]
pub struct Chunk {
    word: AtomicU64,
    /// Slabs that have been dirty since the last round of upkeep.
    aged: hint::AtomicU32,
}

fn free_in(word: u64) -> u32 {
    word as u32 | (word >> 32) as u32
}

fn contents_of(word: u64, slabs: u32) -> Contents {
    let dirty = (word >> 32) as u32 & slabs;
    Contents { dirty, thin: dirty & !(word as u32) }
}

impl Chunk {
    /// The slabs of this kind, a moment ago.
    #[inline]
    pub fn get(&self, kind: Kind) -> u32 {
        let word = self.word.load(Relaxed);
        if kind == Kind::Free { free_in(word) } else { (word >> 32) as u32 }
    }

    /// What was committed of the free slabs, a moment ago.
    pub fn contents(&self) -> Contents {
        contents_of(self.word.load(Relaxed), u32::MAX)
    }

    /// Takes all of these slabs or none.
    pub fn claim(&self, slabs: u32) -> Option<Contents> {
        let both = u64::from(slabs) << 32 | u64::from(slabs);
        let take = |word| (free_in(word) & slabs == slabs).then_some(word & !both);
        let word = self.word.fetch_update(Acquire, Relaxed, take).ok()?;
        if self.aged.load(Relaxed) & slabs != 0 {
            self.aged.fetch_and(!slabs, Relaxed);
        }
        Some(contents_of(word, slabs))
    }

    /// Puts slabs back.
    ///
    /// # Safety
    /// The caller gives up the slabs, and `contents` is true of them.
    pub unsafe fn release(&self, slabs: u32, contents: Contents) {
        let bits = u64::from(contents.dirty & slabs) << 32 | u64::from(slabs & !contents.thin);
        // The bits are clear, so adding sets them, and unlike `fetch_or` needs no loop on x86.
        let word = self.word.fetch_add(bits, Release);
        debug_assert!(free_in(word) & slabs == 0 && contents.thin & !contents.dirty == 0);
    }

    /// Returns the dirty slabs, and those of them that have been so ever since the last call.
    pub fn age(&self) -> (u32, u32) {
        let dirty = self.get(Kind::Dirty);
        (dirty, if dirty == 0 { 0 } else { self.aged.swap(dirty, Relaxed) & dirty })
    }
}

/// A range of a segment's slabs, as a mask for each chunk that it touches.
pub fn pieces(slabs: Range<usize>) -> impl Iterator<Item = (usize, u32)> {
    (slabs.start / CHUNK_SLABS..slabs.end.div_ceil(CHUNK_SLABS)).map(move |chunk| {
        let first = chunk * CHUNK_SLABS;
        let (start, end) = (slabs.start.max(first), slabs.end.min(first + CHUNK_SLABS));
        (chunk, (low_bits(end - start) << (start - first)) as u32)
    })
}

/// A set of one segment's slabs.
#[derive(Clone, Copy, Default)]
pub struct SlabSet(pub [u32; SEGMENT_CHUNKS]);

impl SlabSet {
    /// Whether the set has no slab.
    pub fn is_empty(&self) -> bool {
        self.0 == [0; SEGMENT_CHUNKS]
    }

    /// The longest ranges that make up the set, lowest first.
    pub fn ranges(self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        core::iter::from_fn(move || {
            let start = self.next(end, true)?;
            end = self.next(start, false).unwrap_or(SEGMENT_SLABS);
            Some(start..end)
        })
    }

    /// The length of the range that contains `slab`, if the set does.
    pub fn len_around(&self, slab: usize) -> usize {
        let end = self.next(slab, false).unwrap_or(SEGMENT_SLABS);
        let mut before = (1 << (slab % CHUNK_SLABS)) - 1;
        for chunk in (0..=slab / CHUNK_SLABS).rev() {
            if let Some(last) = (!self.0[chunk] & before).checked_ilog2() {
                return end - (chunk * CHUNK_SLABS + last as usize + 1);
            }
            before = low_bits(CHUNK_SLABS) as u32;
        }
        end
    }

    /// The first slab from `from` on that is in the set, or that is not.
    fn next(&self, from: usize, member: bool) -> Option<usize> {
        let mut wanted = u32::MAX << (from % CHUNK_SLABS);
        for chunk in from / CHUNK_SLABS..SEGMENT_CHUNKS {
            let bits = if member { self.0[chunk] } else { !self.0[chunk] };
            let first = (bits & wanted).trailing_zeros() as usize;
            if first < CHUNK_SLABS {
                return Some(chunk * CHUNK_SLABS + first);
            }
            wanted = u32::MAX;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_and_pieces_undo_each_other() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let mut edges: Vec<_> = (0..8).map(|_| random.usize(..=SEGMENT_SLABS)).collect();
            edges.sort_unstable();
            edges.dedup();
            let ranges: Vec<_> = edges.chunks_exact(2).map(|pair| pair[0]..pair[1]).collect();
            let mut set = SlabSet::default();
            for (chunk, mask) in ranges.iter().cloned().flat_map(pieces) {
                set.0[chunk] |= mask;
            }
            assert_eq!(set.ranges().collect::<Vec<_>>(), ranges);
            for range in ranges {
                assert_eq!(set.len_around(random.usize(range.clone())), range.len());
            }
        }
    }
}
