//! What Linux offers beyond Unix: remapping, huge pages, and a fence across threads.

use super::calls::syscall;
use super::system::{advise, page_size, quietly};
use core::ffi::c_int;

// These are the same on every architecture, but not every C library names them.
const MREMAP_MAYMOVE: usize = 1;
const MADV_COLD: c_int = 20;
const MADV_POPULATE_WRITE: c_int = 23;
const MEMBARRIER_PRIVATE_EXPEDITED: usize = 1 << 3;
const MEMBARRIER_REGISTER_PRIVATE_EXPEDITED: usize = 1 << 4;

pub unsafe fn remap(addr: usize, len: usize, new_len: usize) -> Option<usize> {
    // SAFETY: the caller owns the mapping, and a failure leaves it as it was. Android has no wrapper.
    let moved = unsafe { syscall(libc::SYS_mremap, [addr, len, new_len, MREMAP_MAYMOVE]) };
    // No error is a whole number of pages.
    Some(moved as usize).filter(|addr| addr.is_multiple_of(super::PAGE))
}

fn hint(addr: usize, len: usize, advice: c_int) {
    // SAFETY: this file gives no advice that changes contents.
    quietly(|| unsafe { advise(addr, len, advice) });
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

fn membarrier(command: usize) -> bool {
    quietly(|| {
        // SAFETY: the call takes no pointer.
        may_call_membarrier() && unsafe { syscall(libc::SYS_membarrier, [command]) == 0 }
    })
}

/// Before Android 10, whose API level is 29, an app is killed for making the call.
#[cfg(target_os = "android")]
fn may_call_membarrier() -> bool {
    let mut text = [0_u8; libc::PROP_VALUE_MAX as usize];
    // SAFETY: the name is a C string. A value is one too, and with its terminator it fits the buffer.
    unsafe {
        libc::__system_property_get(c"ro.build.version.sdk".as_ptr(), text.as_mut_ptr().cast());
        libc::atoi(text.as_ptr().cast()) >= 29
    }
}

#[cfg(not(target_os = "android"))]
fn may_call_membarrier() -> bool {
    true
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
