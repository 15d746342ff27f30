//! The sizes of things, and every tunable.

use core::ops::RangeInclusive;

/// Whether this is loom's build, in which the sizes are tiny.
pub const TINY: bool = cfg!(loom);

const fn or_tiny(real: usize, tiny: usize) -> usize {
    if TINY { tiny } else { real }
}

// Geometry

/// Markers that one scan covers, and so the most slots in a run.
pub const GROUP: usize = or_tiny(64, 2);
/// Markers that a bulk free sets at once.
pub const ROW: usize = or_tiny(16, 2);
/// Bytes in a cache line.
pub const LINE: usize = 64;
/// The smallest page size of any supported system.
pub const PAGE: usize = or_tiny(4096, 1024);
/// Bytes in a slab.
pub const SLAB: usize = or_tiny(64 << 10, 4096);
/// Slabs that one bitmap word covers. Together they are one huge page.
pub const CHUNK_SLABS: usize = or_tiny(32, 4);
/// Bytes in a chunk.
pub const CHUNK: usize = CHUNK_SLABS * SLAB;
/// Chunks in a segment.
pub const SEGMENT_CHUNKS: usize = or_tiny(8, 2);
/// Slabs in a segment. The first is its header.
pub const SEGMENT_SLABS: usize = SEGMENT_CHUNKS * CHUNK_SLABS;
/// Bytes in a segment, and its alignment.
pub const SEGMENT: usize = SEGMENT_SLABS * SLAB;
/// The most segments in a process: 2 TiB, or the whole of a 32-bit address space.
pub const MAX_SEGMENTS: usize = or_tiny(if usize::BITS == 64 { 1 << 17 } else { 256 }, 2);
/// The bits of a segment's address that count, with its sign. No system maps higher unasked.
pub const ADDRESS_BITS: u32 = 50;

// Size classes

/// The largest small class. A small slab starts with its state and markers.
pub const SMALL_MAX: usize = 1 << 10;
/// The largest medium class. A medium slab's state and markers are in its descriptor.
pub const MEDIUM_MAX: usize = 64 << 10;
/// Classes from this size up use wide slabs.
pub const WIDE_FROM: usize = 4 << 10;
/// A wide slab is this many slabs, aligned as a whole, under the first one's descriptor.
pub const WIDE_SLABS: usize = 4;
/// The largest block of whole slabs. Anything larger is huge, and a mapping of its own.
pub const LARGE_MAX: usize = SEGMENT / 2;
/// loom's classes: a small one with two groups to a slab, and a medium one with one.
pub const TINY_CLASSES: [usize; 2] = [768, 2048];
/// Whether 56-byte requests get 64-byte slots. A panic's exception object is 56 bytes, and Rust asks
/// for it at an alignment of 8. LLVM's unwinder for x86-64 crashes unless it has 16, and any Unix
/// program may be linked with that one, or have it preloaded.
pub const NO_56: bool = cfg!(all(target_arch = "x86_64", unix));
/// The least alignment of what C's calls return, whatever its size. glibc promises as much.
#[cfg(feature = "c")]
pub const MALLOC_ALIGN: usize = 16;

// Sweeping

/// A sweep covers this many bytes before it looks back at where it began.
pub const LOOK_BACK_BYTES: usize = 4 << 10;
/// How far past each slot that it hands out a run prefetches.
pub const PREFETCH_BYTES: usize = 1 << 10;
/// An aged class moves runs of up to this many slots to its hot stack,
pub const SHORT_RUN: usize = or_tiny(24, 1);
/// until that has so many.
pub const GATHERED_SLOTS: usize = or_tiny(40, 2);
/// A class grows when its sweeps keep finding less than one slot in this many free.
pub const YIELD_DIVISOR: usize = 6;
/// The same for a big class, whose slack costs more.
pub const BIG_YIELD_DIVISOR: usize = 24;
/// A class with this many slabs is big: it takes its page faults a slab at a time, sheds its empty
/// slabs, and may count as aged.
pub const BIG_CLASS_SLABS: usize = or_tiny(16, 3);
/// A small slab stays hot until its heap has found this many slots in later ones.
pub const RECENT_SLOTS: i16 = 512;
/// A class is no longer aged once this many slabs in a row have been mostly free.
pub const AGED_SLABS: u8 = 12;

// What a heap keeps for reuse

