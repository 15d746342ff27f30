//! The public interfaces.

mod allocator;
pub mod bounded;
pub mod boxed;
#[cfg(all(feature = "c", not(granule_fallback)))]
pub mod c;
pub mod container;
pub mod control;
pub mod global;
#[cfg(not(granule_fallback))]
mod options;
#[cfg(feature = "profile")]
pub mod profile;
pub mod ring;
pub mod stats;
