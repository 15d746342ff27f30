//! What an operator can do to the heap: trim it, limit it, and keep it tidy while it is silent.

use crate::global;
use crate::types::HugePages;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::time::Duration;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// Gives all free memory back to the OS now, from every thread, and returns the bytes released. Only a
/// thread that is allocating just then keeps the memory that it has set aside; and on Unix systems other
/// than Linux, every other thread does.
///
/// ```
/// drop(granule::Box::<[u8]>::from(vec![1; 1 << 20]));
/// assert!(granule::trim() >= 1 << 20);
/// ```
pub fn trim() -> usize {
    global::trim()
}

/// Sets or removes a soft limit on [`committed_bytes`](crate::Stats::committed_bytes).
///
/// A `try_` call never commits memory past the limit. It first reclaims what it can, and then fails, so
/// that a server can shed load. While the process is [over the limit](over_limit), every `try_` call fails.
/// The global allocator and [`Box::new`](crate::Box::new) never fail because of the limit, and so neither
/// does `Vec::try_reserve`.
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
    global::set_limit(bytes);
}

/// Whether the process is over its [soft limit](set_soft_limit): it has committed more than the limit, and
/// its live data is more than four fifths of the limit. Memory that is merely fragmented does not make this
/// true, since refusing requests could not cure that.
///
/// It costs a few loads, so a server can ask before it admits each request. While more than the limit is
/// committed, one call in many also estimates the live data, which takes up to about a millisecond.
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
    global::over_limit()
}

/// How many bytes of live data should go, or zero if the process is not [over its limit](over_limit).
///
/// Freeing that much, in any order, brings the live data down to three quarters of the limit. Each call
/// estimates the live data afresh, so ask once and then evict, rather than after each eviction.
///
/// ```
/// granule::set_soft_limit(Some(8 << 20));
/// let mut cache: Vec<_> = granule::Box::new_many(vec![[0u8; 1024]; 9000]).collect();
/// cache.truncate(cache.len() - granule::excess_bytes().div_ceil(1024));
/// assert!(cache.len() > 6000 && granule::excess_bytes() == 0 && !granule::over_limit());
/// ```
pub fn excess_bytes() -> usize {
    global::excess_bytes()
}

/// Sets how long memory stays free before it is given back to the OS, up to ten hours. The default is
/// 0.4 s. Memory that keeps being needed again stays for about 25 times as long.
pub fn set_purge_delay(delay: Duration) {
    global::set_purge_delay(delay);
}

/// Sets when granule asks for transparent huge pages from now on. Only Linux has them.
pub fn set_huge_pages(when: HugePages) {
    global::set_huge_pages(when);
}

/// A background thread that gives free memory back. While it runs, the program's own threads spend no time
/// on that, and memory returns even if the process goes silent. Dropping the handle stops it.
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
    /// Starts the thread. It gives back what is still free after the [purge delay](set_purge_delay). When it
    /// has nothing to do it sleeps for `period`, but for a millisecond at least and a second at most. A
    /// forked child may start its own; until it does, its own threads do the work.
    ///
    /// # Panics
    /// If the OS cannot start a thread.
    pub fn spawn(period: Duration) -> Reclaimer {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        // This waits on the standard parker. A thread asleep in parking_lot is linked into a global
        // table, which a forked child inherits and corrupts as soon as it reuses that thread's stack.
        let work = move || {
            while !stopped.load(Acquire) {
                thread::park_timeout(global::tidy(period));
            }
            global::stop_tidying();
        };
        let thread = thread::Builder::new().name("granule-reclaim".into()).spawn(work);
        let thread = thread.expect("failed to start granule's reclaimer thread");
        Reclaimer { stop, thread: Some(thread), process: std::process::id() }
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
