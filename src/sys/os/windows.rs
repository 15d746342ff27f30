//! Windows. The contracts are those of the parent module.

use core::ptr::with_exposed_provenance_mut as pointer;
use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;
use windows_sys::Win32::System::Threading::{GetCurrentProcessorNumber, GetCurrentThreadId};

/// Whether purged memory reads as zeroes.
pub const PURGE_ZEROES: bool = true;
/// Whether [`prefer_huge_pages`] does anything.
pub const HUGE_PAGES: bool = false;

fn reserve_at(addr: usize, len: usize) -> Option<usize> {
    // SAFETY: a reservation fails rather than replace anything.
    let start = unsafe { VirtualAlloc(pointer(addr), len, MEM_RESERVE, PAGE_READWRITE) };
    (!start.is_null()).then(|| start.expose_provenance())
}

pub fn reserve(len: usize, align: usize) -> Option<usize> {
    let (mut probe_len, padded) = (len, len.checked_add(align)?);
    // A reservation cannot be trimmed. So find a hole, release it, and take its aligned part,
    // which fails only if another thread got there first.
    for _ in 0..64 {
        let start = reserve_at(0, probe_len)?;
        if probe_len == len && start.is_multiple_of(align) {
            return Some(start);
        }
        // SAFETY: nobody else knows of this reservation.
        unsafe { unmap(start, probe_len) };
        if let Some(addr) = reserve_at(start.checked_next_multiple_of(align)?, len) {
            return Some(addr);
        }
        probe_len = padded;
    }
    None
}

/// Unmaps a whole mapping.
///
/// # Safety
/// The caller owns it and never uses it again.
pub unsafe fn unmap(addr: usize, _len: usize) {
    // SAFETY: the contract. `MEM_RELEASE` wants the reservation's base and a length of zero.
    unsafe { VirtualFree(pointer(addr), 0, MEM_RELEASE) };
}

pub unsafe fn commit(addr: usize, len: usize) -> bool {
    // SAFETY: the range lies in one of our reservations; committed pages keep their contents.
    !unsafe { VirtualAlloc(pointer(addr), len, MEM_COMMIT, PAGE_READWRITE) }.is_null()
}

pub unsafe fn purge(addr: usize, len: usize) -> bool {
    // SAFETY: the caller needs nothing in the range, which lies in one of our reservations.
    unsafe { VirtualFree(pointer(addr), len, MEM_DECOMMIT) != 0 }
}

pub unsafe fn remap(_addr: usize, _len: usize, _new_len: usize) -> Option<usize> {
    None
}

pub unsafe fn vacate(_addr: usize, _len: usize) -> bool {
    false
}

pub fn reoccupy(_addr: usize, _len: usize) -> bool {
    false
}

/// Does nothing: large pages need a privilege and cannot be decommitted.
pub fn prefer_huge_pages(_addr: usize, _len: usize, _huge: bool) {}

/// The processor that this thread was on a moment ago, within its group.
pub fn processor() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { GetCurrentProcessorNumber() as usize }
}

/// A number that no other running thread has.
pub fn thread() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { GetCurrentThreadId() as usize }
}

/// A cheap monotonic clock, good to a few milliseconds.
pub fn now_ms() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { GetTickCount64() }
}

/// Runs `work`, which uses thread-locals. The GNU target emulates them with `TlsGetValue`, which
/// clears the error code that our caller may be about to read.
#[inline(always)]
pub fn keeping_last_error<T>(work: impl FnOnce() -> T) -> T {
    if cfg!(target_env = "msvc") {
        return work();
    }
    // SAFETY: the call has no preconditions.
    let error = unsafe { GetLastError() };
    let result = work();
    // SAFETY: the call has no preconditions.
    unsafe { SetLastError(error) };
    result
}
