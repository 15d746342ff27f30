//! What an operator can do to the heap: trim it, limit it, and keep it tidy while it is silent.

use crate::geometry::ROUND_MS;
use crate::local::{self, POOL};
use crate::os;
use core::time::Duration;
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// Gives all free memory back to the OS now, from every thread's heap, and returns the bytes
/// released. Each other running thread keeps the one slab per class that it is allocating from.
///
/// ```
/// drop(granule::Box::<[u8]>::from(vec![1; 1 << 20]));
/// assert!(granule::trim() >= 1 << 20);
/// ```
pub fn trim() -> usize {
    // SAFETY: flushing does not call the allocator.
    if let Some(mut heap) = unsafe { local::heap(local::record()) } {
        heap.flush();
    }
    POOL.reclaim();
    POOL.purge()
}

/// Sets or removes a soft limit on [`committed_bytes`](crate::Stats::committed_bytes).
///
/// A `try_` call that would pass it first reclaims what it can, and then fails, so that a server
/// can shed load. The global allocator and [`Box::new`](crate::Box::new) never fail because of it.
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
    POOL.supply.ledger.set_limit(bytes);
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
    stop: Arc<(Mutex<bool>, Condvar)>,
    thread: Option<JoinHandle<()>>,
    /// The process that has the thread. A forked child does not.
    process: u32,
}

impl Reclaimer {
    /// Starts the thread. It looks for free memory every `period` (at most every millisecond), and
    /// gives back what is still free half a second later.
    ///
    /// # Panics
    /// If the OS cannot start a thread.
    pub fn spawn(period: Duration) -> Reclaimer {
        let stop = Arc::new((Mutex::new(false), Condvar::new()));
        let signal = Arc::clone(&stop);
        let period = period.max(Duration::from_millis(1));
        let work = move || {
            let (stopped, wake) = &*signal;
            let mut wait = period;
            while wake.wait_while_for(&mut stopped.lock(), |stopped| !*stopped, wait).timed_out() {
                while POOL.upkeep.tick(&POOL, os::now_ms()) {}
                let follow_up = Duration::from_millis(ROUND_MS + ROUND_MS / 10);
                wait = if POOL.purgeable() > 0 { period.min(follow_up) } else { period };
            }
        };
        let thread = thread::Builder::new().name("granule-reclaim".into()).spawn(work);
        let thread = Some(thread.expect("failed to start granule's reclaimer thread"));
        Reclaimer { stop, thread, process: std::process::id() }
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            // The thread is not here to join, and it may have held the lock at the fork.
            return core::mem::forget(self.thread.take());
        }
        *self.stop.0.lock() = true;
        self.stop.1.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
