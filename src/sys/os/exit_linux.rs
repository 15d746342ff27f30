//! Noticing a thread's exit on Linux, without the loader's lock that Rust's destructors take.
//!
//! An executable uses a pthread key, as does a library that is linked with `-z nodelete`. Another
//! cannot, since it may be unloaded while the key's destructor is about to run. And no destructor runs
//! for a thread that first allocates in the last of its other destructors. So each thread also holds a
//! robust mutex, which the system marks when its holder dies. Nobody ever waits for the mutex.

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_void;
use core::mem::{DropGuard, MaybeUninit};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

/// Has `at_exit` called as this thread exits, or finds that it must and can rely on being `watched`
/// instead. Returns false if neither holds, unless Rust's destructors could lead back here.
/// `at_exit` is the same function every time.
pub fn call_at_exit(at_exit: unsafe extern "C" fn(*mut c_void), watched: bool) -> bool {
    if !super::image::stays_loaded() {
        return MAY_BE_MALLOC || watched && has_robust_mutexes();
    }
    match key(at_exit) {
        // SAFETY: the key is live, and its value is never read through.
        Some(key) if key < PLAIN_KEYS => unsafe { libc::pthread_setspecific(key, 1 as _) == 0 },
        // Rust's destructors call `calloc` too. At worst, upkeep empties the heap as an idle one.
        _ => MAY_BE_MALLOC,
    }
}

/// Whether the C library's `calloc` may lead back here.
const MAY_BE_MALLOC: bool = cfg!(feature = "c");
/// The keys that may be used. glibc has room for 32 in each thread, and calls `calloc` for the rest.
const PLAIN_KEYS: libc::pthread_key_t =
    if MAY_BE_MALLOC && cfg!(target_env = "gnu") { 32 } else { libc::pthread_key_t::MAX };

/// Whether a robust mutex will be marked when this thread dies. glibc relies on a list that it gives to
/// the kernel, and carries on if an emulator or a sandbox refuses the list. musl walks its own.
fn has_robust_mutexes() -> bool {
    let (mut head, mut len) = (0usize, 0usize);
    // SAFETY: the call writes one word to each.
    let is_known = unsafe { libc::syscall(libc::SYS_get_robust_list, 0, &mut head, &mut len) == 0 };
    is_known && (head != 0 || cfg!(target_env = "musl"))
}

/// The process's one key. Threads that race to make it keep the first.
fn key(at_exit: unsafe extern "C" fn(*mut c_void)) -> Option<libc::pthread_key_t> {
    /// The key plus one, or zero.
    static KEY: AtomicU64 = AtomicU64::new(0);
    if KEY.load(Acquire) == 0 {
        let mut key = 0;
        // SAFETY: the first call only fills in `key`, and a key that lost is known to nobody else.
        unsafe {
            if libc::pthread_key_create(&mut key, Some(at_exit)) == 0
                && KEY.compare_exchange(0, u64::from(key) + 1, Release, Relaxed).is_err()
            {
                libc::pthread_key_delete(key);
            }
        }
    }
    KEY.load(Acquire).checked_sub(1).map(|key| key as libc::pthread_key_t)
}

/// Watches one thread at a time. It starts as zero bytes.
pub struct ExitWatch {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    /// Whether the mutex is initialised. Only the watched thread touches this.
    ready: Cell<bool>,
    /// Whether the watched thread holds the mutex. Publishes the mutex's initialisation.
    armed: AtomicBool,
}

impl Default for ExitWatch {
    fn default() -> Self {
        // SAFETY: it is flags, and a C struct that is not used until it has been initialised.
        unsafe { core::mem::zeroed() }
    }
}

impl ExitWatch {
    /// Watches the calling thread, if the system can. Returns whether it does.
    ///
    /// # Safety
    /// No other thread is between `arm` and either `disarm` or a death that has been reported.
    pub unsafe fn arm(&'static self) -> bool {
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
            let armed = self.ready.get() && libc::pthread_mutex_trylock(mutex) == 0;
            self.armed.store(armed, Release);
            armed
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

    /// Whether the watched thread has died. Only one caller is told so, and a nested call returns false.
    pub fn saw_death(&self) -> bool {
        // The program may have interposed `pthread_mutex_trylock`, and may allocate in it. If that
        // allocation finds no memory, it looks for dead threads again.
        thread_local!(static IS_LOOKING: Cell<bool> = const { Cell::new(false) });
        let set = |to| super::with_thread_locals(|| IS_LOOKING.try_with(|it| it.replace(to)));
        if !self.armed.load(Acquire) || set(true) != Ok(false) {
            return false;
        }
        let _looking = DropGuard::new((), |()| _ = set(false));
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
