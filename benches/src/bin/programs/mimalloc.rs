//! The whole programs and the memory measurements on mimalloc.

mod serve;

#[global_allocator]
static ALLOC: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    serve::main(|| ())
}
