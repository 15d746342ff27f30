//! Makes free memory inaccessible to AddressSanitizer, or recognisable in checked mode.
//! In an ordinary build every function here is empty.

use core::ptr::with_exposed_provenance_mut as pointer;
use std::io::Write;

/// Whether the `checked` feature is on.
pub const CHECKED: bool = cfg!(feature = "checked");

const PATTERN: u64 = 0xDFDF_DFDF_DFDF_DFDF;

#[cfg(granule_asan)]
unsafe extern "C" {
    safe fn __asan_poison_memory_region(addr: usize, len: usize);
    safe fn __asan_unpoison_memory_region(addr: usize, len: usize);
}

#[cfg(granule_lsan)]
unsafe extern "C" {
    safe fn __lsan_register_root_region(addr: usize, len: usize);
    safe fn __lsan_unregister_root_region(addr: usize, len: usize);
}

/// Has AddressSanitizer report any access to the range.
#[inline(always)]
pub fn forbid(_addr: usize, _len: usize) {
    #[cfg(granule_asan)]
    __asan_poison_memory_region(_addr, _len);
}

/// Undoes [`forbid`].
#[inline(always)]
pub fn allow(_addr: usize, _len: usize) {
    #[cfg(granule_asan)]
    __asan_unpoison_memory_region(_addr, _len);
}

/// Tells the leak checker that the range may hold the only pointers to memory from `malloc`.
pub fn may_hold_pointers(_addr: usize, _len: usize) {
    #[cfg(granule_lsan)]
    __lsan_register_root_region(_addr, _len);
}

/// Undoes [`may_hold_pointers`] and [`forbid`], for a mapping that may be about to go.
pub fn disown(addr: usize, len: usize) {
    allow(addr, len);
    #[cfg(granule_lsan)]
    __lsan_unregister_root_region(addr, len);
}

/// Four overlapping windows that cover 16 to 64 bytes, which is quicker than a loop or a call.
#[inline(always)]
fn windows(addr: usize, len: usize) -> Option<[*mut [u64; 2]; 4]> {
    let last = len.checked_sub(16).filter(|&last| last <= 48)?;
    Some([0, last.min(16), last.min(32), last].map(|offset| pointer(addr + offset)))
}

#[inline(always)]
fn changes(words: &[u64]) -> u64 {
    words.iter().fold(0, |changed, word| changed | (word ^ PATTERN))
}

/// Poisons whole free slots.
///
/// # Safety
/// The caller owns the slots.
#[inline(always)]
pub unsafe fn fill(addr: usize, len: usize) {
    if CHECKED {
        allow(addr, len);
        // SAFETY: the slots are the caller's, and each window lies within them.
        unsafe {
            match windows(addr, len) {
                Some(windows) => windows.into_iter().for_each(|window| window.write([PATTERN; 2])),
                None => pointer::<u8>(addr).write_bytes(PATTERN as u8, len),
            }
        }
    }
    forbid(addr, len);
}

/// In checked mode, aborts unless a free slot is as [`fill`] left it.
///
/// # Safety
/// The caller owns the slot.
#[inline(always)]
pub unsafe fn verify(addr: usize, size: usize) {
    if CHECKED {
        allow(addr, size);
        // SAFETY: the slot is the caller's, and is whole aligned words, which `fill` initialised.
        let changed = unsafe {
            match windows(addr, size) {
                Some(windows) => changes(windows.map(|window| window.read()).as_flattened()),
                None => changes(core::slice::from_raw_parts(pointer::<u64>(addr), size / 8)),
            }
        };
        if changed != 0 {
            written_after_free(addr, size);
        }
        forbid(addr, size);
    }
}

#[cold]
extern "C" fn written_after_free(addr: usize, size: usize) -> ! {
    fault("write after free", addr, size)
}

/// Reports a caller's fault and aborts, without allocating.
#[cold]
pub fn fault(what: &str, addr: usize, class: usize) -> ! {
    let _ = writeln!(std::io::stderr(), "granule: {what} at {addr:#x}, size class {class}");
    std::process::abort()
}
