//! What Linux offers beyond Unix: remapping, huge pages, and a fence across threads.

use super::system::{advise, keeping_errno, mapped, page_size};
use core::ffi::c_int;
use core::ptr::with_exposed_provenance_mut as pointer;

// These are the same on every architecture, but not every C library names them.
const MREMAP_MAYMOVE: usize = 1;
const MADV_COLD: c_int = 20;
const MADV_POPULATE_WRITE: c_int = 23;
const MEMBARRIER_PRIVATE_EXPEDITED: c_int = 1 << 3;
const MEMBARRIER_REGISTER_PRIVATE_EXPEDITED: c_int = 1 << 4;

pub unsafe fn remap(addr: usize, len: usize, new_len: usize) -> Option<usize> {
    // SAFETY: the caller owns the mapping, and a failure leaves it as it was. Android has no wrapper.
    let moved = unsafe { libc::syscall(libc::SYS_mremap, addr, len, new_len, MREMAP_MAYMOVE) };
    mapped(pointer(moved as usize))
}

fn hint(addr: usize, len: usize, advice: c_int) {
    // SAFETY: this file gives no advice that changes contents.
    keeping_errno(|| unsafe { advise(addr, len, advice) });
}

/// Says whether the kernel should back the range with huge pages, on a fault or in the background.
pub fn prefer_huge_pages(addr: usize, len: usize, huge: bool) {
    hint(addr, len, if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE });
}

/// Breaks up the huge page that has a page at `addr`, if there is one. Purging a part of it would
/// otherwise free nothing until the kernel is short of memory.
pub fn split_huge_page(addr: usize) {
    hint(addr, page_size(), MADV_COLD);
}

/// Takes the range's page faults in one call.
pub fn populate(addr: usize, len: usize) {
    hint(addr, len, MADV_POPULATE_WRITE);
}

fn membarrier(command: c_int) -> bool {
    // SAFETY: the call takes no pointer.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 })
}

/// Makes [`heavy_fence`] possible. This is quick only while the process has one thread.
pub fn prepare_heavy_fence() {
    membarrier(MEMBARRIER_REGISTER_PRIVATE_EXPEDITED);
}

/// Has every thread of the process pass a full fence, which makes each `light_fence` a real one.
/// Returns whether the system did.
pub fn heavy_fence() -> bool {
    membarrier(MEMBARRIER_PRIVATE_EXPEDITED)
}

/// The processor that this thread was on a moment ago, or any number if that is unknown.
pub fn processor() -> usize {
    // SAFETY: the call has no preconditions.
    keeping_errno(|| unsafe { libc::sched_getcpu() as usize })
}
