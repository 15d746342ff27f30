//! The whole programs and the memory measurements on jemalloc.

mod serve;

#[global_allocator]
static ALLOC: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    serve::main(|| ())
}
