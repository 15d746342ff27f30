//! Rings in the process's pool.

use super::thread::{self, pool};
use super::{checked, slow};
use crate::class::Class;
use crate::config::{MAX_SEGMENTS, SEGMENT, SLAB};
use crate::heap::Owner;
use crate::pages::Want;
use crate::ring::{Plan, RawBounded, RawRing};
use crate::sys::os;
use crate::types::{Limit, RingError};
use core::alloc::Layout;
use core::ptr::NonNull;

/// Hands out the ring's next free slot.
///
/// # Safety
/// The ring was built for this layout. If it is a bounded ring's, the caller has taken a place in
/// that ring's semaphore, which goes with the slot.
#[inline(always)]
pub unsafe fn ring_alloc(ring: &RawRing, layout: Layout) -> Option<NonNull<u8>> {
    let class = Class::of(layout)?;
    // SAFETY: the heap is this thread's, or one that is never leased. The slot is then ours.
    unsafe {
        let slot = ring.pop(thread::heap(), class).or_else(|| refill(ring));
        Some(checked::hand_out(slot?, layout))
    }
}

/// # Safety
/// If the ring is a bounded one's, the caller has taken a place for the slot.
#[inline(never)]
unsafe extern "C" fn refill(ring: &RawRing) -> Option<NonNull<u8>> {
    // SAFETY: an owner has the lease on its heap, which is one of the process's only pool. Just one slot
    // is taken for the caller's place.
    unsafe {
        let slot = thread::with_owner(
            #[inline(always)]
            |owner| Some(ring.alloc(owner.heap(), &pool().heaps)),
        );
        slot.unwrap_or_else(|| ring.alloc_singly(0))
    }
}

/// Builds a ring, and makes it resident.
pub fn new_ring(layout: Layout, objects: usize, limit: Limit) -> Result<RawRing, RingError> {
    build(layout, |class| Plan::new(class, objects), limit)
}

/// Builds a bounded ring, and makes it resident.
pub fn new_bounded(layout: Layout, objects: usize, limit: Limit) -> Result<RawBounded, RingError> {
    build(layout, |class| Plan::bounded(class, objects), limit)
        .map(|ring| RawBounded::new(ring, objects))
}

fn build(
    layout: Layout,
    plan: impl FnOnce(Class) -> Option<Plan>,
    limit: Limit,
) -> Result<RawRing, RingError> {
    let class = Class::of(layout).ok_or(RingError::TypeTooLarge)?;
    let plan = plan(class).ok_or(RingError::CapacityOverflow)?;
    let bytes = (plan.capacity.div_ceil(class.slots()).checked_mul(class.slabs() * SLAB))
        .filter(|&bytes| bytes / SEGMENT < MAX_SEGMENTS / 2)
        .ok_or(RingError::CapacityOverflow)?;

    if bytes > SEGMENT && !os::could_commit(bytes) {
        return Err(RingError::OutOfMemory);
    }

    let (want, supply) = (Want::slab(class, limit), &pool().supply);
    let attempt = |owner: &mut Owner, reach| {
        supply.format(slow::span(owner, want, reach)?, (class, class.slots()), limit)
    };
    let slab = || {
        let (slab, _) = thread::with_owner(|it| pool().obtain(it, (want.slabs, limit), attempt))?;
        let (first, end) =
            (slab.addr() + class.offset_of(0), slab.addr() + class.offset_of(class.slots()));
        os::populate(slab.addr(), (end - slab.addr()).next_multiple_of(os::page_size()));
        // Not every system takes that advice. Checked mode and AddressSanitizer allow no write to a free slot.
        for addr in (first..end).step_by(os::PAGE).chain([end - 1]).filter(|_| !checked::WATCHING) {
            // SAFETY: we hold the slab, and its slots are all free and committed.
            unsafe { core::ptr::with_exposed_provenance_mut::<u8>(addr).write_volatile(0) };
        }
        Some(slab)
    };
    let heir = thread::with_owner(|owner| Some(owner.heap().home(class)));
    // SAFETY: the home and the slabs are of this class, and a new slab has no home.
    heir.and_then(|heir| unsafe { RawRing::new(class, plan, heir, slab) })
        .ok_or(RingError::OutOfMemory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_come_to_a_free_that_went_unnoticed() {
        let layout = Layout::new::<u64>();
        let ring = new_ring(layout, 20_000, Limit::Ignore).unwrap();
        // SAFETY: the ring is for this layout, and is not bounded.
        let take = || unsafe { ring_alloc(&ring, layout) };
        let slots = Vec::from_iter(core::iter::from_fn(take));
        for lost in [slots[5000], slots[slots.len() - 1]] {
            assert!(take().is_none());
            // SAFETY: the slot is ours. This frees it as a thread does that has not seen the hook.
            unsafe {
                crate::global::checked::freeing(lost.addr().get(), layout);
                crate::slab::free(lost.addr().get(), Class::of(layout).unwrap());
            }
            // Each refusal looks at one more cell. A slab may end in a short one, hence the factor.
            let refusals = 2 * slots.len() / crate::config::GROUP;
            assert_eq!((0..refusals).find_map(|_| take()), Some(lost));
        }
        for slot in slots {
            // SAFETY: every slot is ours again.
            unsafe { crate::global::dealloc(slot.as_ptr(), layout) };
        }
    }
}
