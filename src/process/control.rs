//! Watching and steering the process's pool.

use super::thread::{POOL, if_leased};
use crate::class::{CLASSES, Class};
use crate::sys::os;
use crate::types::{ClassUse, Stats};

/// Purges all free memory, and returns its bytes.
pub fn trim() -> usize {
    let purged = &POOL.supply.budget.purged;
    let before = purged.get();
    // SAFETY: a heap calls nothing that allocates.
    unsafe { if_leased(|heap| heap.empty()) };
    POOL.reclaim();
    // Unmapping first spares those segments a purge.
    POOL.supply.vacate();
    POOL.purge();
    purged.get().wrapping_sub(before)
}

/// Sets or removes the soft limit.
pub fn set_limit(bytes: Option<usize>) {
    POOL.supply.budget.set_limit(bytes);
}

/// Does all the upkeep that is due. Returns whether free memory is still waiting to be purged.
pub fn tidy() -> bool {
    while POOL.tick(os::now_ms()) {}
    POOL.is_unsettled(os::now_ms())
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
    let descriptors = POOL.supply.segments().flat_map(|segment| segment.descriptors.iter());
    for (class, free) in descriptors.filter_map(|descriptor| descriptor.census()) {
        counts[class.index()].0 += 1;
        counts[class.index()].1 += free;
    }
    core::array::from_fn(|index| {
        let (class, (slabs, marked)) = (Class::at(index), counts[index]);
        let reserved = POOL.heaps.iter().map(|record| record.reserved(class));
        let slots = slabs * class.slots();
        let free = slots.min(marked + reserved.sum::<usize>());
        ClassUse { size: class.size(), slabs, live: slots - free, free }
    })
}
