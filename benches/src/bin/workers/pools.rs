//! The speed workloads on the typed peers and the classic designs, which get their memory from
//! mimalloc.

use granule_benches::{contenders, worker};

#[global_allocator]
static ALLOC: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    worker::serve_workloads(&[contenders::TYPED_PEERS, contenders::CLASSIC])
}
