//! Marker operations for little-endian AArch64. Barriers supply the Acquire and the Release. No
//! block here is `nomem` or `pure`, so the compiler keeps that order too.

use super::{FREE, Group, Marker, PER_STORE, portable};
use core::arch::asm;

/// A bit for each free marker.
#[inline(always)]
pub fn scan(group: &Group) -> u64 {
    let bits;
    // SAFETY: reads the group's 64 bytes, each atomically. Lane `i` of the four registers holds
    // markers `4i` to `4i + 3`; the inserts pack their top bits into both halves of one byte, and
    // the narrowing shift keeps one half of each byte.
    unsafe {
        asm!(
            "ld4 {{v0.16b, v1.16b, v2.16b, v3.16b}}, [{group}]",
            "dmb ishld",
            "sri v1.16b, v0.16b, #1",
            "sri v3.16b, v2.16b, #1",
            "sri v3.16b, v1.16b, #2",
            "sri v3.16b, v3.16b, #4",
            "shrn v3.8b, v3.8h, #4",
            "fmov {bits}, d3",
            group = in(reg) group, bits = lateout(reg) bits,
            out("v0") _, out("v1") _, out("v2") _, out("v3") _,
            options(nostack, preserves_flags),
        );
    }
    bits
}

/// Marks these slots taken, and writes to no other marker.
#[inline(always)]
pub fn clear(group: &Group, bits: u64) {
    if bits != u64::MAX {
        return portable::clear(group, bits);
    }
    // SAFETY: writes the group's 64 bytes, each atomically, though perhaps more than once.
    unsafe {
        asm!(
            "stp xzr, xzr, [{group}]",
            "stp xzr, xzr, [{group}, #16]",
            "stp xzr, xzr, [{group}, #32]",
            "stp xzr, xzr, [{group}, #48]",
            group = in(reg) group,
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
            "stlr {word}, [{markers}]",
            markers = in(reg) markers, word = in(reg) u64::from_ne_bytes([FREE; PER_STORE]),
            options(nostack, preserves_flags),
        );
    }
}
