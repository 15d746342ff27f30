//! What the models share.

use granule_loom_tests::class::Class;
use granule_loom_tests::config::{RECORDS_PER_SLAB, SLAB};
use granule_loom_tests::heap::Heap;
use granule_loom_tests::pool::Pool;
use granule_loom_tests::slab;
use granule_loom_tests::sys::os;
use granule_loom_tests::types::Limit;
use std::cell::Cell;
use std::ptr::NonNull;

/// A medium class: two slots to a slab, in one group.
pub const TWO: Class = Class::at(1);
/// A small class: four slots to a slab, in two groups.
pub const FOUR: Class = Class::at(0);

/// Starts a thread's use of a pool. The thread stays inside its record until it exits.
pub trait Lease {
    fn lease(&'static self) -> Option<Heap>;
}

impl Lease for Pool {
    fn lease(&'static self) -> Option<Heap> {
        Heap::lease(self)
    }
}

/// Ends it.
pub trait Exit {
    fn exit(self);
}

impl Exit for Heap {
    fn exit(self) {
        // SAFETY: the models reach a lease only through its heap.
        unsafe { self.end_lease() }
    }
}

thread_local! {
    /// A bit for each call of [`race`]: whether the new thread starts first.
    static HEAD_STARTS: Cell<u32> = const { Cell::new(0) };
    static PREEMPTIONS: Cell<usize> = const { Cell::new(3) };
}

/// Explores `model`, with at most three preemptions unless the environment says otherwise.
///
/// loom remembers only the last access to each atomic, so a thread's own load can hide an earlier
/// one that it races with. Starting from each order of the threads makes up for that.
pub fn explore(model: impl Fn() + Copy + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS.get());
    builder.max_branches = 20_000;
    for head_starts in 0..4 {
        builder.check(move || {
            os::reset();
            HEAD_STARTS.set(head_starts);
            model();
        });
    }
}

/// Explores `model` on a new pool. It must free all that it allocates and end every lease; all the
/// memory must then find its way back.
pub fn with_pool(model: fn(&'static Pool)) {
    explore(move || {
        let pool = lasting(Pool::default());
        model(pool);
        pool.reclaim();
        pool.purge();
        let kept = pool.supply.places() + pool.heaps.iter().count().div_ceil(RECORDS_PER_SLAB);
        assert_eq!(pool.supply.budget.committed(), kept * SLAB, "memory was lost");
    });
}

/// [`with_pool`] with two preemptions, for a model so long that three would take a minute.
pub fn with_pool_briefly(model: fn(&'static Pool)) {
    let usual = PREEMPTIONS.replace(2);
    with_pool(model);
    PREEMPTIONS.set(usual);
}

/// Keeps a value until the next execution begins.
pub fn lasting<T>(value: T) -> &'static T {
    let addr = os::reserve(size_of::<T>(), align_of::<T>()).unwrap();
    let place = std::ptr::with_exposed_provenance_mut::<T>(addr);
    // SAFETY: the memory is new, fits a `T`, and outlasts the execution.
    unsafe {
        place.write(value);
        &*place
    }
}

/// Runs `theirs` on another thread while this one runs `ours`.
pub fn race<A: 'static, B>(
    theirs: impl FnOnce() -> A + 'static,
    ours: impl FnOnce() -> B,
) -> (A, B) {
    let thread = loom::thread::spawn(theirs);
    if HEAD_STARTS.replace(HEAD_STARTS.get() >> 1) & 1 == 1 {
        loom::thread::yield_now();
    }
    let ours = ours();
    (thread.join().unwrap(), ours)
}

/// A live slot, which is freed on drop.
pub struct Object {
    pub addr: usize,
    class: Class,
}

impl Object {
    pub fn new(heap: &mut Heap, class: Class) -> Object {
        Object::at(heap.alloc(class, Limit::Ignore).unwrap().0, class)
    }

    pub fn many<const N: usize>(heap: &mut Heap, class: Class) -> [Object; N] {
        std::array::from_fn(|_| Object::new(heap, class))
    }

    pub fn at(slot: NonNull<u8>, class: Class) -> Object {
        let addr = slot.addr().get();
        os::own(addr, class.size());
        Object { addr, class }
    }

    /// The slot, for a model to free in some other way.
    pub fn into_raw(self) -> *mut u8 {
        os::disown(self.addr, self.class.size());
        std::ptr::with_exposed_provenance_mut(std::mem::ManuallyDrop::new(self).addr)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            os::disown(self.addr, self.class.size());
            // SAFETY: the slot is ours.
            unsafe { slab::free(self.addr, self.class) };
        }
    }
}

/// Allocates on a thread that then exits.
pub fn as_thread<const N: usize>(pool: &'static Pool, class: Class) -> [Object; N] {
    let mut heap = pool.lease().unwrap();
    let objects = Object::many(&mut heap, class);
    heap.exit();
    objects
}
