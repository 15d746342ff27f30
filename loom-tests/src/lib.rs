//! granule's layers up to the ring, compiled from the shipped files against loom and a model of the OS.

#![cfg(not(test))]
#![allow(clippy::modulo_one, reason = "some sizes are one here")]

#[path = "../../src/config.rs"]
pub mod config;

#[path = "../../src/types.rs"]
pub mod types;

pub mod sys;

#[path = "../../src/class.rs"]
pub mod class;

#[path = "../../src/slab/mod.rs"]
pub mod slab;

#[path = "../../src/backend/mod.rs"]
pub mod backend;

#[path = "../../src/record/mod.rs"]
pub mod record;

#[path = "../../src/pool/mod.rs"]
pub mod pool;

#[path = "../../src/heap.rs"]
pub mod heap;

#[path = "../../src/gate.rs"]
pub mod gate;

#[path = "../../src/ring/mod.rs"]
pub mod ring;

#[path = "../../src/profiler/bucket.rs"]
pub mod bucket;
