//! The speed workloads on the system's allocator.

use granule_benches::{contenders, worker};

#[global_allocator]
static ALLOC: std::alloc::System = std::alloc::System;

fn main() -> std::process::ExitCode {
    worker::serve_workloads(&[contenders::GLOBAL])
}
