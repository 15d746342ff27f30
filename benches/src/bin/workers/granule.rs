//! The speed workloads on granule.

use granule_benches::{contenders, worker};

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

fn main() -> std::process::ExitCode {
    worker::serve_workloads(&[contenders::GLOBAL, contenders::GRANULE])
}
