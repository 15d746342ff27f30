//! Rings, and the list in which a free looks for the ring that an address lies in. One lock guards them all.

use super::semaphore::Semaphore;
use super::slots::Slots;
use super::wakers::contain;
use crate::types::{Limit, RingError, RingStats};
use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::alloc::System;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

/// A ring, or the slots of a dropped one whose boxes live on.
struct Tenant {
    slots: Slots,
    semaphore: Option<Arc<Semaphore<()>>>,
    is_dropped: bool,
}

/// The list has the system's allocator, since nothing may be freed here while it is locked.
static TENANTS: LazyLock<Mutex<Vec<Tenant, System>>> = LazyLock::new(|| Vec::new_in(System).into());
/// The length of the list, which spares a program without rings the lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

fn lock() -> MutexGuard<'static, Vec<Tenant, System>> {
    TENANTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `work` with the tenant that `addr` lies in, if there is one. Then it frees the tenant's slots, if
/// neither a ring nor a box needs them any more.
#[inline]
fn with_tenant<T>(addr: usize, work: impl FnOnce(&mut Tenant) -> T) -> Option<T> {
    let mut tenants = (COUNT.load(Relaxed) > 0).then(lock)?;
    let index = tenants.iter().position(|tenant| tenant.slots.span().contains(&addr))?;
    let result = work(&mut tenants[index]);
    let is_finished = tenants[index].is_dropped && tenants[index].slots.is_unused();
    let _finished = is_finished.then(|| tenants.swap_remove(index));
    COUNT.store(tenants.len(), Relaxed);
    drop(tenants);
    Some(result)
}

/// Whether the live allocation at `addr` is a ring's.
#[inline]
pub fn contains(addr: usize) -> bool {
    with_tenant(addr, |_| ()).is_some()
}

/// Frees the allocation at `addr` if it is a ring's, and returns whether it was.
///
/// # Safety
/// The caller owns the allocation, and gives it up if it is a ring's.
#[inline]
pub unsafe fn free(addr: usize) -> bool {
    let put = |tenant: &mut Tenant| {
        // SAFETY: an allocation in this span is one of the slots, and the caller gives it up.
        unsafe { tenant.slots.put(addr) };
        tenant.semaphore.clone()
    };
    let Some(semaphore) = with_tenant(addr, put) else { return false };
    if let Some(semaphore) = semaphore {
        semaphore.leave();
        // If the ring has gone meanwhile, this drops the wakers of leaked futures.
        contain(|| drop(semaphore));
    }
    true
}

/// A fixed set of slots of one layout, which start at this address.
pub struct RawRing(usize);

impl RawRing {
    fn with<T>(&self, work: impl FnOnce(&mut Tenant) -> T) -> T {
        with_tenant(self.0, work).expect("a ring stays in the list")
    }

    /// The ring's size and history.
    pub fn stats(&self) -> RingStats {
        self.with(|tenant| tenant.slots.stats())
    }
}

impl Drop for RawRing {
    fn drop(&mut self) {
        // The semaphore may hold the waker of a leaked future, which must not be dropped under the lock.
        drop(self.with(|tenant| {
            tenant.is_dropped = true;
            tenant.semaphore.take()
        }));
    }
}

/// Builds a ring for a layout that has a class.
pub fn new_ring(layout: Layout, objects: usize, limit: Limit) -> Result<RawRing, RingError> {
    let slots = Slots::new(layout, objects, limit)?;
    let (start, mut tenants) = (slots.span().start, lock());
    tenants.push(Tenant { slots, semaphore: None, is_dropped: false });
    COUNT.store(tenants.len(), Relaxed);
    Ok(RawRing(start))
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
