//! What an operator can see of the heap.

use crate::class::{CLASSES, Class};
use crate::process::thread::POOL;
use core::fmt;

/// The process's memory at a glance, from [`stats`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Bytes taken from the OS and not given back. A slab counts in full from its first use, so
    /// this is an upper bound on resident memory. The soft limit applies to it.
    pub committed_bytes: usize,
    /// The most that `committed_bytes` has been.
    pub peak_committed_bytes: usize,
    /// The part of `committed_bytes` that is known to be free, and is waiting to be purged.
    pub purgeable_bytes: usize,
    /// Bytes of address space.
    pub mapped_bytes: usize,
    /// Heaps that a thread is using.
    pub heaps: usize,
    /// `try_` calls that failed because of the soft limit.
    pub limit_hits: usize,
}

/// Reads the process's counters. It does not allocate, and reads one cache line per 16 MiB.
///
/// ```
/// let buffer = granule::Box::<[u8]>::from(&[0; 100_000][..]);
/// assert!(granule::stats().committed_bytes >= buffer.len());
/// ```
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

/// The use of one size class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassUse {
    /// Bytes in a slot.
    pub size: usize,
    /// Slabs cut into such slots.
    pub slabs: usize,
    /// Slots that hold an object, or that a ring has reserved for a thread.
    pub live: usize,
    /// The other slots.
    pub free: usize,
}

/// The use of every size class, from [`class_stats`]. It prints as a table of those in use.
#[derive(Clone, Debug)]
pub struct ClassStats([ClassUse; CLASSES]);

impl ClassStats {
    /// Every class, smallest first.
    pub fn iter(&self) -> impl Iterator<Item = ClassUse> {
        self.0.iter().copied()
    }
}

impl fmt::Display for ClassStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>6} {:>8} {:>12} {:>12}", "size", "slabs", "live", "free")?;
        self.iter().filter(|class| class.slabs > 0).try_for_each(
            |ClassUse { size, slabs, live, free }| {
                writeln!(f, "{size:>6} {slabs:>8} {live:>12} {free:>12}")
            },
        )
    }
}

/// Counts the live and free slots of each class, for objects up to 64 KiB.
///
/// It does not allocate or stop other threads, so it is exact only while they are quiet. It reads
/// every marker: one byte per slot.
///
/// ```
/// let objects: Vec<_> = granule::Box::new_many([[0u8; 40]; 1000]).collect();
/// let classes = granule::class_stats();
/// assert_eq!(classes.iter().find(|class| class.size == 40).unwrap().live, objects.len());
/// println!("{classes}");
/// ```
pub fn class_stats() -> ClassStats {
    let mut counts = [(0, 0); CLASSES];
    let descriptors = POOL.supply.segments().flat_map(|segment| &segment.descriptors);
    for (class, free) in descriptors.filter_map(|descriptor| descriptor.census()) {
        counts[class.index()].0 += 1;
        counts[class.index()].1 += free;
    }
    ClassStats(core::array::from_fn(|index| {
        let (class, (slabs, marked)) = (Class::at(index), counts[index]);
        // SAFETY: `reserved` reads only atomics.
        let reserved = POOL.heaps.iter().map(|record| unsafe { record.private() }.reserved(class));
        let slots = slabs * class.slots();
        let free = slots.min(marked + reserved.sum::<usize>());
        ClassUse { size: class.size(), slabs, live: slots - free, free }
    }))
}