/// The most slots on the hot stack of a class of up to a line,
pub const MANY_HOT_SLOTS: usize = 176;
/// and on any other.
pub const HOT_SLOTS: usize = or_tiny(72, 2);
/// The most bytes on one hot stack.
pub const HOT_BYTES: usize = 256 << 10;
/// The most just-freed large blocks.
pub const HOT_BLOCKS: usize = or_tiny(16, 1);
/// The most bytes in those: as many as the largest has.
pub const HOT_BLOCK_BYTES: usize = LARGE_MAX + SLAB;

// Heaps

/// Processors that each remember the heap that was last given up on them.
pub const PROCESSOR_HINTS: usize = or_tiny(32, 2);
/// Records cut from one slab.
pub const RECORDS_PER_SLAB: usize = 2;
/// Once this many more threads have exited than started in one round, the next purge as they go.
pub const SPARE_HEAPS: usize = 16;
/// The slabs of each class that they look at.
pub const EXIT_SLABS: usize = 4;
/// A heap that has not read the clock for this many milliseconds is emptied by upkeep.
pub const IDLE_MS: u32 = 2 * ROUND_MS;
/// The same, by a thread that would otherwise have to grow the process.
pub const IDLE_WHILE_GROWING_MS: u32 = 20;
/// Others may adopt a class's slabs once the process has grown by this many bytes since it needed one.
pub const IDLE_GROWTH: usize = 8 << 20;
/// After this many, a thread that is about to grow the process purges their free pages.
pub const PURGE_GROWTH: usize = 1 << 20;

// The clock

/// A heap reads the clock after handing out about this many small objects.
pub const TICK_OBJECTS: i32 = 1024;
/// The same, in a process that has committed [`BIG_PROCESS`] bytes, and so may have much to purge.
pub const BIG_TICK_OBJECTS: i32 = 256;
/// See [`BIG_TICK_OBJECTS`].
pub const BIG_PROCESS: usize = 32 << 20;
/// What a medium or large allocation counts as, in small objects.
pub const BIGGER_OBJECTS: i32 = 4;
/// A heap that finds this many milliseconds gone since it last read the clock is quiet,
pub const QUIET_MS: u32 = 10;
/// and reads it at each of its next so many allocations.
pub const QUIET_TICKS: u8 = 64;
/// A thread that frees into this many parked slabs between two ticks may be about to go quiet,
pub const ALERT_SLABS: u8 = 64;
/// and reads the clock at each of its next so many allocations.
pub const ALERT_TICKS: u8 = 8;
/// A free that is reported reads the clock, in one slab in this many.
pub const TICKING_SLABS: usize = 8;

// Upkeep

/// Milliseconds between rounds of upkeep.
pub const ROUND_MS: u32 = 200;
/// Free memory is purged after this many milliseconds by default,
pub const DECAY_MS: u32 = 2 * ROUND_MS;
/// or after so many times as long, as far as such memory has been needed again soon after a purge.
pub const LONGER_DELAY: u32 = 25;
/// The longest delay that can be set.
pub const MAX_DECAY_MS: u32 = 10 * 3_600_000;
/// A purge is remembered for one or two periods of this many milliseconds.
pub const PERIOD_MS: u32 = DECAY_MS * LONGER_DELAY;
/// Milliseconds between rounds of upkeep while the process is over its soft limit.
pub const URGENT_ROUND_MS: u32 = 10;
/// Reclaiming that makes no room under the limit takes one part in this many of one thread's time.
pub const RELIEF_SHARE: usize = 4;
/// Microseconds after which one call stops doing upkeep.
pub const SLICE_US: u64 = 1000;
/// Upkeep that is freeing memory takes one part in this many of one thread's time,
pub const USEFUL_SHARE: u64 = 4;
/// and upkeep that is finding none, one in this many.
pub const IDLE_SHARE: u64 = 50;
/// The most milliseconds for which upkeep that could not run makes up later.
pub const CATCH_UP_MS: u64 = 400;
/// Slabs that one step of scavenging inspects.
pub const SCAVENGE_SLABS: usize = 64;
/// Heaps that one step of scavenging, adoption or reaping visits.
pub const SCAVENGE_HEAPS: usize = 8;

// Large and huge blocks

