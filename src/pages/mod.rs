//! The source of pages: segments, their free slabs, large and huge blocks, and the count of them all.
//!
//! This layer makes the system calls that map, commit and purge. It never decides when to purge.

#[cfg(feature = "c")]
pub mod atlas;
mod bitmap;
mod budget;
mod commit;
mod holes;
mod huge;
mod large;
mod mapping;
mod segment;
mod supply;

pub use bitmap::Kind;
pub use budget::{Budget, Use};
pub use huge::HugeBlocks;
pub use large::{Large, Series};
pub use mapping::Mapping;
pub use segment::{Segment, Span};
pub use supply::{Supply, Want};
