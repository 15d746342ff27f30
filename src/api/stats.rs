//! What an operator can see of the heap.

use crate::class::CLASSES;
use crate::process;
use crate::types::{ClassUse, Stats};
use core::fmt;

/// Reads the process's counters. It does not allocate, and reads one cache line per 16 MiB.
///
/// ```
/// let buffer = granule::Box::<[u8]>::from(&[0; 100_000][..]);
/// assert!(granule::stats().committed_bytes >= buffer.len());
/// ```
pub fn stats() -> Stats {
    process::stats()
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
    ClassStats(process::class_use())
}
