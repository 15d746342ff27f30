//! What an operator can see of the heap.

use crate::class::CLASSES;
use crate::process;
use crate::types::{BlockUse, ClassUse, Stats};
use core::fmt;

/// Reads the process's counters. It does not allocate, and reads a few cache lines for each
/// thread and for each 16 MiB.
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
pub struct ClassStats([ClassUse; CLASSES], [BlockUse; 2]);

impl ClassStats {
    /// Every class, smallest first.
    pub fn iter(&self) -> impl Iterator<Item = ClassUse> {
        self.0.iter().copied()
    }

    /// The blocks of over 64 KiB, up to 8 MiB.
    pub fn large(&self) -> BlockUse {
        self.1[0]
    }

    /// The blocks of over 8 MiB.
    pub fn huge(&self) -> BlockUse {
        self.1[1]
    }
}

impl fmt::Display for ClassStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>6} {:>8} {:>12} {:>12}", "size", "slabs", "live", "free")?;
        for ClassUse { size, slabs, live, free } in self.iter().filter(|class| class.slabs > 0) {
            writeln!(f, "{size:>6} {slabs:>8} {live:>12} {free:>12}")?;
        }
        for (name, BlockUse { blocks, bytes }) in [("large", self.large()), ("huge", self.huge())] {
            if blocks > 0 {
                writeln!(f, "{name:>6} {:>8} {blocks:>12}   ({bytes} bytes)", "")?;
            }
        }
        Ok(())
    }
}

/// Counts the live and free slots of each class, and the large and huge blocks.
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
    ClassStats(process::class_use(), process::block_use())
}

/// The bytes that the program holds now. An object of up to 64 KiB counts as its size class.
///
/// If this grows, the program does; if only [`committed_bytes`](Stats::committed_bytes) does, the heap
/// is fragmented. It is the sum of [`class_stats`], and costs as much.
///
/// ```
/// let before = granule::allocated_bytes();
/// let held = (granule::Box::new([0u8; 48]), granule::Box::<[u8]>::from(vec![0; 1 << 20]));
/// assert_eq!(granule::allocated_bytes() - before, 48 + held.1.len());
/// ```
pub fn allocated_bytes() -> usize {
    let classes = class_stats();
    let in_slots: usize = classes.iter().map(|class| class.live * class.size).sum();
    in_slots + classes.large().bytes + classes.huge().bytes
}
