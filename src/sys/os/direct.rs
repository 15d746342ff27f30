//! Stands in for the C library's calls where granule may be `malloc`, on x86-64 and AArch64 with glibc.
//!
//! Another library may interpose any of the C library's functions, and allocate in it. That would enter
//! a heap which is half way through a change, or have the interposer wait for a lock that it holds. So
//! the functions here go straight to the kernel. They have the C library's names and results, but never
//! set `errno`.

use core::ffi::{c_int, c_long, c_void};
use core::ptr::{null_mut, with_exposed_provenance_mut as pointer};
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

/// Makes a system call. An error comes back as its number, negated.
///
/// # Safety
/// The caller accepts what the call does, and has exposed any memory that it passes by address.
pub unsafe fn syscall<const N: usize>(number: c_long, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: this is the kernel's calling convention, and it keeps the registers that are not named.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!(
            "syscall", inlateout("rax") number as isize => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
        // The kernel discards the SVE registers, which is covered by what a C function may discard.
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!(
            "svc 0", in("x8") number, inlateout("x0") argument(0) => result,
            in("x1") argument(1), in("x2") argument(2), in("x3") argument(3),
            in("x4") argument(4), in("x5") argument(5), clobber_abi("C"), options(nostack),
        );
    }
    result
}

/// Maps zeroes, or returns a negated error. A program's addresses are never negative.
fn map_at_offset(hint: usize, len: usize, offset: usize) -> isize {
    let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANON) as usize;
    // SAFETY: without `MAP_FIXED`, a new mapping replaces nothing.
    unsafe { syscall(libc::SYS_mmap, [hint, len, access, flags, usize::MAX, offset]) }
}

/// Maps zeroes, at `hint` if there is room.
pub fn map(hint: usize, len: usize) -> Option<usize> {
    map_at_offset(hint, len, 0).try_into().ok()
}

pub unsafe fn munmap(addr: *mut c_void, len: usize) -> c_int {
    // SAFETY: the caller gives up the range.
    unsafe { syscall(libc::SYS_munmap, [addr.addr(), len]) as c_int }
}

pub unsafe fn madvise(addr: *mut c_void, len: usize, advice: c_int) -> c_int {
    // SAFETY: the caller accepts what the advice does.
    unsafe { syscall(libc::SYS_madvise, [addr.addr(), len, advice as usize]) as c_int }
}

/// The size of a page. No system call returns it, but `mmap` rejects an offset that is not whole pages.
pub fn page_size() -> usize {
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    if SIZE.load(Relaxed) == 0 {
        let is_whole_pages = |&offset: &usize| {
            let result = map_at_offset(0, 1, offset);
            if result > 0 {
                // SAFETY: nobody else knows of this new page.
                unsafe { munmap(pointer(result as usize), 1) };
            }
            result != -libc::EINVAL as isize
        };
        // These are all the sizes that the two processors have.
        SIZE.store(
            [4 << 10, 16 << 10].into_iter().find(is_whole_pages).unwrap_or(64 << 10),
            Relaxed,
        );
    }
    SIZE.load(Relaxed)
}

type ReadClock = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;

/// glibc's own `clock_gettime`, which is many times quicker than a system call. It is null until this
/// library's constructors have run.
static GLIBC_CLOCK: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

crate::sys::start::at_load!(find_glibc_clock);

extern "C" fn find_glibc_clock() {
    let (name, version) = (c"clock_gettime".as_ptr(), c"GLIBC_2.17".as_ptr());
    // SAFETY: both are C strings, `dlerror` only clears this thread's error, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        // Asking for glibc's version of the name passes over an interposer's.
        let mut found = libc::dlvsym(libc::RTLD_DEFAULT, name, version);
        if found.is_null() {
            // The program is statically linked, so nothing can be interposed.
            libc::dlerror();
            found = libc::clock_gettime as ReadClock as *mut c_void;
        }
        GLIBC_CLOCK.store(found, Relaxed);
        *libc::__errno_location() = errno;
    }
}

pub unsafe fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    // SAFETY: the pointer is null or a function of that type. Either call writes only to `time`.
    unsafe {
        match core::mem::transmute::<*mut c_void, Option<ReadClock>>(GLIBC_CLOCK.load(Relaxed)) {
            Some(read) => read(clock, time),
            None => syscall(libc::SYS_clock_gettime, [clock as usize, time.expose_provenance()])
                as c_int,
        }
    }
}
