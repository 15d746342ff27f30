//! Measuring and controlling this process, without calling the global allocator.

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;
use std::{array, hint, mem, ptr, thread};

use super::chain::{MIB, pause};

/// The figure after `key` in a file of `/proc` that counts in KiB, in bytes.
fn proc_bytes(path: &str, key: &str) -> f64 {
    let mut buffer = [0; 8192];
    let len = File::open(path).unwrap().read(&mut buffer).unwrap();
    let (_, rest) = str::from_utf8(&buffer[..len]).unwrap().split_once(key).unwrap();
    1024.0 * rest.split_whitespace().next().unwrap().parse::<f64>().unwrap()
}

/// Counted from the page tables; the counters in `status` lag behind them.
fn anonymous_bytes() -> f64 {
    proc_bytes("/proc/self/smaps_rollup", "Anonymous:")
}

/// Resident memory above a starting point, program text aside.
pub struct Resident(f64);

impl Resident {
    /// Takes the present as zero.
    pub fn start() -> Self {
        Self(anonymous_bytes())
    }

    /// The present figure in bytes.
    pub fn bytes(&self) -> f64 {
        anonymous_bytes() - self.0
    }

    /// The present figure in MiB.
    pub fn mib(&self) -> f64 {
        self.bytes() / MIB as f64
    }

    /// The highest figure so far, in MiB.
    pub fn peak_mib(&self) -> f64 {
        let status = |key| proc_bytes("/proc/self/status", key);
        let peak = status("VmHWM:") - status("RssFile:") - self.0;
        peak.max(self.bytes()) / MIB as f64
    }
}

fn usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: `rusage` is all integers, and the call only fills it in.
    unsafe {
        let mut usage = mem::zeroed();
        assert_eq!(libc::getrusage(who, &mut usage), 0);
        usage
    }
}

/// How many page faults the process takes during `work`.
pub fn page_faults(work: impl FnOnce()) -> f64 {
    let before = usage(libc::RUSAGE_SELF);
    work();
    let after = usage(libc::RUSAGE_SELF);
    (after.ru_minflt - before.ru_minflt + after.ru_majflt - before.ru_majflt) as f64
}

/// The CPU time of this process, and of the children that it has waited for.
#[allow(dead_code, reason = "only the benchmarks time anything")]
pub fn cpu_time_with_children() -> Duration {
    let usages = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].map(usage);
    let times = usages.iter().flat_map(|usage| [usage.ru_utime, usage.ru_stime]);
    times.map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000)).sum()
}

/// The CPU time of this thread, to which being preempted adds nothing.
#[allow(dead_code, reason = "only the benchmarks time anything")]
pub fn thread_cpu_time() -> Duration {
    // SAFETY: `timespec` is all integers, and the call only fills it in.
    let time = unsafe {
        let mut time = mem::zeroed();
        assert_eq!(libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time), 0);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// MiB that this process stops sharing with the other side of a fork, or adds, during `work`.
pub fn copied_mib(work: impl FnOnce()) -> f64 {
    let private = || proc_bytes("/proc/self/smaps_rollup", "Private_Dirty:");
    let before = private();
    work();
    (private() - before) / MIB as f64
}

/// Runs `work` with the whole address space limited to `bytes`.
pub fn with_address_limit<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    with_limit(libc::RLIMIT_AS as _, bytes, work)
}

/// Runs `work` with the private, writable mappings limited to `bytes`.
pub fn with_data_limit<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    with_limit(libc::RLIMIT_DATA as _, bytes, work)
}

/// The C libraries disagree about the type of `resource`.
fn with_limit<R>(resource: u8, bytes: usize, work: impl FnOnce() -> R) -> R {
    // SAFETY: `rlimit` is all integers, and the call only fills it in.
    let usual = unsafe {
        let mut usual: libc::rlimit = mem::zeroed();
        assert_eq!(libc::getrlimit(resource.into(), &mut usual), 0);
        usual
    };
    let set = |rlim_cur| {
        let limit = libc::rlimit { rlim_cur, ..usual };
        // SAFETY: the call only reads `limit`.
        assert_eq!(unsafe { libc::setrlimit(resource.into(), &limit) }, 0);
    };
    set(bytes as libc::rlim_t);
    let result = work();
    set(usual.rlim_cur);
    result
}

