//! The operating system: address space, pages and a clock.
//!
//! Addresses are plain integers whose provenance is exposed when they are mapped. A caller's
//! pointer may carry permission for its own object only, so headers are never reached through one.
//! Lengths and addresses are multiples of the slab size, which every supported page size divides.

#[cfg_attr(not(all(target_os = "linux", not(miri))), path = "no_exit_watch.rs")]
mod exit_watch;
#[cfg(any(unix, windows))]
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use exit_watch::ExitWatch;
pub use system::{
    HUGE_PAGES, PURGE_ZEROES, keeping_last_error, now_ms, prefer_huge_pages, processor, thread,
    unmap,
};

/// The smallest page size of any supported system.
pub const PAGE: usize = 4096;

/// Maps `len` bytes of zeroes at a multiple of `align`. They may be used after [`commit`].
pub fn reserve(len: usize, align: usize) -> Option<usize> {
    allowed().then(|| system::reserve(len, align))?
}

/// Makes reserved or purged memory usable. Parts that already are keep their contents.
///
/// # Safety
/// The caller owns the range.
pub unsafe fn commit(addr: usize, len: usize) -> bool {
    // SAFETY: the same contract.
    allowed() && unsafe { system::commit(addr, len) }
}

/// Gives the pages back and keeps the addresses. After a refusal the range is still usable, with
/// unknown contents.
///
/// # Safety
/// The caller owns the range and needs nothing in it.
pub unsafe fn purge(addr: usize, len: usize) -> bool {
    // SAFETY: the same contract.
    allowed() && unsafe { system::purge(addr, len) }
}

/// Resizes a whole committed mapping without copying, if the OS can. It may move, to any page.
///
/// # Safety
/// The caller owns the mapping, and after a success uses only the new one.
pub unsafe fn remap(addr: usize, len: usize, new_len: usize) -> Option<usize> {
    // SAFETY: the same contract.
    allowed().then(|| unsafe { system::remap(addr, len, new_len) })?
}

/// Gives back the addresses of the tail of a mapping, if the OS can.
///
/// # Safety
/// The caller owns the range, and after a success leaves it alone until [`reoccupy`] succeeds.
pub unsafe fn vacate(addr: usize, len: usize) -> bool {
    // SAFETY: the same contract.
    allowed() && unsafe { system::vacate(addr, len) }
}

/// Reserves a vacated range again, unless something else has moved in.
pub fn reoccupy(addr: usize, len: usize) -> bool {
    allowed() && system::reoccupy(addr, len)
}

#[cfg(not(test))]
fn allowed() -> bool {
    true
}

#[cfg(test)]
use refusals::allowed;

/// Lets a test make the calls above fail on its own thread.
#[cfg(test)]
pub mod refusals {
    use std::{cell::Cell, ops::Range};

    thread_local! {
        static CALLS: Cell<usize> = const { Cell::new(0) };
        static REFUSED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    }

    /// Refuses the calls with these numbers, counted from now. Returns the previous count.
    pub fn refuse(calls: Range<usize>) -> usize {
        REFUSED.set((calls.start, calls.end));
        CALLS.replace(0)
    }

    pub(super) fn allowed() -> bool {
        let (start, end) = REFUSED.get();
        !(start..end).contains(&CALLS.replace(CALLS.get() + 1))
    }
}
