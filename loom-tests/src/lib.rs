//! granule's layers up to the fast paths, compiled from the shipped files against loom and a model of the OS.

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

#[path = "../../src/pages/mod.rs"]
pub mod pages;

#[path = "../../src/heap/mod.rs"]
pub mod heap;

#[path = "../../src/reclaim/mod.rs"]
pub mod reclaim;

#[path = "../../src/ring/mod.rs"]
pub mod ring;

pub mod global;

#[path = "../../src/profiler/bucket.rs"]
pub mod bucket;
