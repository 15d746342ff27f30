//! The speed workloads on mimalloc.

use granule_benches::{contenders, worker};

#[global_allocator]
static ALLOC: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    worker::serve_workloads(&[contenders::GLOBAL])
}
