//! Asking for a cache line before it is needed.

/// Starts to fetch the line at `addr + offset` for writing. The address need not be mapped.
#[inline(always)]
pub fn for_write(addr: usize, offset: usize) {
    // SAFETY: a prefetch changes nothing that a program can see, and never faults on an address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!(
            "prefetchw [{} + {}]", in(reg) addr, in(reg) offset,
            options(nomem, nostack, preserves_flags),
        );
    }
    // SAFETY: a prefetch changes nothing that a program can see, and never faults on an address.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!(
            "prfm pstl1keep, [{}, {}]", in(reg) addr, in(reg) offset,
            options(nomem, nostack, preserves_flags),
        );
    }
    let _ = (addr, offset);
}

/// Starts to fetch the line at `addr` for reading, on x86-64. The address need not be mapped.
#[inline(always)]
pub fn for_read(addr: usize) {
    // SAFETY: a prefetch changes nothing that a program can see, and SSE is part of x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(core::ptr::without_provenance(addr));
    }
    let _ = addr;
}