/// Segments whose holes turn out not to fit, after which a search goes on to longer holes.
pub const FIT_MISSES: usize = 4;
/// Freed huge blocks kept for reuse until they are purged.
pub const HUGE_KEPT: usize = or_tiny(32, 1);
/// A larger block than this is kept only once such blocks have been needed again.
pub const HUGE_KEPT_MAX: usize = 64 << 20;
/// One in this many kept blocks that are zeroed by hand is watched, to see whether that still pays.
pub const ZEROED_PER_PROBE: usize = 64;
/// Free slabs make way for a huge block, except for at least so many bytes; and the reverse. Memory
/// that keeps being needed again raises that, up to the other end.
pub const SPARED_BYTES: RangeInclusive<usize> = 16 << 20..=128 << 20;
/// A segment that has been full and resident for this many milliseconds is offered huge pages.
pub const HUGE_PAGES_AFTER_MS: u32 = 2000;

// Rings

/// How often a thread tries again for a cell that another has claimed.
pub const PATIENCE: usize = or_tiny(1024, 1);
/// Heaps are numbered from one to below this, and later ones get zero. A ring has a lane for each.
pub const HEAP_NUMBERS: usize = or_tiny(256, 4);
/// How many threads can each hold a run of one ring: in a small ring, and in a large one.
pub const RING_GRANTS: RangeInclusive<usize> = or_tiny(16, 2)..=64;
/// The most bytes in such a run.
pub const RING_RUN_BYTES: usize = 16 << 10;
/// How often a caller looks for a place before it joins the queue.
pub const LINGER_LOOKS: usize = or_tiny(16, 0);
/// The pauses before each look, which let leavers keep their line and free several places.
pub const LINGER_PAUSES: usize = 32;
/// After this many callers in a row have had to join the queue, only one in [`LINGER_RETRY`] lingers.
pub const LINGER_MISSES: usize = 4;
/// See [`LINGER_MISSES`].
pub const LINGER_RETRY: usize = 64;
/// How deeply one ring's wakers may run inside each other.
pub const NESTED_WAKES: usize = 16;
/// A lane that is refused a grant takes this many single slots before it asks again.
pub const ASK_EVERY: u16 = 1024;
/// A ring with more cells than this is too long to search before each refusal.
pub const SEARCH_CELLS: usize = 32;
/// A bounded ring has one more slot for this many objects, so that its searches stay short.
pub const SLACK_DIVISOR: usize = 8;
/// The cells that each refusal by a watched ring looks at, in case a free went unnoticed. The models
/// must do without.
pub const PATROL: usize = or_tiny(4, 0);
/// The most sectors in a ring.
pub const SECTORS: usize = 64;
/// The fewest cells in a sector. They share the cost of a turn, which writes to shared lines.
pub const SECTOR_CELLS: usize = 4;
/// A lane takes another's sector sooner than use its own again within this many eighths of a lap.
pub const REST_EIGHTHS: usize = 7;
/// Any lane may take a sector that has not been used for this many laps.
pub const NEGLECT_LAPS: usize = 2;

// Options

/// The lowest soft limit that `GRANULE_OPTIONS` accepts. A lower one has surely lost its unit.
pub const LEAST_OPTION_LIMIT: usize = 1 << 20;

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
    /// The most bytes in the paths and build ids of all those.
    pub const PROFILE_MAPPING_BYTES: usize = 1 << 20;
    /// Threads that can each use a cache of unwinding rules at once. Any more unwind without one.
    pub const PROFILE_RULE_CACHES: usize = 8;
    /// Return addresses in one such cache. It is a prime, since functions start at round addresses.
    pub const PROFILE_CACHED_RULES: usize = 4093;
    /// Lists of labelled samples. Beyond this many labels, some share a list.
    pub const PROFILE_LABEL_LISTS: usize = 1 << 14;
    /// The most slabs that hold sampled slots, which are called shelves.
    pub const PROFILE_SHELVES: usize = 1 << 14;
    /// A class gets another shelf once a search has found this many full.
    pub const PROFILE_SEARCHED_SHELVES: usize = 8;
    /// Shelves that are looked at in a round of upkeep, to retire the empty ones.
    pub const PROFILE_TIDIED_SHELVES: usize = 512;
    /// Buckets in the table of sampled blocks. It is a power of two.
    pub const PROFILE_BUCKETS: usize = 1 << 14;
    /// Blocks in one bucket.
    pub const PROFILE_BUCKET_CELLS: usize = super::or_tiny(8, 2);
    /// The most milliseconds for which a fork waits for dumps to end, and then for samples.
    pub const PROFILE_FORK_MS: u64 = 5000;
}
