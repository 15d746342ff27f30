//! The atomic bitmaps of free slabs. A free slab is *dirty* if any of its pages is still committed.

use crate::config::{CHUNK_SLABS, SEGMENT_SLABS};
use crate::sys::bits::low_bits;
use crate::sys::sync::{Acquire, AtomicU64, Relaxed, Release, hint};
use core::ops::Range;

/// The chunks in a segment.
pub const CHUNKS: usize = SEGMENT_SLABS / CHUNK_SLABS;

/// The kinds of free slab that a search can ask for.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Any.
    Free,
    /// Those with a committed page.
    Dirty,
    /// Those with none.
    Clean,
}

/// The bits of one chunk's slabs: the free ones in the low half of a word, and the dirty ones again in
/// the high half. A release is Release and a claim is Acquire, which hands over the slabs and the
/// record of their pages (rule 7).
#[derive(Default)]
pub struct Chunk {
    word: AtomicU64,
    /// The slabs that have been dirty ever since the last call of [`Chunk::dirty_and_unused`].
    unused: hint::AtomicU32,
}

impl Chunk {
    /// The slabs of this kind, a moment ago.
    #[inline]
    pub fn get(&self, kind: Kind) -> u32 {
        let word = self.word.load(Relaxed);
        let (free, dirty) = (word as u32, (word >> 32) as u32);
        match kind {
            Kind::Free => free,
            Kind::Dirty => dirty,
            Kind::Clean => free & !dirty,
        }
    }

    /// Takes all of these slabs or none, and returns whether it took them.
    pub(super) fn claim(&self, slabs: u32) -> bool {
        let both = u64::from(slabs) << 32 | u64::from(slabs);
        let take = |word| (word as u32 & slabs == slabs).then_some(word & !both);
        let is_taken = self.word.try_update(Acquire, Relaxed, take).is_ok();
        if is_taken && self.unused.load(Relaxed) & slabs != 0 {
            self.unused.fetch_and(!slabs, Relaxed);
        }
        is_taken
    }

    /// Puts slabs back, of which some are dirty.
    ///
    /// # Safety
    /// The caller gives up the slabs.
    pub(super) unsafe fn release(&self, slabs: u32, dirty: u32) {
        // The bits are clear, so adding sets them, and unlike `fetch_or` needs no loop on x86.
        let word = self.word.fetch_add(u64::from(dirty & slabs) << 32 | u64::from(slabs), Release);
        debug_assert!(word as u32 & slabs == 0);
    }

    /// Returns the dirty slabs, and those of them that have been dirty ever since the last call.
    pub fn dirty_and_unused(&self) -> (u32, u32) {
        let dirty = self.get(Kind::Dirty);
        (dirty, if dirty == 0 { 0 } else { self.unused.swap(dirty, Relaxed) & dirty })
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
pub struct SlabSet(pub [u32; CHUNKS]);

impl SlabSet {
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
        for (chunk, &word) in self.0.iter().enumerate().skip(from / CHUNK_SLABS) {
            let bits = if member { word } else { !word };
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
            let ranges: Vec<_> =
                edges.as_chunks::<2>().0.iter().map(|pair| pair[0]..pair[1]).collect();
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
