//! Unix systems. The parent module documents the calls, and what their callers promise.

use super::calls::{self, map};
use core::ffi::c_int;
use core::ptr::with_exposed_provenance_mut as pointer;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use flavour::*;

pub use super::calls::page_size;

#[cfg(any(target_os = "linux", target_os = "android"))]
mod flavour {
    pub const COARSE_CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_COARSE;
    pub const PURGE: libc::c_int = libc::MADV_DONTNEED;
    pub const PURGE_SHOULD_ZERO: bool = true;
    pub const COMMIT: Option<libc::c_int> = None;
}

#[cfg(target_vendor = "apple")]
mod flavour {
    pub const COARSE_CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_RAW_APPROX;
    pub const PURGE: libc::c_int = libc::MADV_FREE_REUSABLE;
    pub const PURGE_SHOULD_ZERO: bool = false;
    /// Puts the pages back in the process's footprint. They are usable whatever it returns.
    pub const COMMIT: Option<libc::c_int> = Some(libc::MADV_FREE_REUSE);
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
mod flavour {
    pub const COARSE_CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    pub const PURGE: libc::c_int = libc::MADV_FREE;
    pub const PURGE_SHOULD_ZERO: bool = false;
    pub const COMMIT: Option<libc::c_int> = None;
}

#[cfg(any(target_os = "illumos", target_os = "solaris"))]
use libc::___errno as errno_location;
#[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))]
use libc::__errno as errno_location;
#[cfg(any(target_os = "linux", target_os = "dragonfly"))]
use libc::__errno_location as errno_location;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno_location;

/// Runs `work`, and leaves `errno` as it was.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's, and lasts as long as it does.
    let before = unsafe { *errno_location() };
    let result = work();
    // SAFETY: it is still this thread's.
    unsafe { *errno_location() = before };
    result
}

/// Runs `work`, which calls the OS only through `calls`, and leaves `errno` as it was. Direct calls never
/// set `errno`, and even finding it would be a call to the C library.
pub fn quietly<T>(work: impl FnOnce() -> T) -> T {
    if cfg!(granule_direct) { work() } else { keeping_errno(work) }
}

/// Sets the C library's `errno`.
#[cfg(feature = "c")]
pub fn set_errno(code: c_int) {
    // SAFETY: the location is this thread's, and lasts as long as it does.
    unsafe { *errno_location() = code };
}

/// Runs `work`, which uses thread-locals. Here they leave `errno` alone.
#[inline(always)]
#[allow(dead_code, reason = "only some targets need it")]
pub fn with_thread_locals<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// # Safety
/// The caller accepts what the advice does to the range.
pub unsafe fn advise(addr: usize, len: usize, advice: c_int) -> bool {
    // The kernel rounds a length up, which would reach into the next slab.
    (addr | len).is_multiple_of(page_size())
        // SAFETY: the range is whole pages, so the advice affects nothing else.
        && unsafe { calls::madvise(pointer(addr), len, advice) == 0 }
}

pub fn reserve(len: usize, align: usize, before: usize) -> Option<usize> {
    let slack = align.saturating_sub(page_size());
    let Some(start) = map(0, len.checked_add(slack)?) else {
        return reserve_without_slack(len, align, before);
    };
    // Mappings are placed top down, so the highest fit tends to join the previous one.
    let addr = ((start + slack + before) & !(align - 1)) - before;
    for (spare, spare_len) in [(start, addr - start), (addr + len, start + slack - addr)] {
        if spare_len > 0 {
            // SAFETY: this part of the new mapping lies outside the result.
            unsafe { unmap(spare, spare_len) };
        }
    }
    Some(addr)
}

/// For a process that is short of addresses. It finds where the OS would put `len` bytes, and asks for
/// the aligned places below that, at distances that double so as to pass any other mapping quickly.
fn reserve_without_slack(len: usize, align: usize, before: usize) -> Option<usize> {
    let probe = map(0, len)?;
    // SAFETY: nobody else knows of this new mapping.
    unsafe { unmap(probe, len) };
    let above = ((probe + before) & !(align - 1)).checked_add(align - before)?;
    core::iter::successors(Some(align), |distance| distance.checked_mul(2))
        .map_while(|distance| above.checked_sub(distance))
        .find(|&addr| addr != 0 && reoccupy(addr, len))
}

pub unsafe fn commit(addr: usize, len: usize) -> bool {
    if let Some(advice) = COMMIT {
        // SAFETY: this advice changes no contents.
        unsafe { advise(addr, len, advice) };
    }
    true
}

pub unsafe fn purge(addr: usize, len: usize) -> bool {
    // SAFETY: the caller needs nothing in the range.
    unsafe { advise(addr, len, PURGE) }
}

/// Whether purged memory reads as zeroes. Some emulators and sandboxes accept the advice and do
/// nothing, so it is tried on a page first.
pub fn purge_zeroes() -> bool {
    const UNKNOWN: u8 = 2;
    static ZEROES: AtomicU8 = AtomicU8::new(UNKNOWN);
    if PURGE_SHOULD_ZERO
        && ZEROES.load(Relaxed) == UNKNOWN
        && let Some(zeroes) = quietly(try_a_purge)
    {
        ZEROES.store(u8::from(zeroes), Relaxed);
    }
    ZEROES.load(Relaxed) == u8::from(true)
}

fn try_a_purge() -> Option<bool> {
    let len = page_size();
    let addr = map(0, len)?;
    // SAFETY: nobody else knows of this new page.
    unsafe {
        pointer::<u8>(addr).write_volatile(1);
        let zeroes = purge(addr, len) && pointer::<u8>(addr).read_volatile() == 0;
        unmap(addr, len);
        Some(zeroes)
    }
}

pub unsafe fn unmap(addr: usize, len: usize) {
    // SAFETY: the caller never uses the range again. Splitting a merged mapping can fail at the
    // kernel's limit on their number; the pages can be given back all the same.
    let _ = unsafe { vacate(addr, len) || purge(addr, len) };
}

pub unsafe fn vacate(addr: usize, len: usize) -> bool {
    (addr | len).is_multiple_of(page_size())
        // SAFETY: the range is the caller's, and whole pages.
        && unsafe { calls::munmap(pointer(addr), len) == 0 }
}

pub fn reoccupy(addr: usize, len: usize) -> bool {
    let placed = map(addr, len);
    if let Some(elsewhere) = placed.filter(|&placed| placed != addr) {
        // SAFETY: nobody else knows of this new mapping.
        unsafe { unmap(elsewhere, len) };
    }
    placed == Some(addr)
}

#[inline]
fn read(clock: libc::clockid_t) -> (u64, u64) {
    // SAFETY: a `timespec` is plain integers, and the call writes only to it.
    let time = unsafe {
        let mut time: libc::timespec = core::mem::zeroed();
        calls::clock_gettime(clock, &mut time);
        time
    };
    (time.tv_sec as u64, time.tv_nsec as u64)
}

/// A cheap monotonic clock, good to a few milliseconds.
#[inline]
pub fn now_ms() -> u64 {
    let (seconds, nanos) = read(COARSE_CLOCK);
    seconds * 1000 + nanos / 1_000_000
}

/// A precise monotonic clock, with a zero of its own.
pub fn now_us() -> u64 {
    let (seconds, nanos) = read(libc::CLOCK_MONOTONIC);
    seconds * 1_000_000 + nanos / 1000
}
