//! The one background thread that `GRANULE_OPTIONS` may ask for, in the process and in its forked
//! workers. It reclaims memory, and writes the dumps that a signal or a period calls for.
//!
//! A forked child inherits no thread, and most children only go on to `exec`. So a child starts its
//! reclaimer once it has shown itself to be a worker, from the *tick hook*: a function that the allocator
//! calls now and then at the end of an allocation. Whoever called the allocator may hold any lock, so the
//! hook takes none, and starts the thread by [`start::spawn`].

#[cfg(feature = "profile")]
use super::dumps::Dumps;
use crate::config::WORKER_AFTER;
use crate::global;
use crate::sys::{os, start};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use core::time::Duration;
use std::sync::OnceLock;

/// The settings that need something done after the library has been loaded.
#[derive(Default)]
pub struct Jobs {
    /// The reclaimer's period.
    pub reclaimer: Option<Duration>,
    #[cfg(feature = "profile")]
    pub dumps: Dumps,
}

static JOBS: OnceLock<Jobs> = OnceLock::new();

// A child's fork handler writes these three while the child has one thread.
/// The id of the forked child that has yet to start its thread, or zero. A grandchild made by `vfork`
/// shares this memory but has another id, and must start no thread.
static WAITING_CHILD: AtomicU32 = AtomicU32::new(0);
static USED_AT_FORK: AtomicUsize = AtomicUsize::new(0);
static FORKED_AT_MS: AtomicU64 = AtomicU64::new(0);

impl Jobs {
    /// Starts the jobs, if there are any. The loader's call does this once.
    pub fn begin(self) {
        let jobs = JOBS.get_or_init(|| self);
        let has_dumps = cfg_select! {
            feature = "profile" => jobs.dumps.begin(at_exit),
            _ => false,
        };
        if has_dumps || jobs.reclaimer.is_some() {
            start::stay_loaded();
            start::in_forked_children(forked);
            jobs.begin_in_process(false);
        }
    }

    fn begin_in_process(&'static self, is_forked: bool) {
        // An idle child must answer a signal too, so dumps cannot wait for it to allocate.
        let is_polled = cfg_select! {
            feature = "profile" => self.dumps.begin_in_process(is_forked),
            _ => false,
        };
        if is_polled || self.reclaimer.is_some() {
            start::watch_this_thread();
            if is_forked && !is_polled {
                USED_AT_FORK.store(used_bytes(), Relaxed);
                FORKED_AT_MS.store(os::now_ms(), Relaxed);
                WAITING_CHILD.store(std::process::id(), Relaxed);
            } else {
                self.spawn();
            }
        }
        global::set_tick_hook(Some(at_tick));
    }

    fn spawn(&'static self) {
        if let Err(error) = start::spawn(|| self.work()) {
            start::complain(format_args!("GRANULE_OPTIONS: could not start a thread: {error}"));
        }
    }

    /// The thread's loop. It ends after the program's last thread, or the process could never exit.
    fn work(&self) {
        #[cfg(feature = "profile")]
        let mut since = std::time::Instant::now();
        while start::program_has_threads() {
            let sleep = self.reclaimer.map_or(Duration::MAX, global::tidy);
            #[cfg(feature = "profile")]
            let sleep = self.dumps.until_poll(since).min(sleep);
            std::thread::sleep(sleep);
            #[cfg(feature = "profile")]
            self.dumps.poll(&mut since);
        }
    }
}

#[cfg(feature = "profile")]
extern "C" fn at_exit() {
    JOBS.get().inspect(|jobs| jobs.dumps.write_at_exit());
}

extern "C" fn forked() {
    os::keeping_errno(|| JOBS.get().inspect(|jobs| jobs.begin_in_process(true)));
}

/// The tick hook. It takes itself off once it has nothing left to wait for.
fn at_tick() {
    let Some(jobs) = JOBS.get() else { return };
    os::keeping_errno(|| {
        let child = WAITING_CHILD.load(Relaxed);
        if child != 0
            && is_worker()
            && child == std::process::id()
            && WAITING_CHILD.swap(0, Relaxed) == child
        {
            jobs.spawn();
        }
        #[cfg(feature = "profile")]
        if jobs.dumps.watch_limit() {
            return;
        }
        if WAITING_CHILD.load(Relaxed) == 0 {
            global::set_tick_hook(None);
        }
    });
}

fn is_worker() -> bool {
    let (bytes, ms) = WORKER_AFTER;
    os::now_ms().wrapping_sub(FORKED_AT_MS.load(Relaxed)) >= ms
        || used_bytes().abs_diff(USED_AT_FORK.load(Relaxed)) >= bytes
}

/// Committed bytes that are not free. These grow even in a child that reuses its parent's free memory.
fn used_bytes() -> usize {
    let stats = global::stats();
    stats.committed_bytes.saturating_sub(stats.purgeable_bytes)
}
