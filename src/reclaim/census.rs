//! Counting what the program holds.

use super::pool::Pool;
use crate::class::{CLASSES, Class};
use crate::config::{LINE, SEGMENT_SLABS};
use crate::heap::Heap;
use crate::sys::prefetch;
use crate::types::{BlockUse, ClassUse};

impl Pool {
    /// Counts the slots of each class, from the markers of one slab in every `stride`. The stride is odd,
    /// so that wide slabs get their share.
    pub fn class_use(&self, stride: usize) -> [ClassUse; CLASSES] {
        let mut counts = [(0, 0); CLASSES];
        for number in (0..self.supply.indices() * SEGMENT_SLABS).step_by(stride) {
            let Some(segment) = self.supply.segment(number / SEGMENT_SLABS) else { continue };
            let (slab, later) = (number % SEGMENT_SLABS, (number + 4 * stride) % SEGMENT_SLABS);
            let class = segment.header.descriptors[later].class().filter(|it| it.is_small());
            for group in 0..class.map_or(0, Class::groups) {
                prefetch::for_read(segment.addr(later) + group * LINE);
            }
            if let Some((class, free)) = segment.header.descriptors[slab].census() {
                counts[class.index()].0 += stride;
                counts[class.index()].1 += stride * free;
            }
        }
        for heap in self.heaps.iter() {
            Class::all().for_each(|class| counts[class.index()].1 += heap.reserved(class));
        }
        core::array::from_fn(|index| {
            let (class, (slabs, free)) = (Class::at(index), counts[index]);
            let slots = slabs * class.slots();
            let free = free.min(slots);
            ClassUse { size: class.size(), slabs, live: slots - free, free }
        })
    }

    /// Counts the large blocks, and the huge ones.
    pub fn block_use(&self) -> [BlockUse; 2] {
        let sum = |kind: usize, index: usize| {
            let all = self.heaps.iter().map(|heap: &Heap| &heap.tallies).chain([&self.tallies]);
            let sum = all.fold(0usize, |sum, it| sum.wrapping_add(it[kind][index].get()));
            // A free may have been seen without its allocation.
            if sum > usize::MAX - usize::MAX / 8 { 0 } else { sum }
        };
        [0, 1].map(|kind| BlockUse { blocks: sum(kind, 0), bytes: sum(kind, 1) })
    }
}
