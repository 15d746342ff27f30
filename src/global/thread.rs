//! The process's pool, each thread's lease on a heap, and thread exit.

use crate::heap::{Heap, Owner};
use crate::reclaim::Pool;
use crate::sys::os;
use crate::sys::tls::thread_pointer;
use core::cell::Cell;
use core::ffi::c_void;

static POOL: Pool = Pool::new();

/// Stands in for the heap of a thread that has none. Its stacks are empty and have no room, so the fast
/// paths need no test for it.
// SAFETY: a heap is `Zeroed`.
static NO_HEAP: Heap = unsafe { core::mem::zeroed() };

thread_pointer!(cached, set_cached: Heap = NO_HEAP);

/// The one pool.
#[inline(always)]
pub fn pool() -> &'static Pool {
    &POOL
}

/// The calling thread's heap, or one that is never leased. The result must be used before any of the
/// program's own code runs, since a coroutine may go on on another thread (rule 11).
#[inline(always)]
pub fn heap() -> &'static Heap {
    cached()
}

/// The calling thread's use of its heap, if it has one. The caller has not entered it: see `Entered`.
#[inline(always)]
pub fn owner() -> Option<Owner> {
    let heap = heap();
    // SAFETY: any other heap than `NO_HEAP` is leased by this thread until it exits.
    (!core::ptr::eq(heap, &NO_HEAP)).then(|| unsafe { Owner::new(heap, &POOL.supply) })
}

/// What a thread knows of itself. It has no destructor, and so lasts to the thread's very end.
struct Thread {
    /// Whether the thread has been told of its exit, and will not be again.
    is_exiting: Cell<bool>,
    is_nested: Cell<bool>,
    /// The bytes that the thread asked for under leases that have ended.
    allocated: Cell<u64>,
}

/// Tells of the thread's exit where the OS does not. Its first use may take the loader's lock.
struct Destructor;

impl Drop for Destructor {
    fn drop(&mut self) {
        at_exit(core::ptr::null_mut());
    }
}

thread_local! {
    static THREAD: Thread = const {
        Thread { is_exiting: Cell::new(false), is_nested: Cell::new(false), allocated: Cell::new(0) }
    };
    static DESTRUCTOR: Destructor = const { Destructor };
}

extern "C" fn at_exit(_: *mut c_void) {
    let _ = THREAD.try_with(|thread| thread.is_exiting.set(true));
    if let Some(owner) = owner() {
        // SAFETY: this thread armed the watch as it took a lasting lease.
        os::keeping_errno(|| unsafe { owner.heap().exit_watch.disarm() });
    }
    end_lease();
}

/// Calls `work` with a heap, unless there is no memory for one. A thread that is exiting leases a heap
/// for just this call.
#[inline(always)]
pub fn with_owner<T>(work: impl FnOnce(&mut Owner) -> Option<T>) -> Option<T> {
    let (mut owner, is_lasting) = owner().map(|owner| (owner, true)).or_else(lease)?;
    let result = work(&mut owner);
    if !is_lasting {
        end_lease();
    }
    result
}

/// Gives this thread a heap. Also returns whether the thread will be told when to end the lease.
#[cold]
#[inline(never)]
fn lease() -> Option<(Owner, bool)> {
    if owner().is_none() && !POOL.heaps.has_vacant() {
        unless_nested(|| os::keeping_errno(|| POOL.reap()));
    }
    // That may have allocated, by way of an interposed function. And a caller that was inlined into another
    // shared object has a thread pointer of its own, which is never set.
    if let Some(owner) = owner() {
        return Some((owner, true));
    }
    let known =
        os::with_thread_locals(|| THREAD.try_with(|it| (it.is_exiting.get(), it.allocated.get())));
    let (is_exiting, allocated) = known.unwrap_or((true, 0));
    let take = || POOL.heaps.lease().or_else(|| POOL.heaps.lease_new(&POOL.supply));
    let heap = take().or_else(|| {
        unless_nested(|| os::keeping_errno(|| POOL.trim_thoroughly()));
        owner().is_none().then(take)?
    });
    let Some(heap) = heap else { return Some((owner()?, true)) };
    // SAFETY: we have just taken the lease.
    unsafe { heap.meter() }.start(allocated);
    set_cached(heap);
    // From here on the thread has its heap, so an interposed function of the C library may allocate.
    os::keeping_errno(|| {
        let has_destructor = || DESTRUCTOR.try_with(|_| ()).is_ok();
        // SAFETY: we have the lease, and the last owner was disarmed or reported dead.
        let is_told = !is_exiting && os::call_at_exit(at_exit, unsafe { heap.exit_watch.arm() });
        let is_lasting = is_told || !is_exiting && has_destructor();
        if !is_lasting && !is_exiting {
            // SAFETY: we have just armed the watch.
            unsafe { heap.exit_watch.disarm() };
        }
        Some((owner()?, is_lasting))
    })
}

/// Ends this thread's lease, if it has one.
#[cold]
#[inline(never)]
fn end_lease() {
    let Some((heap, total)) = owner().map(|it| (it.heap(), it.meter().total())) else { return };
    let _ = os::with_thread_locals(|| THREAD.try_with(|it| it.allocated.set(total)));
    set_cached(&NO_HEAP);
    // SAFETY: the lease is ours, and nothing refers to it now. Both callers come after every use of it.
    unsafe { POOL.end_lease(heap) };
}

/// Calls `work`, unless this thread is inside such a call already.
#[inline(never)]
pub fn unless_nested(work: impl FnOnce()) {
    let set = |to| os::with_thread_locals(|| THREAD.try_with(|it| it.is_nested.replace(to)));
    if set(true) == Ok(false) {
        work();
        let _ = set(false);
    }
}

/// All the bytes that this thread has asked for.
#[inline(never)]
pub fn thread_allocated_bytes() -> u64 {
    let earlier = || THREAD.try_with(|thread| thread.allocated.get()).unwrap_or(0);
    owner().map_or_else(|| os::with_thread_locals(earlier), |owner| owner.meter().total())
}
