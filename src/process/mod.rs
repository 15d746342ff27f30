//! The one pool of the process, each thread's heap in it, and allocation by layout.
//!
//! The interfaces use only what is exported here.

#[cfg(feature = "c")]
pub mod bare;
mod bulk;
mod census;
mod checked;
mod control;
mod free;
mod resize;
mod ring;
mod route;
#[cfg_attr(not(feature = "profile"), path = "sampling_off.rs")]
mod sampling;
mod thread;

pub use crate::ring::{RawBounded, RawRing};
pub use bulk::{alloc_bulk, dealloc_bulk};
pub use census::{block_use, class_use};
pub use control::{over_limit, set_huge_pages, set_limit, set_purge_delay, stats, tidy, trim};
pub use free::dealloc;
pub use resize::realloc;
pub use ring::{new_bounded, new_ring, ring_alloc};
pub use route::{alloc, alloc_zeroed};
#[cfg(feature = "profile")]
pub use sampling::set_sampling;

#[cfg(test)]
mod refusal_tests;
