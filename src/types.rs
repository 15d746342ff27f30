//! The plain data that the interfaces and the allocator beneath them exchange.

use crate::config::MEDIUM_MAX;
use core::fmt;

/// Whether a request respects the soft limit.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Limit {
    /// It fails rather than pass the limit.
    Obey,
    /// It fails only if the OS refuses.
    Ignore,
}

/// The process's memory at a glance, from [`stats`](crate::stats).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Bytes taken from the OS and not given back. A live object counts before it is touched, so
    /// this is an upper bound on resident memory. The soft limit applies to it.
    pub committed_bytes: usize,
    /// The most that `committed_bytes` has been.
    pub peak_committed_bytes: usize,
    /// The part of `committed_bytes` that is known to be free, and is waiting to be purged.
    pub purgeable_bytes: usize,
    /// All the bytes that have been given back to the OS, wrapping round.
    pub purged_bytes: usize,
    /// Bytes of address space.
    pub mapped_bytes: usize,
    /// Heaps that a thread is using.
    pub heaps: usize,
    /// `try_` calls that failed because of the soft limit.
    pub limit_hits: usize,
}

/// The use of one size class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassUse {
    /// The bytes in a slot, which is the room for one object.
    pub size: usize,
    /// The slabs, which are pieces of 64 or 256 KiB, that are cut into such slots.
    pub slabs: usize,
    /// Slots that hold an object, or that a ring has reserved for a thread.
    pub live: usize,
    /// The other slots.
    pub free: usize,
}

/// The use of the large blocks, or of the huge ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockUse {
    /// Blocks that the program holds.
    pub blocks: usize,
    /// The bytes that it asked for in those.
    pub bytes: usize,
}

/// When granule asks Linux for transparent huge pages: see [`set_huge_pages`](crate::set_huge_pages).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HugePages {
    /// For a block of over 8 MiB that is full when it grows. This is the default.
    #[default]
    Earned,
    /// For nothing.
    Never,
    /// For all memory as it is mapped. Untouched capacity then becomes resident, and a page fault can
    /// take milliseconds.
    Eager,
}

/// A ring's size and history, from [`Ring::stats`](crate::Ring::stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RingStats {
    /// The number of slots: the most objects that can be alive at once.
    pub capacity: usize,
    /// Whole turns of the ring.
    pub laps: u64,
    /// Slots that were still in use when their turn came again, counted once for each lap.
    pub stragglers: u64,
    /// Allocations that found the ring full.
    pub overflows: u64,
}

/// Why a ring could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RingError {
    /// The type is larger than 64 KiB.
    TypeTooLarge,
    /// The ring would take half of the most that granule can manage, or more.
    CapacityOverflow,
    /// The OS or the soft limit refused the memory.
    OutOfMemory,
    /// The type has no size, so a [`BoundedRing`](crate::BoundedRing) would not hear of its drops.
    TypeHasNoSize,
}

impl fmt::Display for RingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RingError::TypeTooLarge => {
                write!(f, "the type is too large: a ring's slots hold at most {MEDIUM_MAX} bytes")
            }
            RingError::CapacityOverflow => {
                f.write_str("the capacity is too large for the address space")
            }
            RingError::OutOfMemory => f.write_str("out of memory, or past the soft limit"),
            RingError::TypeHasNoSize => {
                f.write_str("a bounded ring cannot count a type of no size")
            }
        }
    }
}

impl core::error::Error for RingError {}
