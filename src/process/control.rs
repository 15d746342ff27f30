//! Watching and steering the process's pool.

use super::thread::{POOL, if_leased};
use crate::class::{CLASSES, Class};
use crate::sys::os;
use crate::types::{ClassUse, Stats};

/// Purges all free memory, and returns its bytes.
pub fn trim() -> usize {
    if_leased(|heap| heap.flush());
    POOL.reclaim();
    POOL.purge()
}

/// Sets or removes the soft limit.
pub fn set_limit(bytes: Option<usize>) {
    POOL.supply.budget.set_limit(bytes);
}

/// Does all the upkeep that is due. Returns whether free memory is still waiting to be purged.
pub fn tidy() -> bool {
    while POOL.upkeep.tick(&POOL, os::now_ms()) {}
    POOL.purgeable() > 0
}

/// Reads the counters.
pub fn stats() -> Stats {
    let budget = &POOL.supply.budget;
    let committed_bytes = budget.committed();
    Stats {
        committed_bytes,
        peak_committed_bytes: budget.peak.get().max(committed_bytes),
        purgeable_bytes: POOL.purgeable().min(committed_bytes),
        mapped_bytes: budget.mapped.get(),
        heaps: POOL.heaps.leases.get(),
        limit_hits: budget.limit_hits.get(),
    }
}

/// Counts the slots of each class.
pub fn class_use() -> [ClassUse; CLASSES] {
    let mut counts = [(0, 0); CLASSES];
    let descriptors = POOL.supply.segments().flat_map(|segment| &segment.descriptors);
    for (class, free) in descriptors.filter_map(|descriptor| descriptor.census()) {
        counts[class.index()].0 += 1;
        counts[class.index()].1 += free;
    }
    core::array::from_fn(|index| {
        let (class, (slabs, marked)) = (Class::at(index), counts[index]);
        // SAFETY: `reserved` reads only atomics.
        let reserved = POOL.heaps.iter().map(|record| unsafe { record.private() }.reserved(class));
        let slots = slabs * class.slots();
        let free = slots.min(marked + reserved.sum::<usize>());
        ClassUse { size: class.size(), slabs, live: slots - free, free }
    })
}
