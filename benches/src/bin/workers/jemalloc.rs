//! The speed workloads on jemalloc.

use granule_benches::{contenders, worker};

#[global_allocator]
static ALLOC: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    worker::serve_workloads(&[contenders::GLOBAL])
}
