//! Tests of what an operator uses: `GRANULE_OPTIONS` and the profiler. Each runs in a process of its own.

#[macro_use]
#[path = "../common/harness.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod harness;

#[cfg(feature = "profile")]
mod accounts;
#[cfg(feature = "profile")]
mod estimates;
#[cfg(feature = "profile")]
mod labels;
mod options;
#[cfg(feature = "profile")]
mod pprof;
#[cfg(feature = "profile")]
mod profiler;
#[cfg(feature = "profile")]
mod stacks;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

fn main() {
    harness::main([
        options::cases(),
        #[cfg(feature = "profile")]
        accounts::cases(),
        #[cfg(feature = "profile")]
        estimates::cases(),
        #[cfg(feature = "profile")]
        profiler::cases(),
        #[cfg(feature = "profile")]
        labels::cases(),
        #[cfg(feature = "profile")]
        stacks::cases(),
    ]);
}
