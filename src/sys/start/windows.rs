//! Windows.

use core::ffi::CStr;
use std::io::{self, Write};
use windows_sys::Win32::System::Environment::GetEnvironmentVariableA;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};

/// The most bytes in a variable, with its terminator.
const LONGEST: usize = 32 << 10;

/// Calls `read` with an environment variable, if it is set. This does not allocate.
pub fn with_variable(name: &CStr, read: impl FnOnce(&[u8])) {
    let mut value = [0; LONGEST];
    // SAFETY: the name is a C string, and the call writes no more than the length that it is given.
    let len = unsafe {
        GetEnvironmentVariableA(name.as_ptr().cast(), value.as_mut_ptr(), LONGEST as u32)
    };
    if let Some(value) = value.get(..len as usize) {
        read(value);
    }
}

/// Writes to stderr.
pub fn write_error(bytes: &[u8]) {
    let _ = io::stderr().write_all(bytes);
}

/// Nothing forks here.
pub fn in_forked_children(_: extern "C" fn()) {}

/// Starts a detached thread.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // Without a size, the standard library would read the environment, under a lock.
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread.name(super::THREAD_NAME.to_string_lossy().into()).spawn(work).map(drop)
}

/// Windows programs end by `ExitProcess`, which ends every thread. So none is watched.
pub fn watch_this_thread() {}

/// See [`watch_this_thread`].
pub fn program_has_threads() -> bool {
    true
}

/// Keeps the library that this code is in from ever being unloaded.
pub fn stay_loaded() {
    static IN_THIS_MODULE: u16 = 1;
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with these flags the address is only compared, and the call writes one handle.
    unsafe { GetModuleHandleExW(flags, &IN_THIS_MODULE, &mut core::ptr::null_mut()) };
}

/// Windows has no signal that another process could send, so none has a name.
#[cfg(feature = "profile")]
pub mod signal {
    pub type Number = core::ffi::c_int;

    pub const EXPECTED: &str = "expected any of exit, limit and a period such as 60s, joined by +";

    pub fn names() -> [(&'static str, Number); 0] {
        []
    }

    pub fn is_handled(_: Number) -> bool {
        false
    }

    pub fn catch(_: Number) {}

    pub fn take(_: Number) -> Option<bool> {
        Some(false)
    }
}
