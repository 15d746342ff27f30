//! The calls that `direct` stands in for, made through the C library's wrappers. Sanitizers and
//! tracing tools can see these.

use core::ptr::with_exposed_provenance_mut as pointer;

pub use libc::{clock_gettime, madvise, munmap};

/// Makes a system call with four arguments. An error comes back as -1.
///
/// # Safety
/// The caller accepts what the call does.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub unsafe fn syscall(number: core::ffi::c_long, [a, b, c, d]: [usize; 4]) -> isize {
    // SAFETY: the wrapper only passes the arguments on.
    unsafe { libc::syscall(number, a, b, c, d) as isize }
}

/// Maps zeroes, at `hint` if there is room.
pub fn map(hint: usize, len: usize) -> Option<usize> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: without `MAP_FIXED`, a new mapping replaces nothing.
    let start = unsafe { libc::mmap(pointer(hint), len, access, flags, -1, 0) };
    (start != libc::MAP_FAILED).then(|| start.expose_provenance())
}

/// The size of a page: 4 to 64 KiB on most systems.
pub fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
