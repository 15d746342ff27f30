//! Counting what the program holds.

use super::thread::{self, POOL};
use crate::class::{CLASSES, Class, Route};
use crate::config::SEGMENT_SLABS;
use crate::types::{BlockUse, ClassUse};
use core::alloc::Layout;

/// Counts a large or huge block as made, or with a `sign` of -1 as freed.
#[inline(always)]
pub fn count_block(layout: Layout, sign: isize) {
    let record = thread::record();
    let tallies = &record.tallies[usize::from(matches!(Route::of(layout), Route::Huge))];
    for (tally, amount) in tallies.iter().zip([1, layout.size()]) {
        let amount = amount.wrapping_mul(sign as usize);
        if thread::is_own(record) {
            tally.set(tally.get().wrapping_add(amount));
        } else {
            tally.add(amount);
        }
    }
}

/// The large blocks, and the huge ones.
pub fn block_use() -> [BlockUse; 2] {
    let sum = |kind: usize, index: usize| {
        let records = POOL.heaps.iter().chain([thread::no_record()]);
        let sum = records.fold(0usize, |sum, it| sum.wrapping_add(it.tallies[kind][index].get()));
        // A free may have been seen without its allocation.
        if sum > usize::MAX - usize::MAX / 8 { 0 } else { sum }
    };
    [0, 1].map(|kind| BlockUse { blocks: sum(kind, 0), bytes: sum(kind, 1) })
}

/// Counts the slots of each class.
pub fn class_use() -> [ClassUse; CLASSES] {
    const AHEAD: usize = 4;
    let mut counts = [(0, 0); CLASSES];
    for segment in POOL.supply.segments() {
        for (index, descriptor) in segment.descriptors.iter().enumerate() {
            segment.descriptors[(index + AHEAD) % SEGMENT_SLABS].prefetch_markers();
            if let Some((class, free)) = descriptor.census() {
                counts[class.index()].0 += 1;
                counts[class.index()].1 += free;
            }
        }
    }
    for record in POOL.heaps.iter() {
        for class in Class::all() {
            counts[class.index()].1 += record.reserved(class);
        }
    }
    core::array::from_fn(|index| {
        let (class, (slabs, free)) = (Class::at(index), counts[index]);
        let slots = slabs * class.slots();
        let free = free.min(slots);
        ClassUse { size: class.size(), slabs, live: slots - free, free }
    })
}
