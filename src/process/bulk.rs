//! Many objects of one layout at once.

use super::{checked, free, route, sampling, thread};
use crate::class::Class;
use crate::config::SLAB;
use crate::slab;
use crate::types::Limit;
use core::alloc::Layout;

/// Fills `out` with new objects, as far as memory goes. Returns how many.
#[inline]
pub fn alloc_bulk(layout: Layout, out: &mut [*mut u8]) -> usize {
    let Some(class) = Class::of(layout) else {
        let objects = core::iter::from_fn(|| route::alloc(layout, Limit::Ignore));
        return out.iter_mut().zip(objects).map(|(out, ptr)| *out = ptr.as_ptr()).count();
    };
    // SAFETY: a heap calls nothing that allocates.
    let made = unsafe { thread::with_heap(|heap| Some(heap.alloc_many(class, out))) }.unwrap_or(0);
    // SAFETY: the slots are ours, and of this class, and the heap has been left.
    unsafe { sampling::bulk(class, &mut out[..made]) };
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
    if let Some(class) = Class::of(layout) {
        thread::POOL.relief.note_freed(Some(class), ptrs.len() * layout.size() / SLAB);
    }
    let note = |ptr: &*mut u8| {
        // SAFETY: the memory is the caller's.
        unsafe { checked::freeing(ptr.addr(), layout) }
    };
    // SAFETY: the memory is the caller's, and the layout picks the same class as it did before.
    unsafe {
        if let Some(class) = Class::small(layout) {
            ptrs.iter().for_each(note);
            slab::free_many(ptrs, class, |ptr| free::free_small(ptr.addr(), class));
        } else if let Some(class) = Class::medium(layout) {
            ptrs.iter().for_each(note);
            slab::free_many(ptrs, class, |ptr| free::free_flagged(ptr.addr(), class));
        } else {
            ptrs.iter().for_each(|&ptr| free::dealloc(ptr, layout));
        }
    }
}
