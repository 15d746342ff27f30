//! Freeing many slots in one call.

use super::free::free_adjacent;
use super::markers::PER_STORE;
use crate::class::Class;
use crate::config::ROW;

/// Frees slots, a row at a time where they are adjacent. `free_one` is given each of the others.
///
/// # Safety
/// The caller gives up these slots of `class`.
#[inline(always)]
pub unsafe fn free_many(mut slots: &[*mut u8], class: Class, free_one: impl Fn(*mut u8)) {
    let steps: [usize; ROW] = core::array::from_fn(|i| i * class.size());
    while let Some(first) = slots.first() {
        let (first, index) = (first.addr(), class.locate(first.addr()).1);
        // A short row brings the next to the start of a word of markers.
        let (row, rest) = slots.split_at((ROW - index % PER_STORE).min(slots.len()));
        slots = rest;
        let adjacent = |row: &[*mut u8]| {
            let gaps =
                row.iter().zip(steps).map(|(slot, step)| slot.addr().wrapping_sub(step) ^ first);
            index + row.len() <= class.slots() && gaps.fold(0, |any, gap| any | gap) == 0
        };
        let singly = || row.iter().for_each(|&slot| free_one(slot));
        // SAFETY: the slots are the caller's, and have just been found adjacent in one slab. The first
        // two arms differ in what the compiler knows of the length.
        unsafe {
            match row.first_chunk::<ROW>() {
                Some(whole) if adjacent(whole) => free_adjacent(first, ROW, class, singly),
                None if adjacent(row) => free_adjacent(first, row.len(), class, singly),
                _ => singly(),
            }
        }
    }
}
