//! Watching and steering the heap from C. The header documents each call.

use core::ffi::{c_int, c_void};
use core::time::Duration;

/// The header's `granule_stats_t`.
#[repr(C)]
struct Stats {
    committed_bytes: usize,
    peak_committed_bytes: usize,
    purgeable_bytes: usize,
    purged_bytes: usize,
    mapped_bytes: usize,
    heaps: usize,
    limit_hits: usize,
}

export! {
    fn try_malloc(size: usize) -> *mut c_void {
        granule::c::try_malloc(size)
    }

    fn trim() -> usize {
        granule::trim()
    }

    fn stats() -> Stats {
        let stats = granule::stats();
        Stats {
            committed_bytes: stats.committed_bytes,
            peak_committed_bytes: stats.peak_committed_bytes,
            purgeable_bytes: stats.purgeable_bytes,
            purged_bytes: stats.purged_bytes,
            mapped_bytes: stats.mapped_bytes,
            heaps: stats.heaps,
            limit_hits: stats.limit_hits,
        }
    }

    fn allocated_bytes() -> usize {
        granule::allocated_bytes()
    }

    fn thread_allocated_bytes() -> u64 {
        granule::thread_allocated_bytes()
    }

    fn set_soft_limit(bytes: usize) {
        granule::set_soft_limit((bytes != usize::MAX).then_some(bytes));
    }

    fn over_limit() -> c_int {
        granule::over_limit().into()
    }

    fn excess_bytes() -> usize {
        granule::excess_bytes()
    }

    fn set_purge_delay_ms(delay: u32) {
        granule::set_purge_delay(Duration::from_millis(delay.into()));
    }
}
