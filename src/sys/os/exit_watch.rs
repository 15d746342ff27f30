//! Notices a thread that exited without running granule's destructor.
//!
//! That happens when its first allocation comes from a pthread key's destructor, after Rust's own
//! have run. The thread holds a robust mutex, which the system marks when its holder dies. Nobody
//! ever waits for the mutex.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Watches one thread at a time. It starts as zero bytes.
pub struct ExitWatch {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    /// Whether the mutex is initialised. Only the watched thread touches this.
    ready: Cell<bool>,
    /// Whether the watched thread holds the mutex. Publishes the mutex's initialisation.
    armed: AtomicBool,
}

impl ExitWatch {
    /// Watches the calling thread, if the system can.
    ///
    /// # Safety
    /// No other thread is between `arm` and either `disarm` or a death that has been reported.
    pub unsafe fn arm(&'static self) {
        let mut attributes = MaybeUninit::uninit();
        let (mutex, attributes) = (self.mutex.get(), attributes.as_mut_ptr());
        // SAFETY: nobody touches the mutex before it is first armed, and it never moves.
        unsafe {
            if !self.ready.get() && libc::pthread_mutexattr_init(attributes) == 0 {
                self.ready.set(
                    libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST) == 0
                        && libc::pthread_mutex_init(mutex, attributes) == 0,
                );
                libc::pthread_mutexattr_destroy(attributes);
            }
            if self.ready.get() && libc::pthread_mutex_trylock(mutex) == 0 {
                self.armed.store(true, Release);
            }
        }
    }

    /// Stops watching.
    ///
    /// # Safety
    /// The calling thread was the last to call `arm`.
    pub unsafe fn disarm(&self) {
        if self.armed.swap(false, Relaxed) {
            // SAFETY: the mutex is initialised. In a forked child the call fails, and the mutex
            // stays locked by a thread whose death is never reported.
            unsafe { libc::pthread_mutex_unlock(self.mutex.get()) };
        }
    }

    /// Whether the watched thread has died. Only one caller is told so.
    pub fn saw_death(&self) -> bool {
        if !self.armed.load(Acquire) {
            return false;
        }
        let mutex = self.mutex.get();
        // SAFETY: `armed` shows that the mutex is initialised, and it is unlocked only if held.
        unsafe {
            let outcome = libc::pthread_mutex_trylock(mutex);
            let died = outcome == libc::EOWNERDEAD;
            if died {
                self.armed.store(false, Relaxed);
                libc::pthread_mutex_consistent(mutex);
            }
            if died || outcome == 0 {
                libc::pthread_mutex_unlock(mutex);
            }
            died
        }
    }
}
