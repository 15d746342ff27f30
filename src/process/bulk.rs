//! Many objects of one layout at once.

use super::{checked, route, thread};
use crate::class::Class;
use crate::slab::{self, markers::ROW};
use crate::types::Limit;
use core::alloc::Layout;

/// Fills `out` with new objects, as far as memory goes. Returns how many.
#[inline]
pub fn alloc_bulk(layout: Layout, out: &mut [*mut u8]) -> usize {
    let Some(class) = Class::of(layout) else {
        let objects = core::iter::from_fn(|| route::alloc(layout, Limit::Ignore));
        return out.iter_mut().zip(objects).map(|(out, ptr)| *out = ptr.as_ptr()).count();
    };
    let made = thread::with_heap(|heap| Some(heap.alloc_many(class, out))).unwrap_or(0);
    // SAFETY: the slots are ours, and of the layout's class.
    out[..made].iter().for_each(|ptr| unsafe { checked::allocated(ptr.addr(), layout) });
    made
}

/// Frees objects.
///
/// # Safety
/// The caller gives up these allocations, each of which was made here with this layout.
#[inline]
pub unsafe fn dealloc_bulk(layout: Layout, ptrs: &[*mut u8]) {
    // SAFETY: the contract. The first two arms differ in what the compiler knows of the class.
    unsafe {
        if let Some(class) = Class::small(layout) {
            free_rows(ptrs, layout, class);
        } else if let Some(class) = Class::medium(layout) {
            free_rows(ptrs, layout, class);
        } else {
            ptrs.iter().for_each(|&ptr| route::dealloc(ptr, layout));
        }
    }
}

/// # Safety
/// As for [`dealloc_bulk`], and `class` is the layout's.
#[inline(always)]
unsafe fn free_rows(ptrs: &[*mut u8], layout: Layout, class: Class) {
    // SAFETY: the contract.
    ptrs.iter().for_each(|ptr| unsafe { checked::freeing(ptr.addr(), layout) });
    let steps: [usize; ROW] = core::array::from_fn(|i| i * class.size());
    let (rows, rest) = ptrs.as_chunks::<ROW>();
    // SAFETY: the contract.
    unsafe {
        for row in rows {
            free_row(row, &steps, class);
        }
        if !rest.is_empty() {
            free_row(rest, &steps, class);
        }
    }
}

/// # Safety
/// The caller gives up these slots of `class`: at least one, and at most [`ROW`].
#[inline(always)]
unsafe fn free_row(row: &[*mut u8], steps: &[usize; ROW], class: Class) {
    let first = row[0].addr();
    let gaps = row.iter().zip(steps).map(|(ptr, step)| ptr.addr().wrapping_sub(*step) ^ first);
    // A small slab begins with its state, so there adjacent slots are always in one slab.
    let in_one_slab = class.is_small() || class.locate(first).1 + row.len() <= class.slots();
    // SAFETY: the contract, and the tests above.
    unsafe {
        if in_one_slab && gaps.fold(0, |any, gap| any | gap) == 0 {
            slab::free_adjacent(first, row.len(), class);
        } else {
            row.iter().for_each(|ptr| slab::free(ptr.addr(), class));
        }
    }
}
