//! Tests of what granule assumes of its host: the compiler, the C runtime, the loader and the OS.
//! Each runs in a process of its own.

#[macro_use]
#[path = "../common/harness.rs"]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "the Linux cases use the rest"))]
mod harness;
#[path = "../memory/scenarios/chain.rs"]
#[allow(dead_code, reason = "the memory tests use the rest")]
mod chain;
#[cfg(target_os = "linux")]
#[path = "../memory/scenarios/process.rs"]
#[allow(dead_code, reason = "the memory tests use the rest")]
mod process;

mod coroutines;
mod errno;
#[cfg(not(all(target_env = "musl", target_feature = "crt-static")))]
mod library;
#[cfg(target_os = "linux")]
mod markers;
mod migration;
#[cfg(target_os = "linux")]
mod purge;
#[cfg(target_os = "linux")]
mod sandbox;
mod shortage;
#[cfg(target_os = "linux")]
mod stalls;
#[cfg(all(unix, target_arch = "x86_64"))]
mod unwinder;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

/// Starts this case afresh with a variable set, unless it has that value already.
#[cfg(target_os = "linux")]
fn restart_with(variable: &str, value: &std::ffi::OsStr) {
    use std::os::unix::process::CommandExt;
    use std::{env, process::Command};

    if env::var_os(variable).as_deref() != Some(value) {
        panic!("{}", Command::new(env::current_exe().unwrap()).env(variable, value).exec());
    }
}

fn main() {
    harness::main([
        coroutines::cases(),
        errno::cases(),
        #[cfg(not(all(target_env = "musl", target_feature = "crt-static")))]
        library::cases(),
        #[cfg(target_os = "linux")]
        markers::cases(),
        #[cfg(target_os = "linux")]
        purge::cases(),
        shortage::cases(),
        #[cfg(target_os = "linux")]
        stalls::cases(),
        #[cfg(all(unix, target_arch = "x86_64"))]
        unwinder::cases(),
    ]);
}
