//! Marker operations for x86-64, where every load is Acquire and every store Release. No block
//! here is `nomem` or `pure`, so the compiler keeps that order too.

use super::{FREE, Group, Marker, PER_STORE, portable};
use core::arch::asm;
use core::arch::x86_64::{__m128i, _mm_movemask_epi8, _mm_setzero_si128};
use std::arch::is_x86_feature_detected;

/// A bit for each free marker.
#[inline(always)]
pub fn scan(group: &Group) -> u64 {
    let (a, b, c, d): (__m128i, __m128i, __m128i, __m128i);
    // SAFETY: reads the group's 64 bytes, each atomically. SSE2 is part of x86-64.
    unsafe {
        asm!(
            "movdqu {a}, [{group}]",
            "movdqu {b}, [{group} + 16]",
            "movdqu {c}, [{group} + 32]",
            "movdqu {d}, [{group} + 48]",
            group = in(reg) group,
            a = out(xmm_reg) a, b = out(xmm_reg) b, c = out(xmm_reg) c, d = out(xmm_reg) d,
            options(nostack, preserves_flags),
        );
        let [a, b, c, d] = [a, b, c, d].map(|row| _mm_movemask_epi8(row) as u64);
        a | b << 16 | c << 32 | d << 48
    }
}

/// Marks these slots taken, and writes to no other marker.
#[inline(always)]
pub fn clear(group: &Group, bits: u64) {
    if bits != u64::MAX {
        return clear_some(group, bits);
    }
    for quarter in group.as_chunks::<16>().0 {
        // SAFETY: writes these 16 bytes, each atomically. SSE2 is part of x86-64.
        unsafe {
            asm!(
                "movdqu [{}], {}", in(reg) quarter, in(xmm_reg) _mm_setzero_si128(),
                options(nostack, preserves_flags),
            );
        }
    }
}

#[inline(always)]
fn clear_some(group: &Group, bits: u64) {
    if !(is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl")) {
        return portable::clear(group, bits);
    }
    // SAFETY: the processor has these instructions. A masked store leaves the other bytes
    // unwritten. 256-bit registers avoid the slowdown that 512-bit ones cause on some processors,
    // and one above 15 needs no `vzeroupper`.
    unsafe {
        asm!(
            "kmovq k1, {bits}",
            "vpxord xmm16, xmm16, xmm16",
            "vmovdqu8 [{group}] {{k1}}, ymm16",
            "kshiftrq k1, k1, 32",
            "vmovdqu8 [{group} + 32] {{k1}}, ymm16",
            group = in(reg) group, bits = in(reg) bits, out("k1") _, out("zmm16") _,
            options(nostack, preserves_flags),
        );
    }
}

/// Frees a word's worth of slots, writing each marker once.
///
/// # Safety
/// The markers are aligned as a word, and each is valid until it is set.
#[inline(always)]
pub unsafe fn free_word(markers: *const [Marker; PER_STORE]) {
    // SAFETY: an aligned store of a word is one access, which is never repeated.
    unsafe {
        asm!(
            "mov [{}], {}", in(reg) markers, in(reg) u64::from_ne_bytes([FREE; PER_STORE]),
            options(nostack, preserves_flags),
        );
    }
}
