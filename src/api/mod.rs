//! The public interfaces.

#[cfg(feature = "allocator-api2")]
mod allocator;
pub mod boxed;
pub mod control;
pub mod global;
pub mod ring;
pub mod stats;
