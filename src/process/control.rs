//! Watching and steering the process's pool.

use super::sampling;
use super::thread::{POOL, if_leased};
use crate::sys::os;
use crate::types::{HugePages, Stats};
use core::time::Duration;

/// Purges all free memory, and returns its bytes.
pub fn trim() -> usize {
    let purged = &POOL.supply.budget.purged;
    let before = purged.get();
    // SAFETY: a heap calls nothing that allocates.
    unsafe { if_leased(|heap| heap.empty()) };
    sampling::tidy();
    POOL.trim();
    POOL.retentions().iter().for_each(|retention| retention.reset());
    purged.get().wrapping_sub(before)
}

/// Sets or removes the soft limit.
pub fn set_limit(bytes: Option<usize>) {
    POOL.supply.budget.set_limit(bytes);
    POOL.relief.forget();
}

/// Does all the upkeep that is due. Returns whether free memory is still waiting to be purged.
pub fn tidy() -> bool {
    sampling::tidy();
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
        purged_bytes: budget.purged.get(),
        mapped_bytes: budget.mapped.get(),
        heaps: POOL.heaps.leases.get(),
        limit_hits: budget.limit_hits.get(),
    }
}

/// Whether more is committed than the soft limit allows.
#[inline]
pub fn over_limit() -> bool {
    POOL.supply.budget.is_over()
}

/// Sets how long free memory is kept.
pub fn set_purge_delay(delay: Duration) {
    POOL.retentions().iter().for_each(|retention| retention.set_delay(delay));
}

/// Sets when huge pages are used.
pub fn set_huge_pages(when: HugePages) {
    POOL.supply.budget.set_huge_pages(when);
}
