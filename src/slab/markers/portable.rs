//! Marker operations one byte at a time. These define what the vector paths must do.

use super::{FREE, Group, Marker, PER_STORE, TAKEN, free};
use crate::sys::bits::ones;
use crate::sys::sync::{Acquire, Relaxed};

/// A bit for each free marker.
#[inline]
pub fn scan(group: &Group) -> u64 {
    let is_free = |marker: &Marker| u64::from(marker.load(Acquire) & FREE != 0);
    group.iter().enumerate().fold(0, |bits, (i, marker)| bits | is_free(marker) << i)
}

/// Marks these slots taken, and writes to no other marker.
#[inline]
pub fn clear(group: &Group, bits: u64) {
    ones(bits).for_each(|i| group[i].store(TAKEN, Relaxed));
}

/// Frees a word's worth of slots, writing each marker once.
///
/// # Safety
/// The markers are aligned as a word, and each is valid until it is set.
#[inline(always)]
pub unsafe fn free_word(markers: *const [Marker; PER_STORE]) {
    for i in 0..PER_STORE {
        // SAFETY: this marker has not been set yet.
        free(unsafe { &*markers.cast::<Marker>().add(i) });
    }
}
