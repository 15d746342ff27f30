//! The atomic bitmaps of free slabs, and the search for a run of them.

use crate::config::{CHUNK_SLABS, MAX_SEGMENTS, SEGMENT_CHUNKS, SEGMENT_SLABS};
use crate::sys::bits::{low_bits, ones};
use crate::sys::sync::{AcqRel, Acquire, AtomicU64, Relaxed, Release, hint};
use core::ops::Range;

/// The two kinds of slab that a search can ask for.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Free, whether committed or not.
    Free,
    /// Free and committed, with unknown contents.
    Dirty,
}

/// The free and dirty bits of one chunk's slabs. They share a word, so a claim learns in one step
/// which of its slabs are committed. A release is Release and a claim Acquire, which hands over the
/// slabs and their descriptors (rule 7).
#[derive(Default)]
pub struct Chunk {
    /// Free bits in the low half, dirty bits in the high half.
    word: AtomicU64,
    /// Slabs that have been dirty since the last round of upkeep.
    aged: hint::AtomicU32,
}

impl Chunk {
    /// The slabs of this kind, a moment ago.
    #[inline]
    pub fn get(&self, kind: Kind) -> u32 {
        (self.word.load(Relaxed) >> (32 * kind as u32)) as u32
    }

    /// Takes all of these slabs or none. Returns those that are dirty.
    pub fn claim(&self, slabs: u32) -> Option<u32> {
        let both = u64::from(slabs) << 32 | u64::from(slabs);
        let take = |word| (word as u32 & slabs == slabs).then_some(word & !both);
        let word = self.word.fetch_update(Acquire, Relaxed, take).ok()?;
        if self.aged.load(Relaxed) & slabs != 0 {
            self.aged.fetch_and(!slabs, Relaxed);
        }
        Some((word >> 32) as u32 & slabs)
    }

    /// Puts slabs back. Returns, by kind, whether they are the chunk's only ones of that kind.
    ///
    /// # Safety
    /// The caller gives up the slabs. Those in `dirty` are committed, and the rest are purged.
    pub unsafe fn release(&self, slabs: u32, dirty: u32) -> [bool; 2] {
        // The bits are clear, so adding sets them, and unlike `fetch_or` needs no loop on x86.
        let word = self.word.fetch_add(u64::from(dirty) << 32 | u64::from(slabs), Release);
        debug_assert!(word as u32 & slabs == 0 && dirty & !slabs == 0);
        [word as u32 == 0, word >> 32 == 0 && dirty != 0]
    }

    /// Returns the slabs that have been dirty ever since the last call.
    pub fn age(&self) -> u32 {
        let dirty = self.get(Kind::Dirty);
        if dirty == 0 { 0 } else { self.aged.swap(dirty, Relaxed) & dirty }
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
    /// The number of slabs in the set.
    pub fn count(&self) -> usize {
        self.0.iter().map(|bits| bits.count_ones() as usize).sum()
    }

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

    /// The first slab from `from` on that is in the set, or that is not.
    fn next(&self, from: usize, member: bool) -> Option<usize> {
        let mut wanted = u32::MAX << (from % CHUNK_SLABS);
        (from / CHUNK_SLABS..SEGMENT_CHUNKS).find_map(|chunk| {
            let bits = if member { self.0[chunk] } else { !self.0[chunk] };
            let first =
                (bits & core::mem::replace(&mut wanted, u32::MAX)).trailing_zeros() as usize;
            (first < CHUNK_SLABS).then_some(chunk * CHUNK_SLABS + first)
        })
    }
}

/// A bit for each segment that may have slabs of one kind, so that a search skips the rest.
///
/// Whoever gives a chunk its first such slab sets the bit afterwards. Whoever clears the bit looks
/// at the segment again afterwards. Both are read-modify-writes, so the later one sees the earlier
/// one's work, and no slab stays hidden.
#[cfg_attr(loom, derive(Default))]
pub struct Summary([AtomicU64; MAX_SEGMENTS.div_ceil(64)]);

impl Summary {
    /// Notes that the segment has such slabs.
    pub fn set(&self, segment: usize) {
        self.0[segment / 64].fetch_or(1 << (segment % 64), Release);
    }

    /// Notes that the segment has none, unless a second look finds some.
    pub fn clear(&self, segment: usize, has_some: impl FnOnce() -> bool) {
        self.0[segment / 64].fetch_and(!(1 << (segment % 64)), AcqRel);
        if has_some() {
            self.set(segment);
        }
    }

    /// The noted segments among the first `segments`: upwards from `from`, and then the rest.
    pub fn iter(&self, from: usize, segments: usize) -> impl Iterator<Item = usize> {
        let (first, words) = (from / 64, segments.div_ceil(64));
        let late = u64::MAX << (from % 64);
        let rest = (first + 1..words).chain(0..first).map(|word| (word, u64::MAX));
        let order = [(first, late)].into_iter().chain(rest).chain([(first, !late)]);
        order
            .flat_map(|(i, mask)| ones(self.0[i].load(Acquire) & mask).map(move |bit| 64 * i + bit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_lists_each_segment_once_from_any_start() {
        // SAFETY: a summary is integers.
        let summary: Summary = unsafe { core::mem::zeroed() };
        let noted = [0, 5, 63, 64, 130, 199];
        noted.into_iter().for_each(|segment| summary.set(segment));
        for from in 0..200 {
            let mut expected = noted;
            expected.sort_by_key(|&segment| (segment < from, segment));
            assert_eq!(summary.iter(from, 200).collect::<Vec<_>>(), expected);
        }
    }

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
            assert_eq!(set.count(), ranges.iter().map(Range::len).sum());
        }
    }
}
