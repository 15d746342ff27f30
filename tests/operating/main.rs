//! Tests of what an operator uses: `GRANULE_OPTIONS` and the profiler. Each runs in a process of its own.

#[macro_use]
#[path = "../common/harness.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod harness;

mod options;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

fn main() {
    harness::main([options::cases()]);
}
