//! Layers 0 to 5 of granule, compiled from the shipped files against loom and a model of the OS.

#![cfg(not(test))]

pub mod os;

#[path = "../../src/bin.rs"]
pub mod bin;
#[path = "../../src/bitmap.rs"]
pub mod bitmap;
#[path = "../../src/cells.rs"]
pub mod cells;
#[path = "../../src/class.rs"]
pub mod class;
#[path = "../../src/geometry.rs"]
pub mod geometry;
#[path = "../../src/heap.rs"]
pub mod heap;
#[path = "../../src/huge.rs"]
pub mod huge;
#[path = "../../src/ledger.rs"]
pub mod ledger;
#[path = "../../src/markers/mod.rs"]
pub mod markers;
#[path = "../../src/poison.rs"]
pub mod poison;
#[path = "../../src/pool.rs"]
pub mod pool;
#[path = "../../src/prefetch.rs"]
pub mod prefetch;
#[path = "../../src/recent.rs"]
pub mod recent;
#[path = "../../src/registry.rs"]
pub mod registry;
#[path = "../../src/run.rs"]
pub mod run;
#[path = "../../src/scavenge.rs"]
pub mod scavenge;
#[path = "../../src/segment.rs"]
pub mod segment;
#[path = "../../src/slab/mod.rs"]
pub mod slab;
#[path = "../../src/stack.rs"]
pub mod stack;
#[path = "../../src/state.rs"]
pub mod state;
#[path = "../../src/supply.rs"]
pub mod supply;
#[path = "../../src/sync.rs"]
pub mod sync;
#[path = "../../src/upkeep.rs"]
pub mod upkeep;
