//! What `global` exports, on top of the system's allocator: for Miri, and for targets on which
//! granule cannot map memory.
//!
//! It needs no clock, no second thread and no atomic wider than a pointer.

mod counts;
mod ring;
mod route;
#[path = "../ring/semaphore.rs"]
#[allow(dead_code, reason = "a free here finds its ring under a lock, and needs only `leave`")]
mod semaphore;
mod slots;
#[path = "../ring/wakers.rs"]
mod wakers;

#[cfg(feature = "profile")]
pub use crate::profiler::set_sampling;
pub use counts::*;
pub use ring::{RawBounded, RawRing, new_bounded, new_ring, ring_alloc};
pub use route::{alloc, alloc_bulk, alloc_zeroed, dealloc, dealloc_bulk, realloc};
pub use semaphore::MAX_PLACES;
