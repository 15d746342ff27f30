//! The speed workloads on rusty_alloc.

use granule_benches::{contenders, worker};

#[global_allocator]
static ALLOC: rusty_alloc_api::RustyAlloc = rusty_alloc_api::RustyAlloc;

fn main() -> std::process::ExitCode {
    worker::serve_workloads(&[contenders::GLOBAL])
}
