//! The sizes of things, and every tunable. `docs/design.md` defines the words.

use core::ops::RangeInclusive;

/// Picks the second value in loom's build, where everything has to be tiny.
const fn or_tiny(real: usize, tiny: usize) -> usize {
    if cfg!(loom) { tiny } else { real }
}

// Geometry

/// The markers that one scan covers.
pub const GROUP: usize = or_tiny(64, 2);
/// The markers that a bulk free sets at once.
pub const ROW: usize = or_tiny(16, 2);
/// The bytes in a cache line.
pub const LINE: usize = 64;
/// The smallest page size of any supported system, and the unit in which memory is counted.
pub const PAGE: usize = or_tiny(4096, 1024);
/// The bytes in a slab.
pub const SLAB: usize = or_tiny(64 << 10, 4096);
/// The slabs in a chunk, which is what one word of a segment's bitmap covers.
pub const CHUNK_SLABS: usize = or_tiny(32, 4);
/// The slabs in a segment. The first of them is the segment's header.
pub const SEGMENT_SLABS: usize = or_tiny(256, 8);
/// The bytes in a segment, and its alignment.
pub const SEGMENT: usize = SEGMENT_SLABS * SLAB;
/// The most segments in a process: 2 TiB, or the whole of a 32-bit address space.
pub const MAX_SEGMENTS: usize = or_tiny(if usize::BITS == 64 { 1 << 17 } else { 256 }, 8);
/// The bits of a segment's address that count, with its sign. No system maps higher unasked.
pub const ADDRESS_BITS: u32 = if cfg!(target_arch = "x86_64") { 48 } else { 50 };

// Size classes

/// The largest small class. A small slab starts with its markers.
pub const SMALL_MAX: usize = 1 << 10;
/// The largest medium class. A medium slab's markers are in the segment's header.
pub const MEDIUM_MAX: usize = 64 << 10;
/// A class whose slots are a page or more has wide slabs, each of which is this many slabs.
pub const WIDE_SLABS: usize = 4;
/// The largest block of whole slabs. Anything larger is huge, and a mapping of its own.
pub const LARGE_MAX: usize = SEGMENT / 2;
/// The least alignment of what C's calls return, whatever its size. glibc promises as much.
#[cfg(feature = "c")]
pub const MALLOC_ALIGN: usize = 16;

// Heaps

/// The most slots on the stack of a class of up to a cache line, and on that of any other.
pub const STACK_SLOTS: [usize; 2] = [or_tiny(136, 2), or_tiny(72, 2)];
/// The most bytes in the slots on one class's stack. A refill takes a quarter of that at most.
pub const STACK_BYTES: usize = 256 << 10;
/// A refill goes on scanning markers until it has found this many slots.
pub const REFILL_SLOTS: usize = or_tiny(24, 1);
/// How far past each slot that it hands out a heap or a ring prefetches, where the slots are adjacent.
pub const PREFETCH_BYTES: usize = 1 << 10;
/// How often a full stack may move half its slots to their markers after a refill from scattered slots.
/// One more overflow shows a burst of frees, for which the markers alone are quicker.
pub const SPILLS: u8 = or_tiny(2, 1) as u8;
/// A class grows when its sweeps keep finding less than one slot in so many free. The first figure is
/// for most classes. The second is for a big class, in which spare slots cost more memory.
pub const YIELD_DIVISORS: [usize; 2] = [6, 24];
/// A class with this many slabs is big. It takes its page faults a whole slab at a time.
pub const BIG_CLASS_SLABS: usize = or_tiny(16, 3);
/// The most freed large blocks that a heap keeps for itself.
pub const CACHED_BLOCKS: usize = or_tiny(16, 1);
/// The other heaps that a thread looks into as it searches for a slab to adopt or a dead thread's heap.
pub const SEARCHED_HEAPS: usize = 16;

// Large and huge blocks

/// A search for adjacent slabs goes on to longer holes after this many segments have had none that fits.
pub const FIT_MISSES: usize = 4;
/// The most freed huge blocks that wait to be reused or purged.
pub const HUGE_KEPT: usize = or_tiny(256, 2);

// Upkeep

/// A busy thread reads the clock each time that it has allocated this many bytes of one small class.
pub const TICK_BYTES: i64 = 32 << 10;
/// The milliseconds from the start of one round of upkeep to the start of the next.
pub const ROUND_MS: u32 = 100;
/// The milliseconds for which memory stays free before it is purged, by default.
pub const PURGE_DELAY_MS: u32 = 400;
/// Memory that has been needed again soon after a purge stays for this many times as long.
pub const LONGER_DELAY: u32 = 25;
/// The most bytes that stay, for that reason, while memory of another kind is being committed.
pub const SPARED_BYTES: usize = 72 << 20;
/// The microseconds after which a slice of upkeep ends.
pub const SLICE_US: u64 = 1500;
/// Time in which upkeep achieves nothing counts this many times towards the end of the slice.
pub const FRUITLESS_FACTOR: u64 = 8;
/// The milliseconds between two slices.
pub const REST_MS: u32 = 10;
/// The steps that a thread spends on looking for empty slabs before it grows the process.
pub const GROWTH_STEPS: usize = 32;
/// The longest that a `Reclaimer` sleeps, in milliseconds.
pub const LONGEST_SLEEP_MS: u32 = 1000;

