//! Windows.

use core::ffi::CStr;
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

/// Calls `spawn`, which starts a thread that never ends. Its code is never unloaded.
pub fn for_lasting_thread<T>(spawn: impl FnOnce() -> T) -> T {
    static IN_THIS_MODULE: u16 = 1;
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with these flags the address is only compared, and the call writes one handle.
    unsafe { GetModuleHandleExW(flags, &IN_THIS_MODULE, &mut core::ptr::null_mut()) };
    spawn()
}
