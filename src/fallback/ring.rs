//! Rings, and the list by which a free finds the ring that an address lies in.
//!
//! The list only grows, and its entries are used again. An entry's bounds are a filter that needs
//! no lock: they cannot miss a live slot, since they were set before it was handed out and stay
//! until it is back. A match may be stale, and so is confirmed under the entry's lock.

use super::semaphore::Semaphore;
use super::slots::Slots;
use super::wakers::contain;
use crate::types::{Limit, RingError, RingStats};
use core::alloc::Layout;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

static FIRST: AtomicPtr<Entry> = AtomicPtr::new(ptr::null_mut());

#[derive(Default)]
struct Entry {
    start: AtomicUsize,
    end: AtomicUsize,
    /// Written only before the entry is published.
    next: AtomicPtr<Entry>,
    tenant: Mutex<Option<Tenant>>,
}

/// A ring, or the slots of a dropped one whose boxes live on.
struct Tenant {
    slots: Slots,
    semaphore: Option<Arc<Semaphore<()>>>,
    is_dropped: bool,
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    // SAFETY: a link is null or a leaked entry, which was complete before it was published.
    let follow = |link: &AtomicPtr<Entry>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&FIRST), move |entry| follow(&entry.next))
}

impl Entry {
    /// Finds a vacant entry, or adds one, and locks it.
    fn vacant() -> (&'static Entry, MutexGuard<'static, Option<Tenant>>) {
        for entry in entries() {
            let tenant = entry.lock();
            if tenant.is_none() {
                return (entry, tenant);
            }
        }
        let entry: &'static Entry = Box::leak(Box::default());
        let tenant = entry.lock();
        let _ = FIRST.try_update(Release, Relaxed, |first| {
            entry.next.store(first, Relaxed);
            Some(ptr::from_ref(entry).cast_mut())
        });
        (entry, tenant)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Tenant>> {
        self.tenant.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn may_contain(&self, addr: usize) -> bool {
        (self.start.load(Relaxed)..self.end.load(Relaxed)).contains(&addr)
    }

    /// Unlocks, and frees the slots if neither a ring nor a box needs them any more.
    fn unlock(&self, mut tenant: MutexGuard<'_, Option<Tenant>>) {
        let finished = tenant.take_if(|tenant| tenant.is_dropped && tenant.slots.is_unused());
        if finished.is_some() {
            self.end.store(0, Relaxed);
        }
        drop(tenant);
    }
}

/// False only if the live allocation at `addr` is no ring's.
#[inline]
pub fn may_contain(addr: usize) -> bool {
    entries().any(|entry| entry.may_contain(addr))
}

/// Frees the allocation at `addr` if it is a ring's, and returns whether it was.
///
/// # Safety
/// The caller owns the allocation, and gives it up if it is a ring's.
#[inline]
pub unsafe fn free(addr: usize) -> bool {
    for entry in entries().filter(|entry| entry.may_contain(addr)) {
        let mut guard = entry.lock();
        if let Some(tenant) = guard.as_mut().filter(|tenant| tenant.slots.span().contains(&addr)) {
            // SAFETY: an allocation in this span is one of the slots, and the caller gives it up.
            unsafe { tenant.slots.put(addr) };
            let semaphore = tenant.semaphore.clone();
            entry.unlock(guard);
            if let Some(semaphore) = semaphore {
                semaphore.leave();
                // If the ring has gone meanwhile, this drops the wakers of leaked futures.
                contain(|| drop(semaphore));
            }
            return true;
        }
    }
    false
}

/// A fixed set of slots of one layout.
pub struct RawRing(&'static Entry);

impl RawRing {
    fn with<R>(&self, work: impl FnOnce(&mut Tenant) -> R) -> R {
        work(self.0.lock().as_mut().expect("a ring keeps its entry"))
    }

    /// The ring's size and history.
    pub fn stats(&self) -> RingStats {
        self.with(|tenant| tenant.slots.stats())
    }
}

impl Drop for RawRing {
    fn drop(&mut self) {
        // The semaphore may hold the waker of a leaked future, which must not be dropped under the lock.
        let semaphore = self.with(|tenant| {
            tenant.is_dropped = true;
            tenant.semaphore.take()
        });
        self.0.unlock(self.0.lock());
        drop(semaphore);
    }
}

/// Builds a ring for a layout that has a class.
pub fn new_ring(layout: Layout, objects: usize, limit: Limit) -> Result<RawRing, RingError> {
    let slots = Slots::new(layout, objects, limit)?;
    let (entry, mut tenant) = Entry::vacant();
    entry.start.store(slots.span().start, Relaxed);
    entry.end.store(slots.span().end, Relaxed);
    *tenant = Some(Tenant { slots, semaphore: None, is_dropped: false });
    Ok(RawRing(entry))
}

/// A ring with a slot for each place in its semaphore. A free gives up a place.
pub struct RawBounded(RawRing, Arc<Semaphore<()>>);

impl RawBounded {
    /// The slots, each of which is for a caller that has taken a place.
    pub fn ring(&self) -> &RawRing {
        &self.0
    }

    /// The places.
    pub fn semaphore(&self) -> &Semaphore<()> {
        &self.1
    }
}

/// Builds a bounded ring for a layout that has a class.
pub fn new_bounded(layout: Layout, objects: usize, limit: Limit) -> Result<RawBounded, RingError> {
    let (ring, semaphore) = (new_ring(layout, objects, limit)?, Arc::new(Semaphore::new(objects)));
    ring.with(|tenant| tenant.semaphore = Some(Arc::clone(&semaphore)));
    Ok(RawBounded(ring, semaphore))
}

/// Hands out the ring's next free slot.
///
/// # Safety
/// The ring was built for this layout. If it is a bounded ring's, the caller has taken a place in
/// that ring's semaphore, which goes with the slot.
pub unsafe fn ring_alloc(ring: &RawRing, _: Layout) -> Option<NonNull<u8>> {
    ring.with(|tenant| tenant.slots.take())
}