// The soft limit

/// Percentages of the limit. Live data above the second puts a process over the limit, and its excess
/// is then what lies above the first.
pub const LIVE_PERCENT: RangeInclusive<usize> = 75..=80;
/// The slabs whose markers are read to estimate the live data.
pub const ESTIMATE_SLABS: usize = 1024;
/// Work that the limit calls for is not repeated for this many times as long as it took, or until one
/// slab in this many has seen a free.
pub const BACKOFF: usize = 16;

// Rings

/// The most pauses for which a thread spins while another is about to give up a cell or a place.
pub const SPIN_PAUSES: usize = or_tiny(512, 0);
/// Heaps are numbered from one to below this, and later ones get zero. A ring has a lane for each.
pub const HEAP_NUMBERS: usize = or_tiny(256, 4);
/// How many threads can each hold a run of one ring: in a small ring, and in a large one.
pub const RING_GRANTS: RangeInclusive<usize> = or_tiny(16, 2)..=64;
/// The most bytes in such a run.
pub const RING_RUN_BYTES: usize = 16 << 10;
/// The pauses between two looks for a place, which let leavers keep their line and free several places.
pub const LINGER_PAUSES: usize = 32;
/// Where spinning for a place never pays, one caller in this many still tries it. It is a power of two.
pub const LINGER_RETRY: usize = 64;
/// How deeply one ring's wakers may run inside each other.
pub const NESTED_WAKES: usize = or_tiny(16, 1);
/// A ring with more cells than this is too long to search before each refusal.
pub const SEARCH_CELLS: usize = 32;
/// A bounded ring has one more slot for this many objects, so that its searches stay short.
pub const SLACK_DIVISOR: usize = 8;
/// The fewest cells in a sector. They share the cost of a turn, which writes to shared lines.
pub const SECTOR_CELLS: usize = 4;
/// A lane takes another's sector sooner than use its own again within this many eighths of a lap.
pub const REST_EIGHTHS: usize = 7;
/// Any lane may take a sector that has not been used for this many laps.
pub const NEGLECT_LAPS: usize = 2;

// Options

/// The lowest soft limit that `GRANULE_OPTIONS` accepts. A lower one has surely lost its unit.
pub const LEAST_OPTION_LIMIT: usize = 1 << 20;
/// The lowest `profile=` that needs no unit. A lower one means "on", or is jemalloc's exponent.
pub const LEAST_OPTION_SAMPLE: usize = 1 << 10;
/// A forked child counts as a worker, and not as one about to call `exec`, once its memory in use has
/// changed by this many bytes, or once it allocates this many milliseconds after the fork.
pub const WORKER_AFTER: (usize, u64) = (4 << 20, 1000);
/// The stack of a thread that the options start. It is glibc's usual size; musl's is too small for a dump.
#[cfg(unix)]
pub const THREAD_STACK: usize = 8 << 20;
/// The mean bytes between samples, if `GRANULE_OPTIONS` asks for dumps and has no `profile=`.
#[cfg(feature = "profile")]
pub const DUMP_SAMPLE_BYTES: usize = 512 << 10;

// The profiler

#[allow(unused, reason = "only the feature `profile` uses these")]
pub use profiler::*;

#[allow(unused, reason = "only the feature `profile` uses these")]
mod profiler {
    /// The most frames of one stack. The outer ones of a deeper stack are left out.
    pub const PROFILE_DEPTH: usize = 128;
    /// The most different stacks.
    pub const PROFILE_STACKS: usize = 1 << 15;
    /// The most frames in all of those.
    pub const PROFILE_FRAMES: usize = 1 << 20;
    /// The most executables and libraries that stacks pass through, over the life of the process.
    pub const PROFILE_MAPPINGS: usize = 1 << 12;
    /// Threads that can each use a cache of unwinding rules at once. Any more unwind without one.
    pub const PROFILE_RULE_CACHES: usize = 8;
    /// Return addresses in one such cache. It is a prime, since functions start at round addresses.
    pub const PROFILE_CACHED_RULES: usize = 4093;
    /// The rows in each table of samples: the slabs that hold sampled slots, which are called shelves,
    /// the buckets of sampled blocks, and the lists by label. It is a power of two.
    pub const PROFILE_ROWS: usize = 1 << 14;
    /// A class gets another shelf once a search has found this many full.
    pub const PROFILE_SEARCHED_SHELVES: usize = 8;
    /// The most milliseconds for which a thread of the program waits for a dump: one that forks, or the
    /// one that passes the soft limit. It may hold a lock that the dump needs.
    pub const DUMP_WAIT_MS: u64 = 5000;
}
