//! Linux and macOS. The contracts are those of the parent module.

use core::ffi::{c_int, c_void};
use core::ptr::with_exposed_provenance_mut as pointer;

const LINUX: bool = cfg!(target_os = "linux");

/// Whether purged memory reads as zeroes. macOS may leave the old contents in place.
pub const PURGE_ZEROES: bool = LINUX;
/// Whether [`prefer_huge_pages`] does anything.
pub const HUGE_PAGES: bool = LINUX;

fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn map(hint: usize, len: usize) -> Option<usize> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: without `MAP_FIXED`, a new mapping replaces nothing.
    mapped(unsafe { libc::mmap(pointer(hint), len, access, flags, -1, 0) })
}

fn mapped(result: *mut c_void) -> Option<usize> {
    (result != libc::MAP_FAILED).then(|| result.expose_provenance())
}

/// # Safety
/// The caller owns the range and accepts what the advice does to it.
unsafe fn advise(addr: usize, len: usize, advice: c_int) -> bool {
    // The kernel rounds a length up, which would reach into the next slab.
    (addr | len).is_multiple_of(page_size())
        // SAFETY: the contract, and the range is whole pages.
        && unsafe { libc::madvise(pointer(addr), len, advice) == 0 }
}

pub fn reserve(len: usize, align: usize) -> Option<usize> {
    let slack = align.saturating_sub(page_size());
    let start = map(0, len.checked_add(slack)?)?;
    // Mappings are placed top down, so the highest fit tends to join the previous one.
    let addr = (start + slack) & !(align - 1);
    for (spare, spare_len) in [(start, addr - start), (addr + len, start + slack - addr)] {
        if spare_len > 0 {
            // SAFETY: this part of the new mapping lies outside the result.
            unsafe { unmap(spare, spare_len) };
        }
    }
    Some(addr)
}

/// Unmaps a whole mapping.
///
/// # Safety
/// The caller owns it and never uses it again.
pub unsafe fn unmap(addr: usize, len: usize) {
    // SAFETY: the contract. Splitting a merged mapping can fail at the kernel's limit on their
    // number; the pages can be given back all the same.
    let _ = unsafe { vacate(addr, len) || purge(addr, len) };
}

pub unsafe fn vacate(addr: usize, len: usize) -> bool {
    (addr | len).is_multiple_of(page_size())
        // SAFETY: the contract, and the range is whole pages.
        && unsafe { libc::munmap(pointer(addr), len) == 0 }
}

pub fn reoccupy(addr: usize, len: usize) -> bool {
    let placed = map(addr, len);
    if let Some(elsewhere) = placed.filter(|&placed| placed != addr) {
        // SAFETY: nobody else knows of this new mapping.
        unsafe { unmap(elsewhere, len) };
    }
    placed == Some(addr)
}

pub use calls::*;

#[cfg(target_os = "linux")]
mod calls {
    use super::*;

    pub const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_COARSE;

    pub unsafe fn commit(_addr: usize, _len: usize) -> bool {
        true
    }

    pub unsafe fn purge(addr: usize, len: usize) -> bool {
        // SAFETY: the caller needs nothing in the range.
        unsafe { advise(addr, len, libc::MADV_DONTNEED) }
    }

    pub unsafe fn remap(addr: usize, len: usize, new_len: usize) -> Option<usize> {
        // SAFETY: the contract. A failure leaves the old mapping as it was.
        mapped(unsafe { libc::mremap(pointer(addr), len, new_len, libc::MREMAP_MAYMOVE) })
    }

    /// The processor that this thread was on a moment ago, or any number if that is unknown.
    pub fn processor() -> usize {
        // SAFETY: the call has no preconditions.
        unsafe { libc::sched_getcpu() as usize }
    }

    /// Says whether later faults in the range should take huge pages.
    pub fn prefer_huge_pages(addr: usize, len: usize, huge: bool) {
        let advice = if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        // SAFETY: this advice changes no contents.
        unsafe { advise(addr, len, advice) };
    }
}

#[cfg(target_os = "macos")]
mod calls {
    use super::*;

    pub const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_RAW_APPROX;

    pub unsafe fn commit(addr: usize, len: usize) -> bool {
        // SAFETY: this advice changes no contents. It puts the pages back in the process's
        // footprint; they are usable whatever it returns.
        unsafe { advise(addr, len, libc::MADV_FREE_REUSE) };
        true
    }

    pub unsafe fn purge(addr: usize, len: usize) -> bool {
        // SAFETY: the caller needs nothing in the range.
        unsafe { advise(addr, len, libc::MADV_FREE_REUSABLE) }
    }

    pub unsafe fn remap(_addr: usize, _len: usize, _new_len: usize) -> Option<usize> {
        None
    }

    /// Always zero: macOS does not say which processor a thread is on.
    pub fn processor() -> usize {
        0
    }

    /// Does nothing: macOS has no transparent huge pages.
    pub fn prefer_huge_pages(_addr: usize, _len: usize, _huge: bool) {}
}

/// A number that no other running thread has.
#[inline]
pub fn thread() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// A cheap monotonic clock, good to a few milliseconds.
pub fn now_ms() -> u64 {
    // SAFETY: a `timespec` is plain integers, and the call writes only to it.
    let time = unsafe {
        let mut time: libc::timespec = core::mem::zeroed();
        libc::clock_gettime(CLOCK, &mut time);
        time
    };
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

/// Runs `work`, which uses thread-locals. Here they leave `errno` alone.
#[inline(always)]
pub fn keeping_last_error<T>(work: impl FnOnce() -> T) -> T {
    work()
}
