//! The whole programs and the memory measurements on snmalloc.

mod serve;

#[global_allocator]
static ALLOC: snmalloc_rs::SnMalloc = snmalloc_rs::SnMalloc;

fn main() -> std::process::ExitCode {
    serve::main(|| ())
}
