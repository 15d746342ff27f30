//! The sizes of things, and every tunable. Under loom the sizes are tiny.

use core::ops::RangeInclusive;

const fn or_tiny(real: usize, tiny: usize) -> usize {
    if cfg!(loom) { tiny } else { real }
}

/// Markers that one scan covers, and so the most slots in a run.
pub const GROUP: usize = or_tiny(64, 2);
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

/// The largest small class. A small slab starts with its state and markers.
pub const SMALL_MAX: usize = 1 << 10;
/// The room for that state: a line of its own, since every free reads it.
pub const STATE_BYTES: usize = 64;
/// The largest medium class. A medium slab's state and markers are in its descriptor.
pub const MEDIUM_MAX: usize = 64 << 10;
/// Classes from this size up use wide slabs.
pub const WIDE_FROM: usize = 4 << 10;
/// A wide slab is this many slabs, aligned as a whole, under the first one's descriptor.
pub const WIDE_SLABS: usize = 4;
/// The largest block of whole slabs. Anything larger is huge, and a mapping of its own.
pub const LARGE_MAX: usize = SEGMENT / 2;
/// Markers in a descriptor.
pub const DESCRIPTOR_MARKERS: usize = or_tiny(GROUP, 2 * GROUP);
/// Processors that each remember the heap that was last given up on them.
pub const PROCESSOR_HINTS: usize = or_tiny(32, 2);
/// Heap records cut from one slab.
pub const RECORDS_PER_SLAB: usize = or_tiny(8, 2);
/// A sweep covers this many bytes before it looks back at where it began.
pub const HOT_BYTES: usize = 4 << 10;
/// How far past each slot that it hands out a run prefetches.
pub const PREFETCH_BYTES: usize = 1 << 10;
/// A class grows when its sweeps keep finding less than one slot in this many free.
pub const YIELD_DIVISOR: usize = 6;
/// A class with this many slabs is big: it gets huge pages, and sheds its empty slabs.
pub const BIG_CLASS_SLABS: usize = 16;
/// Committed bytes below which no huge page is used, since an unfilled one would be a large share.
pub const HUGE_PAGES_FROM: usize = 7 * CHUNK;
/// A heap keeps fewer than this many just-freed buffers of one medium class.
pub const RECENT_SLOTS: usize = 16;
/// The most bytes that those buffers add up to.
pub const RECENT_BYTES: usize = 256 << 10;
/// Holes compared in search of a good fit for a large block.
pub const FIT_CANDIDATES: usize = 8;

/// Slabs that one step of scavenging inspects.
pub const SCAVENGE_SLABS: usize = 64;
/// Heaps that one step of scavenging, adoption or reaping visits.
pub const SCAVENGE_HEAPS: usize = 8;
/// A class is idle, and others may adopt its slabs, once the process has grown by this many
/// bytes since the class last needed a slab.
pub const IDLE_GROWTH: usize = 8 << 20;
/// How often a request that would otherwise fail looks again at what another thread is hiding.
pub const PATIENCE: usize = or_tiny(1024, 1);
/// The most passes over the queues that reclaiming makes, while each finds more.
pub const RECLAIM_PASSES: usize = 4;
/// Milliseconds between rounds of upkeep. A slab is purged once it has been free for two.
pub const ROUND_MS: u64 = 500;
/// Bytes after which one step of purging stops.
pub const PURGE_STEP: usize = 4 << 20;
/// A heap reads the clock after handing out about this many small objects.
pub const TICK_OBJECTS: usize = 1024;

/// Freed huge blocks kept for reuse until they are purged.
pub const HUGE_KEPT: usize = or_tiny(8, 1);
/// The largest such block.
pub const HUGE_KEPT_MAX: usize = 64 << 20;
/// Free resident slabs beyond this many bytes are purged to make room for a huge block.
pub const HUGE_SPARES: usize = 16 << 20;

/// Heaps are numbered from one to below this, and later ones get zero. A ring has a lane for each.
pub const HEAP_NUMBERS: usize = or_tiny(256, 4);
/// How many threads can each hold a run of one ring: in a small ring, and in a large one.
pub const RING_GRANTS: RangeInclusive<usize> = or_tiny(16, 2)..=64;
/// The most bytes in such a run.
pub const RING_RUN_BYTES: usize = 16 << 10;
