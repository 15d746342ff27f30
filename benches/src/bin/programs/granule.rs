//! The whole programs and the memory measurements on granule.

mod serve;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

fn main() -> std::process::ExitCode {
    serve::main(|| _ = granule::trim())
}
