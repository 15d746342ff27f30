//! Property tests. Each has a process of its own, so that it can audit the whole heap.

#[macro_use]
#[path = "../common/harness.rs"]
#[allow(dead_code, reason = "other test binaries use the rest")]
mod harness;

#[path = "../api/block.rs"]
#[allow(dead_code, reason = "the interface tests use the rest")]
mod block;
mod random;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

fn main() {
    assert!(std::env::var_os("GRANULE_OPTIONS").is_none(), "the options could start a thread");
    harness::main([random::cases()]);
}
