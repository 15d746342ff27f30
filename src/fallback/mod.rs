//! What `process` exports, on top of the system's allocator: for Miri, and for targets on which
//! granule cannot map memory.
//!
//! It needs no clock, no second thread and no atomic wider than a pointer.

mod counts;
#[cfg(feature = "profile")]
mod profile;
mod ring;
mod route;
mod slots;

pub use counts::*;
#[cfg(feature = "profile")]
pub use profile::{dump_profile, set_sampling};
pub use ring::{RawBounded, RawRing, new_bounded, new_ring, ring_alloc};
pub use route::{alloc, alloc_bulk, alloc_zeroed, dealloc, dealloc_bulk, realloc};
