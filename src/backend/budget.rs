//! The count of committed memory, and the soft limit on it.
//!
//! Committed bytes are those of every slab in use or dirty, less its purged pages; every segment's
//! header; and every huge block, live or kept. The count changes only beside a system call or a page fault.

use crate::sys::sync::{Gauge, Relaxed, hint::AtomicUsize};
use crate::types::Limit;

/// What the process has taken from the OS.
#[derive(Default)]
pub struct Budget {
    committed: AtomicUsize,
    /// The soft limit with its bits flipped, so that zero is none.
    flipped_limit: Gauge,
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
    /// The large blocks that the supply has handed out.
    pub large_blocks: Gauge,
    /// The slabs in those.
    pub large_slabs: Gauge,
    /// The most such slabs since the last round of upkeep.
    pub large_peak: Gauge,
}

impl Budget {
    /// Committed bytes.
    pub fn committed(&self) -> usize {
        self.committed.load(Relaxed)
    }

    /// Sets the soft limit.
    pub fn set_limit(&self, limit: Option<usize>) {
        self.flipped_limit.set(!limit.unwrap_or(usize::MAX));
    }

    fn ceiling(&self, limit: Limit) -> usize {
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
        // A request is counted once the OS has granted it, so that an absurd one never shows.
        // Threads that race here can each pass the limit by one request.
        if !self.has_room(bytes, limit) {
            return None;
        }
        let granted = commit()?;
        self.peak.raise(self.committed.fetch_add(bytes, Relaxed) + bytes);
        self.growth.add(bytes);
        Some(granted)
    }

    /// Counts bytes given back.
    pub fn refund(&self, bytes: usize) {
        self.committed.fetch_sub(bytes, Relaxed);
        self.purged.add(bytes);
    }

    /// Counts large blocks and their slabs. Returns whether there are more slabs than of late.
    pub fn count_large(&self, blocks: isize, slabs: isize) -> bool {
        self.large_blocks.add(blocks as usize);
        self.large_peak.raise(self.large_slabs.add(slabs as usize).wrapping_add_signed(slabs))
    }
}
