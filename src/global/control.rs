//! Watching and steering the process's pool.

use super::sampling;
use super::thread::{self, pool};
use crate::class::CLASSES;
use crate::types::{BlockUse, ClassUse, HugePages, Stats};
use core::time::Duration;

/// Purges all free memory, and returns its bytes.
pub fn trim() -> usize {
    let purged = &pool().supply.budget.purged;
    let before = purged.get();
    if let Some(mut owner) = thread::owner() {
        owner.empty();
    }
    sampling::tidy();
    pool().trim();
    purged.get().wrapping_sub(before)
}

/// Does the upkeep that is due, for a background thread. Returns how long that may sleep.
pub fn tidy(period: Duration) -> Duration {
    sampling::tidy();
    pool().attend(period.max(Duration::from_millis(1)))
}

/// Says that a background thread has stopped calling [`tidy`].
pub fn stop_tidying() {
    pool().stop_attending();
}

/// Reads the counters.
pub fn stats() -> Stats {
    let budget = &pool().supply.budget;
    let committed_bytes = budget.committed();
    Stats {
        committed_bytes,
        peak_committed_bytes: budget.peak.get().max(committed_bytes),
        purgeable_bytes: pool().purgeable().min(committed_bytes),
        purged_bytes: budget.purged.get(),
        mapped_bytes: budget.mapped.get(),
        heaps: pool().heaps.leases.get(),
        limit_hits: budget.limit_hits.get(),
    }
}

/// Counts the slots of each class.
pub fn class_use() -> [ClassUse; CLASSES] {
    pool().class_use(1)
}

/// Counts the large blocks, and the huge ones.
pub fn block_use() -> [BlockUse; 2] {
    pool().block_use()
}

/// Checks the accounting equations.
///
/// # Safety
/// No other thread is using granule.
pub unsafe fn audit() -> Result<(), &'static str> {
    // SAFETY: the caller makes the same promise.
    unsafe { pool().audit() }
}

/// Sets or removes the soft limit.
pub fn set_limit(bytes: Option<usize>) {
    pool().set_limit(bytes);
}

/// Whether the process is over the soft limit.
#[inline]
pub fn over_limit() -> bool {
    pool().is_over()
}

/// The live bytes that should go, for the process not to be over the soft limit.
pub fn excess_bytes() -> usize {
    pool().excess(true)
}

/// Calls `work`, and keeps what this thread allocates in it from counting against the soft limit
/// meanwhile. If the limit has been passed by the end, it gives back whatever is free.
#[cfg(feature = "profile")]
pub fn outside_limit<T>(work: impl FnOnce() -> T) -> T {
    /// The heap whose meter keeps the count. It stays the thread's, since `work` is granule's own code.
    struct Excused(Option<crate::heap::Owner>);

    impl Drop for Excused {
        fn drop(&mut self) {
            let budget = &pool().supply.budget;
            if budget.committed() > budget.limit() {
                trim();
            }
            let excused = self.0.as_ref().and_then(|owner| owner.meter().notes.excused.take());
            budget.excused.sub(excused.unwrap_or(0));
            pool().note_freed(usize::MAX);
        }
    }

    thread::with_owner(|_| Some(()));
    let owner = thread::owner().filter(|owner| owner.meter().notes.excused.get().is_none());
    let _excused = Excused(owner.inspect(|owner| {
        owner.meter().notes.excused.set(Some(0));
        owner.meter().hurry(1 + crate::config::TICK_BYTES as usize);
        // In checked mode, the first object of each class commits a whole slab.
        let slabs: usize = crate::class::Class::all().map(|class| class.slabs()).sum();
        let is_checked = crate::sys::poison::CHECKED;
        super::tick::excuse(owner, if is_checked { slabs * crate::config::SLAB } else { 0 });
    }));
    work()
}

/// Sets how long free memory is kept.
pub fn set_purge_delay(delay: Duration) {
    pool().set_purge_delay(delay);
}

/// Sets when huge pages are used.
pub fn set_huge_pages(when: HugePages) {
    pool().supply.budget.set_huge_pages(when);
}
