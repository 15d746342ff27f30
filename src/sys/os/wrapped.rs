//! The calls that `direct` stands in for, made through the C library's wrappers. Sanitizers and
//! tracing tools can see these.

use core::ptr::with_exposed_provenance_mut as pointer;

pub use libc::{clock_gettime, madvise, munmap};

/// Makes a system call. An error comes back as its number, negated.
///
/// # Safety
/// The caller accepts what the call does, and has exposed any memory that it passes by address.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub unsafe fn syscall<const N: usize>(number: core::ffi::c_long, arguments: [usize; N]) -> isize {
    let [a, b, c, d, e, f] = core::array::from_fn(|i| arguments.get(i).copied().unwrap_or(0));
    // SAFETY: the wrapper only passes the arguments on.
    match unsafe { libc::syscall(number, a, b, c, d, e, f) } {
        -1 => -(std::io::Error::last_os_error().raw_os_error().unwrap_or(1) as isize),
        result => result as isize,
    }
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
