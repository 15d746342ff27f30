//! What an operator can do to the heap: trim it, limit it, and keep it tidy while it is silent.

use crate::process;
use crate::types::HugePages;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::time::Duration;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// Gives all free memory back to the OS now, from every thread's heap, and returns the bytes
/// released. Only a thread that is allocating just then keeps what it has at hand; and on Unix systems
/// other than Linux, every other thread does.
///
/// ```
/// drop(granule::Box::<[u8]>::from(vec![1; 1 << 20]));
/// assert!(granule::trim() >= 1 << 20);
/// ```
pub fn trim() -> usize {
    process::trim()
}

/// Sets or removes a soft limit on [`committed_bytes`](crate::Stats::committed_bytes).
///
/// A `try_` call that would pass it first reclaims what it can, and then fails, so that a server
/// can shed load. While other allocations hold the process over the limit, every `try_` call fails,
/// but for up to 64 slots of each size that its thread had reserved. The global allocator and [`Box::new`](crate::Box::new) never fail because of it.
///
/// ```
/// granule::set_soft_limit(Some(4 << 20));
/// let mut accepted = Vec::new();
/// while let Ok(request) = granule::Box::try_new([0u8; 64]) {
///     accepted.push(request);
/// }
/// assert!(granule::stats().committed_bytes <= 4 << 20);
/// accepted.clear();
/// assert!(granule::Box::try_new([0u8; 64]).is_ok());
/// ```
pub fn set_soft_limit(bytes: Option<usize>) {
    process::set_limit(bytes);
}

/// Whether [`committed_bytes`](crate::Stats::committed_bytes) is over the [soft limit](set_soft_limit).
/// It costs three loads, so a server can ask before it admits each request.
///
/// ```
/// granule::set_soft_limit(Some(4 << 20));
/// let payload = granule::Box::<[u8]>::from(vec![0; 20 << 20]);
/// assert!(granule::over_limit() && granule::Box::try_new(0u64).is_err());
/// drop(payload);
/// assert!(!granule::over_limit() && granule::Box::try_new(0u64).is_ok());
/// ```
#[inline]
pub fn over_limit() -> bool {
    process::over_limit()
}

/// Sets how long memory stays free before it is given back to the OS, up to ten hours. The default is
/// 0.4 s. Memory that keeps being needed again stays for up to 25 times as long.
pub fn set_purge_delay(delay: Duration) {
    process::set_purge_delay(delay);
}

/// Sets when granule asks for transparent huge pages from now on. Only Linux has them.
pub fn set_huge_pages(when: HugePages) {
    process::set_huge_pages(when);
}

/// A background thread that gives free memory back while the process is not allocating.
/// Dropping the handle stops it.
///
/// ```
/// let reclaimer = granule::Reclaimer::spawn(std::time::Duration::from_secs(1));
/// // ... serve ...
/// drop(reclaimer);
/// ```
#[derive(Debug)]
#[must_use = "dropping the handle stops the thread"]
pub struct Reclaimer {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
    /// The process that has the thread. A forked child does not.
    process: u32,
}

impl Reclaimer {
    /// Starts the thread. It looks for free memory every `period` (at most every millisecond), and
    /// gives back what is still free after the [purge delay](set_purge_delay).
    /// A forked child may start its own.
    ///
    /// # Panics
    /// If the OS cannot start a thread.
    pub fn spawn(period: Duration) -> Reclaimer {
        Reclaimer::try_spawn(period).expect("failed to start granule's reclaimer thread")
    }

    pub(super) fn try_spawn(period: Duration) -> std::io::Result<Reclaimer> {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        // This waits on the standard parker. A thread asleep in parking_lot is linked into a global
        // table, which a forked child inherits and corrupts as soon as it reuses that thread's stack.
        let work = move || {
            while !stopped.load(Acquire) {
                thread::park_timeout(process::tidy(period));
            }
        };
        let thread = thread::Builder::new().name("granule-reclaim".into()).spawn(work)?;
        Ok(Reclaimer { stop, thread: Some(thread), process: std::process::id() })
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if self.process != std::process::id() {
            return core::mem::forget(thread);
        }
        self.stop.store(true, Release);
        thread.thread().unpark();
        let _ = thread.join();
    }
}
