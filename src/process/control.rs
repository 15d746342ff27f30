//! Watching and steering the process's pool.

use super::sampling;
use super::thread::{POOL, if_leased};
use crate::config::ROUND_MS;
use crate::sys::os;
use crate::types::{HugePages, Stats};
use core::cell::Cell;
use core::sync::atomic::{
    AtomicPtr,
    Ordering::{Acquire, Release},
};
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

/// Does all the upkeep that is due, and returns how long a reclaimer with this period may sleep.
pub fn tidy(period: Duration) -> Duration {
    sampling::tidy();
    while POOL.tick(os::now_ms()) {}
    let is_unsettled = POOL.is_unsettled(os::now_ms());
    let most = if is_unsettled { ROUND_MS + ROUND_MS / 10 } else { 1000 };
    period.clamp(Duration::from_millis(1), Duration::from_millis(most.into()))
}

static TICK_HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// Has allocating threads call `hook` now and then, after an allocation and outside any heap.
pub fn set_tick_hook(hook: Option<fn()>) {
    TICK_HOOK.store(hook.map_or(core::ptr::null_mut(), |hook| hook as *mut ()), Release);
}

/// Calls the tick hook, unless this thread is inside it.
pub(super) fn call_tick_hook() {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    // SAFETY: the pointer is null or was made from such a function.
    let hook = unsafe { core::mem::transmute::<*mut (), Option<fn()>>(TICK_HOOK.load(Acquire)) };
    if let Some(hook) = hook
        && !IS_INSIDE.replace(true)
    {
        hook();
        IS_INSIDE.set(false);
    }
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
