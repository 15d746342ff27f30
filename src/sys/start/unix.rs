//! Unix systems.

use super::THREAD_NAME;
use core::ffi::{CStr, c_void};
use core::mem::zeroed;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::{fs, io};

/// Calls `read` with an environment variable, if it is set and the program has no more privileges
/// than whoever set it. This does not allocate, and `read` does not change the environment.
pub fn with_variable(name: &CStr, read: impl FnOnce(&[u8])) {
    if is_privileged() {
        return;
    }
    // SAFETY: the name is a C string, and so is a result that is not null. It lasts until the
    // environment changes, and whoever changes that has to know that nobody is reading it.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        if !value.is_null() {
            read(CStr::from_ptr(value).to_bytes());
        }
    }
}

/// Whether the program is set-user-ID or set-group-ID, or gained capabilities as it started.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn is_privileged() -> bool {
    // Not every C library names these.
    const AT_SECURE: core::ffi::c_ulong = 23;
    unsafe extern "C" {
        safe fn getauxval(key: core::ffi::c_ulong) -> core::ffi::c_ulong;
    }
    getauxval(AT_SECURE) != 0
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn is_privileged() -> bool {
    unsafe extern "C" {
        safe fn issetugid() -> core::ffi::c_int;
    }
    issetugid() != 0
}

/// Writes to stderr without the standard library's lock, which a forked child could inherit locked.
pub fn write_error(bytes: &[u8]) {
    // SAFETY: the call reads only these bytes.
    unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
}

/// Has `handler` called in each forked child, before `fork` returns there.
pub fn in_forked_children(handler: extern "C" fn()) {
    // SAFETY: the handler is a safe function.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Starts a detached thread that takes none of the program's signals.
///
/// An allocation may call this. `std::thread` would not do: it looks up a symbol under the loader's lock
/// and uses the caller's thread-locals. Of the locks that `pthread_create` takes, the C library
/// allocates only under the loader's one for thread-locals, which is recursive.
/// One moment remains in which glibc would abort: inside the `dlopen` that outgrows its table of
/// libraries with thread-locals, which takes about 64 of them. No public call reveals that moment.
pub fn spawn<F: FnOnce() + Send + 'static>(work: F) -> io::Result<()> {
    extern "C" fn run<F: FnOnce()>(work: *mut c_void) -> *mut c_void {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        // SAFETY: the name is a C string.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, THREAD_NAME.as_ptr())
        };
        // SAFETY: `spawn` gave up this box.
        let work = unsafe { Box::from_raw(work.cast::<F>()) };
        work();
        null_mut()
    }

    let work = Box::into_raw(Box::new(work));
    // SAFETY: the calls write only to these locals, which are plain data. The box is the new thread's,
    // or still ours if there is none.
    unsafe {
        let (mut all, mut before, mut attributes, mut id) =
            (zeroed(), zeroed(), zeroed(), zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, crate::config::THREAD_STACK);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let error = libc::pthread_create(&mut id, &attributes, run::<F>, work.cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        libc::pthread_attr_destroy(&mut attributes);
        if error != 0 {
            drop(Box::from_raw(work));
            return Err(io::Error::from_raw_os_error(error));
        }
    }
    Ok(())
}

/// Whether the thread that last called [`watch_this_thread`] is known to be running.
static WATCHED_LIVES: AtomicBool = AtomicBool::new(false);

/// Lets [`program_has_threads`] answer without a system call for as long as the calling thread runs.
/// The first call is the loader's.
pub fn watch_this_thread() {
    extern "C" fn exited(_: *mut c_void) {
        WATCHED_LIVES.store(false, Relaxed);
    }
    // Rust's own destructors do not run when the main thread calls `pthread_exit`. A key's does.
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let mut key = 0;
    // SAFETY: the first call only fills in `key`, and the key's value is never read through.
    let is_watched = unsafe {
        KEY.get_or_init(|| (libc::pthread_key_create(&mut key, Some(exited)) == 0).then_some(key))
            .is_some_and(|key| libc::pthread_setspecific(key, core::ptr::dangling()) == 0)
    };
    WATCHED_LIVES.store(is_watched, Relaxed);
}

/// Whether a thread of the program's own is known to be running. Once the watched thread has exited,
/// only Linux's `/proc` can tell.
pub fn program_has_threads() -> bool {
    const TASKS: &str = "/proc/self/task";
    if WATCHED_LIVES.load(Relaxed) {
        return true;
    }
    // A main thread that has exited stays listed as a zombie. Another copy of granule in the process has
    // a thread too, and io_uring's are the kernel's.
    let marks = [") Z ".into(), format!("({})", THREAD_NAME.to_string_lossy()), "(iou-".into()];
    let is_not_programs = |task: &io::Result<fs::DirEntry>| {
        let stat = task.as_ref().ok().and_then(|task| fs::read(task.path().join("stat")).ok());
        stat.is_some_and(|stat| marks.iter().any(|it| String::from_utf8_lossy(&stat).contains(it)))
    };
    let others = fs::read_dir(TASKS).map_or(0, |tasks| tasks.take_while(is_not_programs).count());
    // The folder has two links, and one for each thread, even one that started during the listing.
    fs::metadata(TASKS).is_ok_and(|tasks| tasks.nlink() > 2 + others as u64)
}

/// Opens the library that this code is in once more, and never closes it.
pub fn stay_loaded() {
    #[cfg(not(target_feature = "crt-static"))]
    // SAFETY: `dladdr` writes only to `place`, which is pointers, and names the file by a C string.
    // With `RTLD_NOLOAD` no new code is loaded or run.
    unsafe {
        let mut place: libc::Dl_info = zeroed();
        if libc::dladdr(stay_loaded as *const _, &mut place) != 0 && !place.dli_fname.is_null() {
            libc::dlopen(place.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            // For an executable that fails, which is not for the program to find.
            libc::dlerror();
        }
    }
}
