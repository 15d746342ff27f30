//! The operating system: address space, pages, clocks and threads.
//!
//! Addresses are plain integers whose provenance is exposed when they are mapped. A caller's
//! pointer may carry permission for its own object only, so headers are never reached through one.
//! Lengths and addresses are multiples of [`page_size`]. No call here changes `errno`.
//!
//! Where granule may be `malloc`, only [`call_at_exit`] and [`ExitWatch`] call a function that another
//! library could interpose, and so only they may lead back into the allocator. `direct.rs` says how.

#[cfg(unix)]
#[cfg_attr(granule_direct, path = "direct.rs")]
#[cfg_attr(not(granule_direct), path = "wrapped.rs")]
mod calls;
#[cfg_attr(target_os = "linux", path = "exit_linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "exit_other.rs")]
mod exit;
#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "extras_linux.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), path = "extras_other.rs")]
mod extras;
#[cfg(target_os = "linux")]
mod image;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use crate::config::PAGE;
#[cfg(all(feature = "profile", target_os = "linux"))]
#[allow(unused_imports, reason = "only the profiler's own unwinder needs it")]
pub use calls::syscall;
pub use exit::{ExitWatch, call_at_exit};
pub use extras::{populate, prefer_huge_pages, split_huge_page};
#[cfg(feature = "c")]
pub use system::set_errno;
#[allow(unused_imports, reason = "only some targets need it")]
pub use system::with_thread_locals;
pub use system::{keeping_errno, now_ms, now_us, page_size, purge_zeroes};

#[cfg(unix)]
pub use extras::{heavy_fence, prepare_heavy_fence};
#[cfg(windows)]
pub use system::{heavy_fence, prepare_heavy_fence};

/// Whether touching memory that is not committed is a fault.
pub const NEEDS_COMMIT: bool = cfg!(windows);
/// Whether a part of a mapping, or several adjacent ones, can be treated as one mapping.
pub const CAN_SPLIT: bool = cfg!(unix);
/// The usual size of a transparent huge page.
pub const HUGE_PAGE: usize = 2 << 20;

/// Maps `len` bytes of zeroes, `before` bytes short of a multiple of `align`. They may be used after
/// [`commit`]. `before` is a multiple of 64 KiB.
pub fn reserve_skewed(len: usize, align: usize, before: usize) -> Option<usize> {
    refusable(|| system::reserve(len, align, before))
}

/// Maps `len` bytes of zeroes at a multiple of `align`. They may be used after [`commit`].
pub fn reserve(len: usize, align: usize) -> Option<usize> {
    reserve_skewed(len, align, 0)
}

/// Makes reserved or purged memory usable. Parts that already are keep their contents.
///
/// # Safety
/// The range is mapped, and no other thread purges or unmaps it meanwhile.
pub unsafe fn commit(addr: usize, len: usize) -> bool {
    // SAFETY: the range stays mapped, and committing changes no contents.
    refusable(|| unsafe { system::commit(addr, len) })
}

/// Whether the OS would grant this many bytes in one piece. Asked for them bit by bit, one that
/// overcommits would grant more than it can back.
pub fn could_commit(bytes: usize) -> bool {
    let Some(len) = bytes.checked_next_multiple_of(page_size()) else { return false };
    let Some(addr) = reserve(len, PAGE) else { return false };
    // SAFETY: nobody else knows of this mapping.
    unsafe {
        let granted = commit(addr, len);
        unmap(addr, len);
        granted
    }
}

/// Gives the pages back and keeps the addresses. After a refusal the range is still usable, with
/// unknown contents.
///
/// # Safety
/// The caller owns the range and needs nothing in it.
pub unsafe fn purge(addr: usize, len: usize) -> bool {
    // SAFETY: nobody needs the contents that this discards.
    refusable(|| unsafe { system::purge(addr, len) })
}

/// Resizes a whole committed mapping without copying, if the OS can. It may move, to any page.
///
/// # Safety
/// The caller owns the mapping, and after a success uses only the new one.
pub unsafe fn remap(addr: usize, len: usize, new_len: usize) -> Option<usize> {
    // ThreadSanitizer is not told of a move, and would blame the last user of the new addresses.
    // qemu's emulation of a 32-bit process destroys the mapping if the kernel refuses to move it.
    if cfg!(granule_scalar) || usize::BITS < 64 {
        return None;
    }
    // SAFETY: nobody uses the old addresses once they have moved.
    refusable(|| unsafe { extras::remap(addr, len, new_len) })
}

/// Unmaps a whole mapping.
///
/// # Safety
/// The caller owns it and never uses it again.
pub unsafe fn unmap(addr: usize, len: usize) {
    // SAFETY: nobody uses the addresses again.
    system::quietly(|| unsafe { system::unmap(addr, len) });
}

/// Gives back the addresses of the tail of a mapping, if the OS can.
///
/// # Safety
/// The caller owns the range, and after a success leaves it alone until [`reoccupy`] succeeds.
pub unsafe fn vacate(addr: usize, len: usize) -> bool {
    // SAFETY: nobody uses the addresses until they are mapped again.
    refusable(|| unsafe { system::vacate(addr, len) })
}

/// Reserves a vacated range again, unless something else has moved in.
pub fn reoccupy(addr: usize, len: usize) -> bool {
    refusable(|| system::reoccupy(addr, len))
}

/// Makes a call that the OS may refuse, and that a test may have it refuse.
fn refusable<T: Default>(call: impl FnOnce() -> T) -> T {
    #[cfg(test)]
    if refusals::is_next() {
        return T::default();
    }
    system::quietly(call)
}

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

    pub(super) fn is_next() -> bool {
        let (start, end) = REFUSED.get();
        (start..end).contains(&CALLS.replace(CALLS.get() + 1))
    }
}
