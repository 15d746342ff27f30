//! granule and the dynamic loader. The library is `plugin.rs`.

use std::path::PathBuf;
use std::sync::Barrier;
use std::{env, thread};

use libloading::Library;

use crate::chain::MIB;
use crate::harness::at_most;

cases! {
    coroutines_migrate_with_boxes,
    coroutines_migrate_with_a_ring,
    coroutines_migrate_with_the_global_allocator,
    is_unloaded_by_the_thread_that_used_it,
    is_unloaded_while_a_thread_that_used_it_runs if needs_no_destructor,
    short_threads_leak_no_heaps,
    #[cfg(all(target_os = "linux", not(feature = "c")))]
    short_threads_leak_no_heaps_without_robust_lists if crate::sandbox::can_filter_system_calls,
    #[cfg(target_os = "linux")]
    constructor_waits_for_a_first_allocation_in_the_executable,
    #[cfg(target_os = "linux")]
    constructor_waits_for_a_first_allocation_in_the_library if needs_no_destructor,
}

/// False under an emulator without robust mutexes, where a library has to use Rust's destructor.
fn needs_no_destructor() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the call writes one word to each.
    return unsafe { libc::syscall(libc::SYS_get_robust_list, 0, &mut 0_usize, &mut 0_usize) == 0 };
    #[cfg(not(target_os = "linux"))]
    true
}

struct Plugin(Library);

impl Plugin {
    fn path() -> PathBuf {
        let (test, name) = (env::current_exe().unwrap(), libloading::library_filename("plugin"));
        let mut paths = test.ancestors().map(|folder| folder.join("examples").join(&name));
        let path = paths.find(|path| path.exists());
        path.expect("run `cargo build --profile test --example plugin` first")
    }

    fn load() -> Self {
        // SAFETY: the plugin's constructor calls nothing but what a test here has asked for.
        Self(unsafe { Library::new(Self::path()) }.unwrap())
    }

    fn unload(self) {
        self.0.close().unwrap();
    }

    /// Calls one of the exports that only return a number.
    fn figure(&self, name: &str) -> usize {
        // SAFETY: every export but `boxed_sum` has this type.
        unsafe { self.0.get::<extern "C" fn() -> usize>(name.as_bytes()) }.unwrap()()
    }

    fn allocate(&self) {
        // SAFETY: the export has this type.
        let boxed_sum = unsafe { self.0.get::<extern "C" fn(u64) -> u64>(b"boxed_sum") }.unwrap();
        assert_eq!(boxed_sum(100), 4950);
    }
}

fn coroutines_migrate_with_boxes() {
    assert_eq!(Plugin::load().figure("spoiled_boxes"), 0);
}

fn coroutines_migrate_with_a_ring() {
    assert_eq!(Plugin::load().figure("spoiled_ring_boxes"), 0);
}

fn coroutines_migrate_with_the_global_allocator() {
    assert_eq!(Plugin::load().figure("spoiled_global_boxes"), 0);
}

fn is_unloaded_by_the_thread_that_used_it() {
    let user = || {
        let plugin = Plugin::load();
        plugin.allocate();
        plugin.unload();
    };
    (0..20).for_each(|_| thread::spawn(user).join().unwrap());
}

fn is_unloaded_while_a_thread_that_used_it_runs() {
    /// Only glibc promises to unmap a library.
    const UNMAPS: bool = cfg!(all(target_os = "linux", target_env = "gnu"));
    let is_mapped = || std::fs::read_to_string("/proc/self/maps").unwrap().contains("libplugin");
    for _ in 0..20 {
        let (plugin, step) = (std::sync::Mutex::new(Some(Plugin::load())), Barrier::new(2));
        assert!(!UNMAPS || is_mapped());
        let stayed = thread::scope(|scope| {
            let user = scope.spawn(|| {
                plugin.lock().unwrap().as_ref().unwrap().allocate();
                step.wait(); // The thread has a heap in the library.
                step.wait(); // The library is gone.
            });
            step.wait();
            plugin.lock().unwrap().take().unwrap().unload();
            let stayed = UNMAPS && is_mapped();
            step.wait();
            user.join().unwrap();
            stayed
        });
        assert!(!stayed, "the library is still mapped");
    }
}

fn short_threads_leak_no_heaps() {
    let plugin = Plugin::load();
    let committed_after = |threads| {
        for _ in 0..threads {
            // Unlike the end of the scope, a join waits for the thread's destructors.
            thread::scope(|scope| scope.spawn(|| plugin.allocate()).join().unwrap());
        }
        plugin.figure("committed_bytes") as f64 / MIB as f64
    };
    let warm = committed_after(20);
    at_most("MiB gained over 2,000 threads", committed_after(2000) - warm, 1.0);
    at_most("heaps", plugin.figure("heaps") as f64, 4.0);
}

/// The C library ignores this refusal, and its robust mutexes then report no thread's death. A library
/// that may be `malloc` cannot fall back on Rust's destructor, which allocates.
#[cfg(all(target_os = "linux", not(feature = "c")))]
fn short_threads_leak_no_heaps_without_robust_lists() {
    crate::sandbox::skip_call(libc::SYS_set_robust_list, None, libc::EPERM);
    short_threads_leak_no_heaps();
}

#[cfg(target_os = "linux")]
use constructor::*;

/// `dlopen` holds the loader's lock while a constructor runs, so a thread for which the constructor
/// waits must get by without that lock.
#[cfg(target_os = "linux")]
mod constructor {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    use super::*;
    use crate::chain::Chain;
    use crate::harness::eventually;
    use crate::process::bare_threads;

    type BoxedSum = extern "C" fn(u64) -> u64;

    static ALLOCATED: AtomicBool = AtomicBool::new(false);

    /// The thread is a bare one, since std's own threads take the loader's lock.
    fn wait_for_a_thread(allocate: impl Fn() + Sync) {
        let body = || {
            allocate();
            ALLOCATED.store(true, Relaxed);
        };
        bare_threads::<1, _, _>(body, || {
            let is_done = || ALLOCATED.load(Relaxed);
            assert!(eventually(Duration::from_millis(1), is_done), "the thread is deadlocked");
        });
    }

    fn load_and_call(callback: extern "C" fn(BoxedSum)) {
        let address = (callback as *const ()).expose_provenance();
        // SAFETY: this process has one thread. The alarm only ends it, should a join hang.
        unsafe {
            env::set_var("GRANULE_TEST_ON_LOAD", address.to_string());
            libc::alarm(60);
        }
        let _plugin = Plugin::load();
        assert!(ALLOCATED.load(Relaxed), "the constructor did not run");
    }

    pub fn constructor_waits_for_a_first_allocation_in_the_executable() {
        extern "C" fn callback(_: BoxedSum) {
            wait_for_a_thread(|| drop(Chain::from_iter([48, 5000, MIB])));
        }
        load_and_call(callback);
    }

    pub fn constructor_waits_for_a_first_allocation_in_the_library() {
        extern "C" fn callback(boxed_sum: BoxedSum) {
            wait_for_a_thread(|| assert_eq!(boxed_sum(100), 4950));
        }
        load_and_call(callback);
    }
}
