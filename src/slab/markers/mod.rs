//! Markers: one byte per slot, whose top bit says that the slot is free.
//!
//! A free stores its marker with Release and a scan loads with Acquire, which hands over the slot's
//! memory. Each marker has one writer at a time: the thread that frees the slot sets it, and the slab's
//! holder clears it. So a wide store may cover only markers that are all the writer's own (rule 2).
//!
//! A processor may repeat a store that it makes in parts, if it is interrupted between them. Clearing
//! twice does no harm, since the slots are not yet handed out. Setting twice would free a slot that
//! has been reused meanwhile, so that is done only by aligned stores of at most a word.
//!
//! In Rust, a vector load that races with byte stores is undefined, so the vector paths are
//! assembly, where it stands for a row of atomic byte accesses. `portable` spells those out, and
//! is what loom, ThreadSanitizer and other processors run.

use crate::config::{GROUP, ROW};
use crate::sys::sync::{AtomicU8, Release};

#[cfg_attr(not(test), allow(dead_code))]
mod portable;

#[cfg(not(any(loom, counted, granule_scalar)))]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(all(target_arch = "aarch64", target_endian = "little"), path = "aarch64.rs")]
mod vector;
#[cfg(any(loom, counted, granule_scalar))]
use portable as vector;

use vector::free_word;
pub use vector::{clear, scan};

/// A slot's marker.
pub type Marker = AtomicU8;
/// The markers that one scan covers.
pub type Group = [Marker; GROUP];
/// The markers that one aligned store of a word sets.
pub const PER_STORE: usize = ROW / 2;

/// The slot is free.
pub const FREE: u8 = 0x80;
/// The slot is reserved or live, or does not exist.
pub const TAKEN: u8 = 0;

#[inline(always)]
fn free(marker: &Marker) {
    marker.store(FREE, Release);
}

/// Frees adjacent slots.
///
/// # Safety
/// The caller gives up the `count` slots whose markers start at `first`.
#[inline(always)]
pub unsafe fn set_adjacent(first: *const Marker, count: usize) {
    // SAFETY: each marker is valid until it is set, and a word's address has just been checked.
    unsafe {
        if count == ROW && first.addr().is_multiple_of(PER_STORE) {
            free_word(first.cast());
            free_word(first.add(PER_STORE).cast());
        } else {
            for i in 0..count {
                free(&*first.add(i));
            }
        }
    }
}

/// Makes the first `slots` of `len` markers free, and the rest taken for good.
///
/// # Safety
/// The caller has sole access to the markers, which need not be initialised. `slots` is not zero, and `len`
/// is that rounded up to whole groups.
pub unsafe fn format(markers: *const Marker, slots: usize, len: usize) {
    // SAFETY: nobody else can see these writes, which stay within the `len` markers.
    unsafe {
        if cfg!(loom) {
            for i in 0..len {
                markers.add(i).cast_mut().write(Marker::new(if i < slots { FREE } else { TAKEN }));
            }
        } else {
            let bytes = markers.cast::<u8>().cast_mut();
            bytes.add(len - GROUP).write_bytes(TAKEN, GROUP);
            bytes.write_bytes(FREE, slots);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::sync::Relaxed;

    #[repr(align(64))]
    struct Aligned(Group);

    fn bytes(markers: &[Marker]) -> Vec<u8> {
        markers.iter().map(|marker| marker.load(Relaxed)).collect()
    }

    #[test]
    fn the_vector_paths_match_the_portable_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = (0..64).flat_map(|bit| [1 << bit, !(1 << bit)]).chain([0, u64::MAX]);
        for free in edges.chain((0..2000).map(|seed| fastrand::Rng::with_seed(seed).u64(..))) {
            let start: [u8; GROUP] =
                core::array::from_fn(|i| if free >> i & 1 == 1 { FREE } else { random.u8(..FREE) });
            for taken in [free, free & random.u64(..)] {
                let both = [(); 2].map(|()| Aligned(start.map(Marker::new)));
                let [Aligned(fast), Aligned(plain)] = &both;
                assert_eq!((scan(fast), portable::scan(plain)), (free, free));
                clear(fast, taken);
                portable::clear(plain, taken);
                assert_eq!(bytes(fast), bytes(plain));
                assert_eq!(scan(fast), free & !taken);

                let at = PER_STORE * random.usize(..GROUP / PER_STORE);
                // SAFETY: these words are aligned, and within their groups.
                unsafe {
                    free_word(fast[at..].first_chunk().unwrap());
                    portable::free_word(plain[at..].first_chunk().unwrap());
                }
                assert_eq!(bytes(fast), bytes(plain));
            }
        }
    }
}
