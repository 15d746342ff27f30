//! Unix systems.

use core::ffi::CStr;
use core::mem::zeroed;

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

/// Calls `spawn`, which starts a thread that the program knows nothing of and that never ends. That
/// thread takes none of the program's signals, and its code is never unloaded.
pub fn for_lasting_thread<T>(spawn: impl FnOnce() -> T) -> T {
    #[cfg(not(target_feature = "crt-static"))]
    stay_loaded();
    // SAFETY: a signal set is plain integers, and the calls write only to these two.
    unsafe {
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, core::ptr::null_mut());
        thread
    }
}

/// Opens the library that this code is in once more, and never closes it.
#[cfg(not(target_feature = "crt-static"))]
fn stay_loaded() {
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
