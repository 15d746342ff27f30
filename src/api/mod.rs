//! The public interfaces.

#[cfg(feature = "allocator-api2")]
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

use core::alloc::Layout;
use core::num::NonZeroUsize;
use core::ptr::NonNull;

/// An aligned pointer for a layout of size zero.
#[inline(always)]
fn dangling(layout: Layout) -> NonNull<u8> {
    NonNull::without_provenance(NonZeroUsize::new(layout.align()).unwrap_or(NonZeroUsize::MIN))
}
