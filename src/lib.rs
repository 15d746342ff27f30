#![doc = include_str!("../README.md")]

#[cfg(not(all(any(target_os = "linux", target_os = "macos", windows), target_has_atomic = "64")))]
compile_error!("granule supports Linux, macOS and Windows, on processors with 64-bit atomics");

// The layers, lowest first. `docs/design.md` describes them, and states the numbered rules that
// comments cite. Layers 0 to 5 hold no statics, and `loom-tests` compiles them as they are.

// 0: foundations
mod class;
mod geometry;
mod os;
mod poison;
mod sync;

// 1: the primitive protocols
mod bitmap;
mod ledger;
mod markers;
mod stack;
mod state;

// 2: slabs
mod run;
mod segment;
mod slab;

// 3: who owns memory
mod huge;
mod registry;
mod supply;

// 4: finding free slots and empty slabs
mod bin;
mod recent;
mod scavenge;

// 5: heaps
mod cells;
mod heap;
mod pool;
mod upkeep;

// 6: the process
mod checked;
mod local;
mod prefetch;
mod raw;
mod resize;

// 7: the interfaces
mod boxed;
#[cfg(feature = "allocator-api2")]
mod collections;
mod control;
mod global;
mod ring;
mod stats;

pub use boxed::Box;
pub use control::{Reclaimer, set_soft_limit, trim};
pub use global::Granule;
pub use ring::{Full, Ring, RingError, RingStats};
pub use stats::{ClassStats, ClassUse, Stats, class_stats, stats};

#[cfg(test)]
mod refusal_tests;
