//! The count of committed memory, and the soft limit on it.
//!
//! Committed bytes are those of every slab in use or dirty, less its purged pages; every segment's
//! header; and every huge block, live or kept. The count changes only beside a system call or a page fault.

use crate::sys::sync::{Gauge, Relaxed, hint::AtomicUsize};
use crate::types::{HugePages, Limit};

/// What the process has taken from the OS.
#[derive(Default)]
pub struct Budget {
    committed: AtomicUsize,
    /// The soft limit with its bits flipped, so that zero is none.
    flipped_limit: Gauge,
    /// Bytes by which new threads' records have passed it. They are no fault of the program's.
    overdraft: Gauge,
    huge_pages: Gauge,
    /// The most that has been committed at once.
    pub peak: Gauge,
    /// All the bytes ever committed, wrapping round: a clock that runs while the process grows.
    pub growth: Gauge,
    /// Bytes of address space.
    pub mapped: Gauge,
    /// Requests that failed because of the soft limit.
    pub limit_hits: Gauge,
    /// Requests that the OS refused although everything had been purged.
    pub exhaustions: Gauge,
    /// All the bytes ever given back, wrapping round.
    pub purged: Gauge,
    /// The slabs in large blocks.
    pub large_slabs: Gauge,
    /// The most such slabs since the last round of upkeep.
    pub large_peak: Gauge,
}

impl Budget {
    /// Committed bytes.
    #[inline]
    pub fn committed(&self) -> usize {
        self.committed.load(Relaxed)
    }

    /// Sets the soft limit.
    pub fn set_limit(&self, limit: Option<usize>) {
        self.flipped_limit.set(!limit.unwrap_or(usize::MAX));
        self.overdraft.set(0);
    }

    /// Whether the program has taken more than the soft limit allows.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.committed().saturating_sub(self.overdraft.get()) > !self.flipped_limit.get()
    }

    /// Lets `bytes` that have just been committed not count as passing the limit.
    pub fn excuse(&self, bytes: usize) {
        self.overdraft.add(bytes.min(self.committed().saturating_sub(self.ceiling(Limit::Obey))));
    }

    /// Sets when huge pages are used.
    pub fn set_huge_pages(&self, when: HugePages) {
        self.huge_pages.set(when as usize);
    }

    /// When huge pages are used.
    pub fn huge_pages(&self) -> HugePages {
        [HugePages::Earned, HugePages::Never, HugePages::Eager][self.huge_pages.get()]
    }

    /// The most that may be committed for a request, which is `usize::MAX` if nothing bounds it.
    pub fn ceiling(&self, limit: Limit) -> usize {
        if limit == Limit::Obey { !self.flipped_limit.get() } else { usize::MAX }
    }

    /// Whether this many more bytes could be committed.
    pub fn has_room(&self, bytes: usize, limit: Limit) -> bool {
        self.committed().saturating_add(bytes) <= self.ceiling(limit)
    }

    /// Counts the bytes that `commit` takes from the OS, unless the limit forbids it or it fails.
    pub fn charge<T>(
        &self,
        bytes: usize,
        limit: Limit,
        commit: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        // A request that the limit bounds is counted first, so that racing ones cannot pass it together.
        // Any other is counted once the OS has granted it, so that an absurd one never shows.
        let ceiling = self.ceiling(limit);
        let early = if ceiling < usize::MAX { bytes } else { 0 };
        let fits = |committed: usize| committed.checked_add(early).filter(|&sum| sum <= ceiling);
        if ceiling < usize::MAX {
            self.committed.fetch_update(Relaxed, Relaxed, fits).ok()?;
        }
        let Some(granted) = commit() else {
            self.committed.fetch_sub(early, Relaxed);
            return None;
        };
        self.peak.raise(self.committed.fetch_add(bytes - early, Relaxed) + (bytes - early));
        self.growth.add(bytes);
        Some(granted)
    }

    /// Counts bytes given back.
    pub fn refund(&self, bytes: usize) {
        self.committed.fetch_sub(bytes, Relaxed);
        self.purged.add(bytes);
    }

    /// Counts slabs in large blocks. Returns whether there are more than of late.
    pub fn count_large(&self, slabs: isize) -> bool {
        self.large_peak.raise(self.large_slabs.add(slabs as usize).wrapping_add_signed(slabs))
    }
}
