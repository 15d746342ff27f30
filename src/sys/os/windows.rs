//! Windows. The parent module documents the calls, and what their callers promise.

use core::ptr::with_exposed_provenance_mut as pointer;
use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;
use windows_sys::Win32::System::Threading::FlushProcessWriteBuffers;

/// Runs `work`, and leaves the thread's last error as it was.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the call has no preconditions.
    let error = unsafe { GetLastError() };
    let result = work();
    // SAFETY: the call has no preconditions.
    unsafe { SetLastError(error) };
    result
}

pub use keeping_errno as quietly;

/// Runs `work`, which uses thread-locals. The GNU target emulates them with `TlsGetValue`, which
/// clears the error code that our caller may be about to read.
#[inline(always)]
pub fn with_thread_locals<T>(work: impl FnOnce() -> T) -> T {
    if cfg!(target_env = "msvc") { work() } else { keeping_errno(work) }
}

/// The size of a page, on every processor that Windows runs on.
pub fn page_size() -> usize {
    super::PAGE
}

fn reserve_at(addr: usize, len: usize) -> Option<usize> {
    // SAFETY: a reservation fails rather than replace anything.
    let start = unsafe { VirtualAlloc(pointer(addr), len, MEM_RESERVE, PAGE_READWRITE) };
    (!start.is_null()).then(|| start.expose_provenance())
}

pub fn reserve(len: usize, align: usize, before: usize) -> Option<usize> {
    let (mut probe_len, padded) = (len, len.checked_add(align)?);
    // A reservation cannot be trimmed. So find a hole, release it, and take its aligned part,
    // which fails only if another thread got there first.
    for _ in 0..64 {
        let start = reserve_at(0, probe_len)?;
        if probe_len == len && (start + before).is_multiple_of(align) {
            return Some(start);
        }
        // SAFETY: nobody else knows of this reservation.
        unsafe { unmap(start, probe_len) };
        let aligned = (start + before).checked_next_multiple_of(align)?;
        if let Some(addr) = reserve_at(aligned - before, len) {
            return Some(addr);
        }
        probe_len = padded;
    }
    None
}

pub unsafe fn unmap(addr: usize, _len: usize) {
    // SAFETY: the caller owns the whole reservation, which `MEM_RELEASE` names by its base alone.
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

/// Whether purged memory reads as zeroes.
pub fn purge_zeroes() -> bool {
    true
}

pub unsafe fn vacate(_addr: usize, _len: usize) -> bool {
    false
}

pub fn reoccupy(_addr: usize, _len: usize) -> bool {
    false
}

/// Does nothing: [`heavy_fence`] is always possible.
pub fn prepare_heavy_fence() {}

/// Has every thread of the process pass a full fence, which makes each `light_fence` a real one.
pub fn heavy_fence() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { FlushProcessWriteBuffers() };
    true
}

/// A cheap monotonic clock, good to a few milliseconds.
pub fn now_ms() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { GetTickCount64() }
}

/// A precise monotonic clock, with a zero of its own.
pub fn now_us() -> u64 {
    use windows_sys::Win32::System::Performance::*;
    let (mut ticks, mut frequency) = (0, 1);
    // SAFETY: each call writes one integer.
    unsafe {
        QueryPerformanceCounter(&mut ticks);
        QueryPerformanceFrequency(&mut frequency);
    }
    (i128::from(ticks) * 1_000_000 / i128::from(frequency)) as u64
}

/// Sets the C library's `errno`.
#[cfg(feature = "c")]
pub fn set_errno(code: core::ffi::c_int) {
    unsafe extern "C" {
        fn _errno() -> *mut core::ffi::c_int;
    }
    // SAFETY: the location is this thread's, and lasts as long as it does.
    unsafe { *_errno() = code };
}
