//! The whole programs and the memory measurements on rusty_alloc.

mod serve;

#[global_allocator]
static ALLOC: rusty_alloc_api::RustyAlloc = rusty_alloc_api::RustyAlloc;

fn main() -> std::process::ExitCode {
    serve::main(|| ())
}
