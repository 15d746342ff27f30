//! The statistics and the soft limit. They count the bytes asked for, since the system's allocator
//! does not say what it holds.

use crate::class::{CLASSES, Class, Route};
use crate::types::{BlockUse, ClassUse, HugePages, Limit, Stats};
use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static LIMIT_HITS: AtomicUsize = AtomicUsize::new(0);
static LIVE: [AtomicUsize; CLASSES] = [const { AtomicUsize::new(0) }; CLASSES];
/// The number and the bytes of the large blocks, and of the huge ones.
static BLOCKS: [[AtomicUsize; 2]; 2] = [const { [const { AtomicUsize::new(0) }; 2] }; 2];

/// Counts an allocation as made, or with a `sign` of -1 as freed.
#[inline]
fn count(layout: Layout, sign: isize) {
    let [blocks, bytes] = match Route::of(layout) {
        Route::Slot(class) => {
            LIVE[class.index()].fetch_add(sign as usize, Relaxed);
            return;
        }
        Route::Large => &BLOCKS[0],
        Route::Huge => &BLOCKS[1],
    };
    blocks.fetch_add(sign as usize, Relaxed);
    bytes.fetch_add(layout.size().wrapping_mul(sign as usize), Relaxed);
}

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
    count(layout, 1);
    Some(ptr)
}

/// Takes an allocation off the counts.
#[inline]
pub fn freed(layout: Layout) {
    BYTES.fetch_sub(layout.size(), Relaxed);
    count(layout, -1);
}

/// Releases nothing, since every free has gone straight to the system.
pub fn trim() -> usize {
    0
}

/// Has no upkeep to do, and leaves none.
pub fn tidy(period: core::time::Duration) -> core::time::Duration {
    period.max(core::time::Duration::from_millis(1))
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

/// Counts the live objects that would be large blocks, and huge ones.
pub fn block_use() -> [BlockUse; 2] {
    BLOCKS.each_ref().map(|[blocks, bytes]| BlockUse {
        blocks: blocks.load(Relaxed),
        bytes: bytes.load(Relaxed),
    })
}

/// Whether more has been asked for than the soft limit allows.
pub fn over_limit() -> bool {
    BYTES.load(Relaxed) > LIMIT.load(Relaxed)
}

/// Does nothing, since nothing is kept.
pub fn set_purge_delay(_delay: core::time::Duration) {}

/// Does nothing, since pages are the system's affair.
pub fn set_huge_pages(_when: HugePages) {}
