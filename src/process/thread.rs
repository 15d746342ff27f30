//! The process's pool, each thread's heap, and thread exit.

use crate::heap::{Heap, HeapRecord};
use crate::pool::Pool;
use crate::sys::os;
use core::cell::Cell;

/// The one pool.
pub static POOL: Pool = Pool::new();

/// Stands in for the heap of a thread that has none. Its runs are empty, so the fast paths fall
/// through to [`with_heap`] with no test of their own, and nothing ever writes to it.
// SAFETY: a record is `Zeroed`.
static NO_HEAP: HeapRecord = unsafe { core::mem::zeroed() };

thread_local! {
    /// A copy of the lease with no destructor, which makes it one load to read. Where thread-locals
    /// are emulated it can be reset during thread exit, so it is never the only copy.
    static CURRENT: Cell<&'static HeapRecord> = const { Cell::new(&NO_HEAP) };
    static LEASE: Lease = const { Lease(Cell::new(None)) };
}

/// The thread's lease, which ends when the thread does.
struct Lease(Cell<Option<&'static HeapRecord>>);

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = CURRENT.try_with(|current| current.set(&NO_HEAP));
        if let Some(record) = self.0.take() {
            // SAFETY: this thread has the lease and armed the exit_watch, and can no longer reach it.
            unsafe {
                record.exit_watch.disarm();
                Heap::new(&POOL, record).end_lease();
            }
        }
    }
}

/// The calling thread's record, or an empty one. Use its private part at once, and write to that
/// only where it is not empty.
#[inline(always)]
pub fn record() -> &'static HeapRecord {
    os::keeping_last_error(|| CURRENT.try_with(Cell::get)).unwrap_or(&NO_HEAP)
}

/// The thread's heap, if it has one.
///
/// # Safety
/// The record is [`record`], and the caller does not call the allocator while it uses the result.
#[inline(always)]
pub unsafe fn heap(record: &'static HeapRecord) -> Option<Heap> {
    // SAFETY: this thread has the lease, and no other `Heap` for it is in use.
    (!core::ptr::eq(record, &NO_HEAP)).then(|| unsafe { Heap::new(&POOL, record) })
}

/// Calls `work` with the thread's heap, if it has one. `work` must not call the allocator.
pub fn if_leased(work: impl FnOnce(&mut Heap)) {
    // SAFETY: `work` does not call the allocator.
    if let Some(mut heap) = unsafe { heap(record()) } {
        work(&mut heap);
    }
}

/// Calls `work` with a heap, unless there is no memory for one. `work` must not call the allocator.
#[inline(always)]
pub fn with_heap<T>(mut work: impl FnMut(&mut Heap) -> Option<T>) -> Option<T> {
    // SAFETY: `work` does not call the allocator.
    match unsafe { heap(record()) } {
        Some(mut heap) => work(&mut heap),
        None => with_new_lease(work),
    }
}

#[cold]
#[inline(never)]
fn with_new_lease<T>(mut work: impl FnMut(&mut Heap) -> Option<T>) -> Option<T> {
    let (mut heap, lasting) = os::keeping_last_error(lease)?;
    let result = work(&mut heap);
    if !lasting {
        heap.end_lease();
    }
    result
}

/// Leases a heap: for the thread's life, or for one call if its destructor has already run.
fn lease() -> Option<(Heap, bool)> {
    let lasting = LEASE.try_with(|lease| {
        if lease.0.get().is_none() {
            let record = POOL.lease()?.record();
            // SAFETY: we have the lease, and the last lessee was disarmed or reported dead.
            unsafe { record.exit_watch.arm() };
            lease.0.set(Some(record));
        }
        lease.0.get()
    });
    let Ok(record) = lasting else { return Some((POOL.lease()?, false)) };
    let record = record?;
    let _ = CURRENT.try_with(|current| current.set(record));
    // SAFETY: this thread has the lease, and calls do not nest.
    Some((unsafe { Heap::new(&POOL, record) }, true))
}
