//! Asking for a cache line before it is written.

/// Starts to fetch the line at `addr + offset` for writing. The address need not be mapped.
#[inline(always)]
pub fn for_write(addr: usize, offset: usize) {
    // SAFETY: a prefetch changes nothing that a program can see, and never faults on an address.
    #[cfg(all(not(miri), target_arch = "x86_64"))]
    unsafe {
        core::arch::asm!(
            "prefetchw [{} + {}]", in(reg) addr, in(reg) offset,
            options(nomem, nostack, preserves_flags),
        );
    }
    // SAFETY: as above.
    #[cfg(all(not(miri), target_arch = "aarch64"))]
    unsafe {
        core::arch::asm!(
            "prfm pstl1keep, [{}, {}]", in(reg) addr, in(reg) offset,
            options(nomem, nostack, preserves_flags),
        );
    }
    let _ = (addr, offset);
}
