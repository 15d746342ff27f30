//! Heaps: what each thread allocates from, and who may touch one.
//!
//! A thread *leases* a heap for as long as it lives, and is then its *owner*. The heap's *stock* is the
//! memory that it has set aside: for each class a stack of slots and a slab that it is sweeping, and a
//! few large blocks. This layer reads no clock and purges nothing.

mod blocks;
mod bulk;
mod fields;
mod gate;
mod glance;
mod meter;
mod next_slab;
mod owner;
mod refill;
mod registry;
mod stack;
mod visit;
mod word;

pub use fields::Heap;
pub use meter::Meter;
pub use next_slab::Reach;
#[allow(unused_imports, reason = "only the loom models name `Entered`")]
pub use owner::{Entered, Owner};
pub use registry::{Bookmark, Registry};
pub use visit::Fences;
#[allow(unused_imports, reason = "only the profiler needs `WORDS`")]
pub use word::{WORDS, word_for};
