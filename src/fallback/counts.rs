//! The statistics and the soft limit. They count the bytes asked for, since the system's allocator
//! does not say what it holds.

use crate::class::{CLASSES, Class};
use crate::types::{ClassUse, Limit, Stats};
use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static LIMIT_HITS: AtomicUsize = AtomicUsize::new(0);
static LIVE: [AtomicUsize; CLASSES] = [const { AtomicUsize::new(0) }; CLASSES];

/// Calls `allocate` if the limit allows, and counts what it returns.
#[inline]
pub fn counted(
    layout: Layout,
    limit: Limit,
    allocate: impl FnOnce() -> *mut u8,
) -> Option<NonNull<u8>> {
    let wanted = || BYTES.load(Relaxed).saturating_add(layout.size());
    if limit == Limit::Obey && wanted() > LIMIT.load(Relaxed) {
        LIMIT_HITS.fetch_add(1, Relaxed);
        return None;
    }
    let ptr = NonNull::new(allocate())?;
    let bytes = BYTES.fetch_add(layout.size(), Relaxed).wrapping_add(layout.size());
    if bytes > PEAK.load(Relaxed) {
        PEAK.fetch_max(bytes, Relaxed);
    }
    if let Some(class) = Class::of(layout) {
        LIVE[class.index()].fetch_add(1, Relaxed);
    }
    Some(ptr)
}

/// Takes an allocation off the counts.
#[inline]
pub fn freed(layout: Layout) {
    BYTES.fetch_sub(layout.size(), Relaxed);
    if let Some(class) = Class::of(layout) {
        LIVE[class.index()].fetch_sub(1, Relaxed);
    }
}

/// Releases nothing, since every free has gone straight to the system.
pub fn trim() -> usize {
    0
}

/// Has no upkeep to do, and leaves none.
pub fn tidy() -> bool {
    false
}

/// Sets or removes the soft limit.
pub fn set_limit(bytes: Option<usize>) {
    LIMIT.store(bytes.unwrap_or(usize::MAX), Relaxed);
}

/// Reads the counters.
pub fn stats() -> Stats {
    let committed_bytes = BYTES.load(Relaxed);
    Stats {
        committed_bytes,
        peak_committed_bytes: PEAK.load(Relaxed).max(committed_bytes),
        mapped_bytes: committed_bytes,
        limit_hits: LIMIT_HITS.load(Relaxed),
        ..Stats::default()
    }
}

/// Counts the live objects that would be in each class, and the slabs that they would fill.
pub fn class_use() -> [ClassUse; CLASSES] {
    core::array::from_fn(|index| {
        let (class, live) = (Class::at(index), LIVE[index].load(Relaxed));
        ClassUse { size: class.size(), slabs: live.div_ceil(class.slots()), live, free: 0 }
    })
}
