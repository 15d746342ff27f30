//! The whole programs and the memory measurements on the system's allocator.

mod serve;

#[global_allocator]
static ALLOC: std::alloc::System = std::alloc::System;

fn main() -> std::process::ExitCode {
    serve::main(|| ())
}
