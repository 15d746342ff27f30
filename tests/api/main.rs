//! Tests of the public interface that can share a process. They run on every platform.

mod block;
mod bounded;
mod boxed;
mod collections;
mod layouts;
mod ring;
#[cfg(feature = "serde")]
mod serde;
mod sharing;
mod stress;
mod thread_counter;
mod thread_exit;

use std::sync::Arc;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

/// Counts values that have not been dropped.
#[derive(Clone, Default)]
struct Tally(Arc<()>);

impl Tally {
    /// How many clones of this one are alive.
    fn alive(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

fn address<T: ?Sized>(boxed: &granule::Box<T>) -> usize {
    std::ptr::from_ref::<T>(boxed).addr()
}
