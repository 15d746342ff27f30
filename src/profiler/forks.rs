//! Keeping `fork` apart from the profiler's work.
//!
//! That work takes locks: the tables', the labels' and the symbolizer's. A child that inherited one
//! from another thread would wait for ever. So the work is done in *sections*, and a fork closes them
//! and waits until they are empty. Neither side can deadlock. A sample that finds its section closed
//! is skipped, other work gives up waiting after a while, and so does a fork, in which case the child's
//! section stays closed.

use crate::config::DUMP_WAIT_MS;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;
use std::time::Instant;
use std::{io, thread};

/// Unwinding, and any use of the tables or of the labels' names.
pub static SAMPLES: Section = Section(AtomicU64::new(0));
/// Dumps. They are slow, and so a fork waits for them first, while samples go on.
pub static DUMPS: Section = Section(AtomicU64::new(0));

/// The threads inside, plus [`FORK`] for each fork under way, plus perhaps [`BROKEN`]. Leaving is
/// Release and a fork's look Acquire, so that the child sees the work as done.
pub struct Section(AtomicU64);

const FORK: u64 = 1 << 32;
/// A thread was inside as this process was forked.
const BROKEN: u64 = 1 << 63;

/// Shows that a thread is inside a section.
pub struct Pass(&'static Section);

impl Drop for Pass {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Release);
    }
}

impl Section {
    /// Enters, unless the section is closed.
    pub fn try_enter(&'static self) -> Option<Pass> {
        self.0.try_update(Acquire, Relaxed, |state| (state < FORK).then(|| state + 1)).ok()?;
        Some(Pass(self))
    }

    /// Enters once no fork is under way.
    pub fn enter(&'static self) -> io::Result<Pass> {
        let mut since = None;
        while self.0.load(Relaxed) & BROKEN == 0 {
            if let Some(pass) = self.try_enter() {
                return Ok(pass);
            }
            // The fork may be waiting, in some other library's handler, for a lock that the caller holds.
            if since.get_or_insert_with(Instant::now).elapsed().as_millis() > DUMP_WAIT_MS.into() {
                return Err(io::Error::other("a fork is under way, and has not ended"));
            }
            thread::sleep(Duration::from_millis(1));
        }
        Err(io::Error::other("this process was forked while another thread was in the profiler"))
    }
}

#[cfg(unix)]
crate::sys::start::at_load!(watch);

/// Has the system call the handlers below at each fork from now on. The earlier that happens, the more of
/// the program's own handlers run while the sections are open.
#[cfg(unix)]
pub extern "C" fn watch() {
    use core::sync::atomic::AtomicBool;

    extern "C" fn before() {
        for Section(state) in [&DUMPS, &SAMPLES] {
            state.fetch_add(FORK, Relaxed);
            let start = Instant::now();
            while !state.load(Acquire).is_multiple_of(FORK)
                && start.elapsed() < Duration::from_millis(DUMP_WAIT_MS)
            {
                thread::sleep(Duration::from_micros(1));
            }
        }
    }

    extern "C" fn in_parent() {
        for Section(state) in [&SAMPLES, &DUMPS] {
            state.fetch_sub(FORK, Release);
        }
    }

    extern "C" fn in_child() {
        for Section(state) in [&SAMPLES, &DUMPS] {
            let (inside, broken) = (state.load(Relaxed) % FORK, state.load(Relaxed) & BROKEN);
            state.store(if inside == 0 { broken } else { BROKEN }, Relaxed);
        }
    }

    // Threads that race here each register the handlers, which nest. Waiting could hang a forked child.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Acquire) {
        // SAFETY: the handlers take no lock, and the child's only uses atomics. The C library forgets
        // them if this code is unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        IS_WATCHING.store(true, Release);
    }
}

/// Nothing forks here.
#[cfg(not(unix))]
pub fn watch() {}
