//! C's allocation calls, with glibc's answers to the odd cases, and macros that export them.
//!
//! This is for the `granule-malloc` package and the `override` feature, and is no stable interface.
//! A *block* here is null, or a live allocation from one of these calls.

mod exports;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub mod glibc;

use crate::config::MALLOC_ALIGN;
use crate::global::bare::{self, Request};
use crate::sys::os;
use crate::types::Limit;
use core::ffi::{c_int, c_void};
use core::ptr::{NonNull, null_mut};

// These are the same in every C library.
const ENOMEM: c_int = 12;
const EINVAL: c_int = 22;

/// Sets `errno`, and returns null.
#[cold]
#[inline(never)]
extern "C" fn fail(code: c_int) -> *mut c_void {
    os::set_errno(code);
    null_mut()
}

#[inline(always)]
fn or_fail(block: Option<NonNull<u8>>) -> *mut c_void {
    block.map_or_else(|| fail(ENOMEM), |block| block.as_ptr().cast())
}

/// Allocates, or returns what `otherwise` does. `errno` is left alone.
#[inline(always)]
pub fn malloc_or(size: usize, otherwise: impl FnOnce() -> *mut c_void) -> *mut c_void {
    #[inline(never)]
    extern "C" fn any(size: usize) -> Option<NonNull<u8>> {
        Request::new(size, MALLOC_ALIGN)?.alloc(Limit::Ignore)
    }

    let block = match Request::for_slot(size) {
        Some(request) => request.alloc(Limit::Ignore),
        None => any(size),
    };
    block.map_or_else(otherwise, |block| block.as_ptr().cast())
}

#[inline(never)]
extern "C" fn alloc_any(size: usize, align: usize, limit: Limit) -> Option<NonNull<u8>> {
    Request::new(size, align)?.alloc(limit)
}

/// Allocates. Even a size of zero gets a block of its own.
#[inline(always)]
pub fn malloc(size: usize) -> *mut c_void {
    malloc_or(size, || fail(ENOMEM))
}

/// Allocates, unless that would pass the soft limit.
#[inline]
pub fn try_malloc(size: usize) -> *mut c_void {
    or_fail(alloc_any(size, MALLOC_ALIGN, Limit::Obey))
}

/// Allocates an array of zeroes.
#[inline(always)]
pub fn calloc(count: usize, size: usize) -> *mut c_void {
    #[inline(never)]
    extern "C" fn any(size: usize) -> *mut c_void {
        or_fail(Request::new(size, MALLOC_ALIGN).and_then(Request::alloc_zeroed))
    }

    let size = count.saturating_mul(size);
    match Request::for_slot(size) {
        Some(request) => or_fail(request.alloc_zeroed()),
        None => any(size),
    }
}

/// Allocates at an alignment, which has to be a power of two.
#[inline]
pub fn aligned_alloc(align: usize, size: usize) -> *mut c_void {
    if !align.is_power_of_two() {
        return fail(EINVAL);
    }
    or_fail(alloc_any(size, align, Limit::Ignore))
}

/// Allocates at an alignment, which is rounded up to a power of two.
#[inline]
pub fn memalign(align: usize, size: usize) -> *mut c_void {
    aligned_alloc(align.checked_next_power_of_two().unwrap_or(0), size)
}

/// Allocates at an alignment, and returns zero or an error. A failure leaves `out` and `errno` alone.
///
/// # Safety
/// `out` may be written.
#[inline]
pub unsafe fn posix_memalign(out: *mut *mut c_void, align: usize, size: usize) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return EINVAL;
    }
    let Some(block) = alloc_any(size, align, Limit::Ignore) else { return ENOMEM };
    // SAFETY: the caller lets us write there.
    unsafe { out.write(block.as_ptr().cast()) };
    0
}

/// Allocates at the start of a page.
#[inline]
pub fn valloc(size: usize) -> *mut c_void {
    aligned_alloc(os::page_size(), size)
}

/// Allocates whole pages.
#[inline]
pub fn pvalloc(size: usize) -> *mut c_void {
    valloc(size.checked_next_multiple_of(os::page_size()).unwrap_or(usize::MAX))
}

/// Resizes. A size of zero frees the block, and gives null.
///
/// # Safety
/// The caller gives up the block, unless this fails.
#[inline(always)]
pub unsafe fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    match NonNull::new(block.cast()) {
        None => malloc(size),
        // SAFETY: the block is the caller's.
        Some(block) => unsafe { resize(block, size) },
    }
}

/// # Safety
/// The caller gives up the block, unless this fails.
#[inline(never)]
unsafe extern "C" fn resize(block: NonNull<u8>, size: usize) -> *mut c_void {
    // SAFETY: the block is the caller's, and only one of the two calls takes it.
    unsafe {
        if size == 0 {
            bare::free(block.as_ptr());
            return null_mut();
        }
        let Some(request) = Request::new(size, MALLOC_ALIGN) else { return fail(ENOMEM) };
        or_fail(request.realloc(block))
    }
}

/// Resizes an array.
///
/// # Safety
/// The caller gives up the block, unless this fails.
#[inline]
pub unsafe fn reallocarray(block: *mut c_void, count: usize, size: usize) -> *mut c_void {
    // SAFETY: the block is the caller's.
    unsafe { realloc(block, count.saturating_mul(size)) }
}

/// Frees.
///
/// # Safety
/// The caller gives up the block.
#[inline(always)]
pub unsafe fn free(block: *mut c_void) {
    // SAFETY: it is null, or a bare block of the caller's.
    unsafe { bare::free(block.cast()) }
}

/// Frees, without looking the block up.
///
/// # Safety
/// The caller gives up the block, which was last asked for with this size and no alignment.
#[inline(always)]
pub unsafe fn free_sized(block: *mut c_void, size: usize) {
    let Some(block) = NonNull::new(block.cast()) else { return };
    // SAFETY: the block is the caller's, and that size made this request.
    unsafe {
        match Request::for_slot(size) {
            Some(request) => request.dealloc(block),
            None => free_aligned_sized(block.as_ptr().cast(), MALLOC_ALIGN, size),
        }
    }
}

/// The same, for a block with an alignment.
///
/// # Safety
/// The caller gives up the block, which was asked for with this alignment and size.
#[inline(never)]
pub unsafe extern "C" fn free_aligned_sized(block: *mut c_void, align: usize, size: usize) {
    if let (Some(request), Some(block)) = (Request::new(size, align), NonNull::new(block.cast())) {
        // SAFETY: the block is the caller's, and those two made this request.
        unsafe { request.dealloc(block) }
    }
}

/// The bytes of a block that may be used. Null has none.
///
/// # Safety
/// The block is the caller's.
#[inline]
pub unsafe fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: it is a bare block of the caller's.
    NonNull::new(block.cast()).map_or(0, |block| unsafe { bare::usable_size(block) })
}

/// Gives all free memory back. Returns one if there was any, and otherwise zero.
#[inline]
pub fn malloc_trim(_padding: usize) -> c_int {
    c_int::from(crate::trim() > 0)
}

/// Frees by way of the function that is named `free`, which may be the program's own.
///
/// # Safety
/// The caller gives up the block, which is null or came from the function that is named `malloc`.
#[cfg(target_os = "linux")]
#[inline]
pub unsafe fn free_by_name(block: *mut c_void) {
    static FREE: unsafe extern "C" fn(*mut c_void) = libc::free;
    // SAFETY: the block suits that function. The read is volatile, or the compiler could take the name
    // to mean this library's definition.
    unsafe { (&raw const FREE).read_volatile()(block) }
}
