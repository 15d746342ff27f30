#![doc = include_str!("../README.md")]
#![cfg_attr(
    target_os = "android",
    allow(clippy::missing_const_for_thread_local, reason = "it fires on ones that are const")
)]

// The layers, lowest first. Each imports only those before it. `docs/design.md` describes them, and
// states the numbered rules that comments cite.

#[cfg_attr(granule_fallback, allow(dead_code))]
mod config;

mod types;

#[cfg(not(granule_fallback))]
mod sys;

#[cfg_attr(granule_fallback, allow(dead_code))]
mod class;

#[cfg(not(granule_fallback))]
mod slab;

#[cfg(not(granule_fallback))]
mod pages;

#[cfg(not(granule_fallback))]
mod heap;

#[cfg(not(granule_fallback))]
mod reclaim;

#[cfg(not(granule_fallback))]
mod ring;

#[cfg(feature = "profile")]
#[cfg_attr(granule_fallback, path = "fallback/profile.rs")]
mod profiler;

#[cfg_attr(granule_fallback, path = "fallback/mod.rs")]
mod global;

mod api;

pub use api::bounded::BoundedRing;
pub use api::boxed::{Box, OutOfMemory};
#[cfg(all(feature = "c", not(granule_fallback)))]
#[doc(hidden)]
pub use api::c;
pub use api::container::container_limit;
pub use api::control::{
    Reclaimer, excess_bytes, over_limit, set_huge_pages, set_purge_delay, set_soft_limit, trim,
};
pub use api::global::Granule;
#[cfg(feature = "profile")]
pub use api::profile;
pub use api::ring::{Full, Ring};
pub use api::stats::{
    ClassStats, allocated_bytes, audit, class_stats, stats, thread_allocated_bytes,
};
pub use types::{BlockUse, ClassUse, HugePages, RingError, RingStats, Stats};
