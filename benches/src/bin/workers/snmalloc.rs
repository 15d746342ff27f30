//! The speed workloads on snmalloc.

use granule_benches::{contenders, worker};

#[global_allocator]
static ALLOC: snmalloc_rs::SnMalloc = snmalloc_rs::SnMalloc;

fn main() -> std::process::ExitCode {
    worker::serve_workloads(&[contenders::GLOBAL])
}
