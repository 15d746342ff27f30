//! Many objects of one layout at once.

use super::{checked, fast, free, sampling, slow, thread, tick};
use crate::class::Class;
use crate::config::SLAB;
use crate::heap::{Owner, word_for};
use crate::slab;
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::NonNull;

/// Fills `out` with new objects, as far as memory goes. Returns how many.
#[inline]
pub fn alloc_bulk(layout: Layout, out: &mut [*mut u8]) -> usize {
    let Some(class) = Class::of(layout) else {
        let objects = core::iter::from_fn(|| fast::alloc(layout, Limit::Ignore));
        return out.iter_mut().zip(objects).map(|(out, ptr)| *out = ptr.as_ptr()).count();
    };
    let fill = |owner: &mut Owner| {
        tick::excuse(owner, layout.size().saturating_mul(out.len()));
        let mut made = owner.enter().pop_many(class, out);
        while made < out.len()
            && let Some((slot, _)) = slow::slot(owner, class, Limit::Ignore)
        {
            out[made] = slot.as_ptr();
            made += 1 + owner.enter().pop_many(class, &mut out[made + 1..]);
        }
        // SAFETY: the slots are ours, and of the layout's class.
        unsafe { count(owner, layout, &mut out[..made]) };
        Some(made)
    };
    let made = thread::with_owner(fill).unwrap_or(0);
    // SAFETY: the slots are ours, and of the layout's class.
    out[..made].iter().for_each(|ptr| unsafe { checked::allocated(ptr.addr(), layout) });
    made
}

/// Counts new slots on the meter, and exchanges those that are samples.
///
/// # Safety
/// The caller owns the slots, which are of the layout's class.
#[inline]
unsafe fn count(owner: &mut Owner, layout: Layout, mut slots: &mut [*mut u8]) {
    let (word, size) = (word_for(layout), layout.size());
    loop {
        let (left, bytes) = (owner.meter().left(word).saturating_sub(1), slots.len() * size);
        let quiet = if bytes as u64 <= left { slots.len() } else { left as usize / size };
        owner.meter().count(word, quiet * size);
        let Some((slot, rest)) = slots[quiet..].split_first_mut() else { return };
        if tick::count(owner, layout) {
            // SAFETY: the slot is the caller's, who gets the other in its place.
            let sample = NonNull::new(*slot)
                .and_then(|it| unsafe { sampling::take_sample(it, layout, Limit::Ignore) });
            *slot = sample.map_or(*slot, NonNull::as_ptr);
        }
        slots = rest;
    }
}

/// Frees objects.
///
/// # Safety
/// The caller gives up these allocations, each of which was made here with this layout.
#[inline]
pub unsafe fn dealloc_bulk(layout: Layout, ptrs: &[*mut u8]) {
    // SAFETY: the memory is the caller's, and the layout picks the same class as it did before.
    unsafe {
        let Some(class) = Class::of(layout) else {
            return ptrs.iter().for_each(|&ptr| fast::dealloc(ptr, layout));
        };
        ptrs.iter().for_each(|ptr| checked::freeing(ptr.addr(), layout));
        slab::free_many(ptrs, class, |ptr| {
            if !fast::try_free(ptr.addr(), class) {
                free::slowly(ptr.addr(), layout.size(), layout.align());
            }
        });
    }
    if let slabs @ 1.. = ptrs.len() * layout.size() / SLAB {
        tick::after_free(slabs);
    }
}
