//! An index of the holes between owned slabs, by length, so that a search is quick in any heap.
//!
//! Lengths are sorted into buckets, and each bucket has a bit for each segment. A release lists the
//! hole that it has made. A claim lists nothing: what it leaves is still covered by the bit of the
//! longer hole, and the search that finds that bit stale lists the segment afresh.
//!
//! The index is only a hint. Racing threads can leave a hole unlisted, until upkeep next
//! looks at the segment; and a request that would otherwise fail searches without the index.

use super::bitmap::SlabSet;
use crate::config::{FIT_MISSES, MAX_SEGMENTS, SEGMENT_SLABS};
use crate::sys::bits::ones;
use crate::sys::sync::{Array, Gauge, Relaxed, hint::AtomicU64};

/// Lengths below 8 have a bucket each, and longer ones four to a doubling.
const fn bucket_of(len: usize) -> usize {
    let shift = (len | 4).ilog2() as usize - 2;
    4 * shift + (len >> shift)
}

const BUCKETS: usize = bucket_of(SEGMENT_SLABS) + 1;

/// The start of the tightest hole for `slabs` slabs at a multiple of `align`, and a bit for the bucket
/// of each hole that was seen. It stops at a hole that fits exactly.
pub fn tightest(set: SlabSet, slabs: usize, align: usize) -> (Option<usize>, u64) {
    let (mut best, mut best_len, mut buckets) = (None, usize::MAX, 0);
    for hole in set.ranges() {
        buckets |= 1 << bucket_of(hole.len());
        let start = (hole.start + align - 1) & !(align - 1);
        if start + slabs <= hole.end && hole.len() < best_len {
            (best, best_len) = (Some(start), hole.len());
            if best_len == slabs {
                break;
            }
        }
    }
    (best, buckets)
}

/// The holes of one kind.
#[derive(Default)]
pub struct Holes {
    /// A bit for each bucket that may list a segment.
    used: AtomicU64,
    /// The word of segments with which a search starts. It moves past holes that keep failing to fit.
    first_word: Gauge,
    /// For each 64 segments, a word for each bucket.
    words: Array<Array<AtomicU64, BUCKETS>, { MAX_SEGMENTS.div_ceil(64) }>,
}

fn set_bit(word: &AtomicU64, bit: usize) {
    if word.load(Relaxed) >> bit & 1 == 0 {
        word.fetch_or(1 << bit, Relaxed);
    }
}

impl Holes {
    fn list_in(&self, segment: usize, bucket: usize) {
        set_bit(&self.words[segment / 64][bucket], segment % 64);
        set_bit(&self.used, bucket);
    }

    /// Notes that the segment has a hole of this length.
    pub fn list(&self, segment: usize, len: usize) {
        if len > 0 {
            self.list_in(segment, bucket_of(len));
        }
    }

    /// Notes every hole of the segment.
    pub fn list_all(&self, segment: usize, set: SlabSet) {
        for hole in set.ranges() {
            self.list(segment, hole.len());
        }
    }

    /// Those of the first `segments` that are listed with a hole of about this length.
    pub fn listed(&self, len: usize, segments: usize) -> impl Iterator<Item = usize> {
        let words = self.words[..segments.div_ceil(64)].iter().enumerate();
        words.flat_map(move |(nth, it)| {
            ones(it[bucket_of(len)].load(Relaxed)).map(move |bit| 64 * nth + bit)
        })
    }

    /// Finds a segment and the start of a good hole in it, among the first `segments`. `slabs_of`
    /// reads a segment's bitmap.
    pub fn find(
        &self,
        (slabs, align): (usize, usize),
        segments: usize,
        slabs_of: impl Fn(usize) -> SlabSet,
    ) -> Option<(usize, usize)> {
        let words = segments.div_ceil(64);
        'buckets: for bucket in
            ones(self.used.load(Relaxed) >> bucket_of(slabs) << bucket_of(slabs))
        {
            let first = self.first_word.get().min(words);
            let mut misses = 0;
            for word in (first..words).chain(0..first) {
                let listed = &self.words[word][bucket];
                for segment in ones(listed.load(Relaxed)).map(|bit| 64 * word + bit) {
                    let (start, buckets) = tightest(slabs_of(segment), slabs, align);
                    if let Some(start) = start {
                        // If the bit is stale, the hole will be much shorter than it says.
                        for shorter in ones(buckets & ((1 << bucket) - 1)) {
                            self.list_in(segment, shorter);
                        }
                        return Some((segment, start));
                    }
                    if buckets >> bucket & 1 == 0 {
                        listed.fetch_and(!(1 << (segment % 64)), Relaxed);
                        self.list_all(segment, slabs_of(segment));
                        continue;
                    }
                    misses += 1;
                    if misses == FIT_MISSES {
                        self.first_word.set((word + 1) % words);
                        continue 'buckets;
                    }
                }
            }
            if misses == 0 {
                self.used.fetch_and(!(1 << bucket), Relaxed);
                if self.words[..words].iter().any(|word| word[bucket].load(Relaxed) != 0) {
                    set_bit(&self.used, bucket);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pages::bitmap::pieces;
    use core::cell::Cell;

    fn hole(len: usize) -> SlabSet {
        let mut set = SlabSet::default();
        pieces(1..1 + len).for_each(|(chunk, mask)| set.0[chunk] = mask);
        set
    }

    #[test]
    #[cfg_attr(not(target_pointer_width = "64"), ignore = "there are too few segments")]
    fn a_search_reads_few_segments_and_finds_a_tight_hole() {
        const SEGMENTS: usize = 5000;
        // SAFETY: the index is integers.
        let holes: Box<Holes> = unsafe { Box::new_zeroed().assume_init() };
        let len_in = |segment| match segment {
            4000 => 200,
            4500 => 21,
            _ => 1 + segment % 17,
        };
        (0..SEGMENTS).for_each(|segment| holes.list_all(segment, hole(len_in(segment))));
        for (slabs, expected) in [(18, Some(4500)), (22, Some(4000)), (201, None)] {
            let reads = Cell::new(0);
            let read = |segment| {
                reads.update(|reads| reads + 1);
                hole(len_in(segment))
            };
            assert_eq!(holes.find((slabs, 1), SEGMENTS, read), expected.map(|at| (at, 1)));
            assert!(reads.get() <= FIT_MISSES + 1);
        }
    }
}
