//! The count of committed memory, and the soft limit on it.
//!
//! `committed` is the sum of three things: the committed pages of all slabs, a whole slab for each
//! segment's header, and the mappings of huge blocks, whether live or kept for reuse.

use crate::sys::sync::{Gauge, Relaxed, hint::AtomicUsize};
use crate::types::{HugePages, Limit};

/// What memory is committed for. A purge was in vain only if memory is then committed for the same use.
#[derive(Clone, Copy)]
pub enum Use {
    /// Slabs that are new, or were purged as a whole.
    Slabs,
    /// Slabs of which single pages have been purged.
    Pages,
    /// Huge blocks.
    Huge,
}

/// What the process has taken from the OS.
#[derive(Default)]
pub struct Budget {
    committed: AtomicUsize,
    /// The soft limit with its bits flipped, so that zero is none.
    flipped_limit: Gauge,
    /// Bytes that do not count against the limit just now.
    pub excused: Gauge,
    huge_pages: Gauge,
    /// The most that has been committed at once.
    pub peak: Gauge,
    /// For each [`Use`], all the bytes that have ever been committed, wrapping round.
    pub taken: [Gauge; 3],
    /// All the bytes that have ever been given back, wrapping round.
    pub purged: Gauge,
    /// Bytes of address space.
    pub mapped: Gauge,
    /// Requests that failed because of the soft limit.
    pub limit_hits: Gauge,
    /// Requests that the OS refused although everything had been purged.
    pub exhaustions: Gauge,
}

impl Budget {
    /// Committed bytes.
    #[inline]
    pub fn committed(&self) -> usize {
        self.committed.load(Relaxed)
    }

    /// The soft limit, which is `usize::MAX` if there is none.
    #[inline]
    pub fn limit(&self) -> usize {
        !self.flipped_limit.get()
    }

    /// Sets the soft limit.
    pub fn set_limit(&self, limit: Option<usize>) {
        self.flipped_limit.set(!limit.unwrap_or(usize::MAX));
    }

    /// Whether more is committed than the soft limit allows.
    #[inline]
    pub fn is_past_limit(&self) -> bool {
        self.committed() > self.limit() && !self.has_room(0, Limit::Obey)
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
        match limit {
            Limit::Obey => self.limit().saturating_add(self.excused.get()),
            Limit::Ignore => usize::MAX,
        }
    }

    /// Whether this many more bytes could be committed.
    pub fn has_room(&self, bytes: usize, limit: Limit) -> bool {
        self.committed().saturating_add(bytes) <= self.ceiling(limit)
    }

    /// Counts the bytes that `commit` takes from the OS, unless the limit forbids it or it fails.
    pub(super) fn charge<T>(
        &self,
        (used_for, bytes): (Use, usize),
        limit: Limit,
        commit: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        // A request that the limit bounds is counted first, so that racing ones cannot pass it together.
        // Any other is counted once the OS has granted it, so that an absurd one never shows.
        let ceiling = self.ceiling(limit);
        let early = if ceiling < usize::MAX { bytes } else { 0 };
        let fits = |committed: usize| committed.checked_add(early).filter(|&sum| sum <= ceiling);
        if ceiling < usize::MAX {
            self.committed.try_update(Relaxed, Relaxed, fits).ok()?;
        }
        let Some(granted) = commit() else {
            self.committed.fetch_sub(early, Relaxed);
            return None;
        };
        self.peak.raise(self.committed.fetch_add(bytes - early, Relaxed) + (bytes - early));
        self.taken[used_for as usize].add(bytes);
        Some(granted)
    }

    /// Counts bytes that have been given back.
    pub(super) fn refund(&self, bytes: usize) {
        self.committed.fetch_sub(bytes, Relaxed);
        self.purged.add(bytes);
    }
}
