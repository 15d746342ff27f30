//! The one pool of the process, each thread's heap in it, and allocation by layout.
//!
//! The interfaces use only what is exported here. The functions that the fast paths call are `extern "C"`,
//! which cannot unwind. An allocator must not, and a caller that knows so need not keep its values in
//! memory for a landing pad.

#![allow(improper_ctypes_definitions, reason = "only Rust calls these functions")]

#[cfg(feature = "c")]
pub mod bare;
mod bulk;
mod checked;
mod control;
mod fast;
mod free;
mod resize;
mod ring;
#[cfg_attr(not(feature = "profile"), path = "sampling_off.rs")]
mod sampling;
mod slow;
mod thread;
mod tick;

pub use crate::ring::semaphore::MAX_PLACES;
pub use crate::ring::{RawBounded, RawRing};
pub use bulk::{alloc_bulk, dealloc_bulk};
pub use control::*;
pub use fast::{alloc, alloc_zeroed, dealloc};
pub use resize::realloc;
pub use ring::{new_bounded, new_ring, ring_alloc};
#[cfg(feature = "profile")]
pub use sampling::set_sampling;
pub use thread::thread_allocated_bytes;
pub use tick::set_tick_hook;

#[cfg(test)]
mod refusal_tests;