/// Runs `work` in a forked child. False if the child panicked, crashed or hung.
pub fn succeeds_after_fork(work: impl FnOnce()) -> bool {
    const HUNG_AFTER_SECONDS: u32 = 10;
    succeeded(fork(|| {
        // SAFETY: `alarm` has no preconditions.
        unsafe { libc::alarm(HUNG_AFTER_SECONDS) };
        work();
    }))
}

/// Runs `work` in a forked child, whose worst pause then counts as this process's.
pub fn measure_in_child(work: impl FnOnce() -> f64) -> f64 {
    let (mut reader, mut writer) = io::pipe().unwrap();
    assert!(succeeded(fork(|| {
        let numbers = [work(), pause::worst().as_secs_f64()];
        writer.write_all(numbers.map(f64::to_ne_bytes).as_flattened()).unwrap();
    })));
    let mut numbers = [[0; 8]; 2];
    reader.read_exact(numbers.as_flattened_mut()).unwrap();
    let [figure, worst_pause] = numbers.map(f64::from_ne_bytes);
    pause::note(Duration::from_secs_f64(worst_pause));
    figure
}

/// Runs `work` in this process, while a forked child does nothing but share its memory.
pub fn beside_a_child(work: impl FnOnce() -> f64) -> f64 {
    let (mut reader, writer) = io::pipe().unwrap();
    let mut writer = Some(writer);
    // The read returns once both processes have closed their end.
    let child = fork(|| {
        writer = None;
        assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    });
    let figure = work();
    drop(writer);
    assert!(succeeded(child));
    figure
}

/// Starts a child that runs `work` and exits.
fn fork(work: impl FnOnce()) -> libc::pid_t {
    // SAFETY: the child runs only `work`, whose safety after a fork is what is being tested, and
    // leaves without returning into the parent's code.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::_exit(panic::catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        child
    }
}

/// Waits for a child, and says whether it exited without an error.
fn succeeded(child: libc::pid_t) -> bool {
    let mut status = 0;
    // SAFETY: the call only fills in `status`.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    status == 0
}

/// Runs `body` on each of `N` bare threads and `meanwhile` on this one, then joins them.
///
/// Unlike std's threads, these do not call the allocator before `body` does, and their stacks are
/// resident by then. So what a thread costs from there on is the allocator's doing.
pub fn bare_threads<const N: usize, F: Fn() + Sync, R>(
    body: F,
    meanwhile: impl FnOnce() -> R,
) -> R {
    #[inline(never)]
    fn touch_stack() {
        hint::black_box(&mut [1_u8; 16 * 1024]);
    }

    extern "C" fn start<F: Fn()>(body: *mut c_void) -> *mut c_void {
        touch_stack();
        // SAFETY: `body` points at an `F` that outlives this thread.
        unsafe { (*body.cast::<F>())() };
        ptr::null_mut()
    }

    struct Joined(libc::pthread_t);

    impl Drop for Joined {
        fn drop(&mut self) {
            if thread::panicking() {
                // The thread may be waiting for this one, and it borrows from this stack.
                std::process::abort();
            }
            // SAFETY: the thread is joinable, and is joined only here.
            assert_eq!(unsafe { libc::pthread_join(self.0, ptr::null_mut()) }, 0);
        }
    }

    let body = ptr::from_ref(&body).cast_mut().cast();
    // SAFETY: the attributes are initialised before use, and `Joined` keeps `body` alive enough.
    let _threads: [Joined; N] = array::from_fn(|_| unsafe {
        let (mut id, mut attributes) = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, 256 * 1024);
        assert_eq!(libc::pthread_create(&mut id, &attributes, start::<F>, body), 0);
        libc::pthread_attr_destroy(&mut attributes);
        Joined(id)
    });
    meanwhile()
}
