#![doc = include_str!("../README.md")]

#[cfg(not(all(any(target_os = "linux", target_os = "macos", windows), target_has_atomic = "64")))]
compile_error!("granule supports Linux, macOS and Windows, on processors with 64-bit atomics");

mod config;

mod types;

mod sys;

mod class;

mod slab;

mod backend;

mod record;

mod pool;

mod heap;

mod ring;

mod process;

mod api;

pub use api::boxed::Box;
pub use api::control::{Reclaimer, set_soft_limit, trim};
pub use api::global::Granule;
pub use api::ring::{Full, Ring};
pub use api::stats::{ClassStats, class_stats, stats};
pub use types::{ClassUse, RingError, RingStats, Stats};
