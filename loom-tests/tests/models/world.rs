//! What the models share.

use granule_loom_tests::class::Class;
use granule_loom_tests::config::SLAB;
use granule_loom_tests::global::thread;
use granule_loom_tests::heap::{Entered, Heap, Owner, Reach};
use granule_loom_tests::pages::{Kind, Want};
use granule_loom_tests::reclaim::Pool;
use granule_loom_tests::slab::{self, HeldSlab};
use granule_loom_tests::sys::os;
use granule_loom_tests::types::Limit;
use std::cell::Cell;
use std::ptr::NonNull;

/// A medium class: two slots to a slab, in one group.
pub const TWO: Class = Class::at(1);
/// A small class: four slots to a slab, in two groups.
pub const FOUR: Class = Class::at(0);

/// Leases a heap.
pub fn lease(pool: &'static Pool) -> &'static Heap {
    pool.heaps.lease().or_else(|| pool.heaps.lease_new(&pool.supply)).unwrap()
}

/// A thread that stays inside its heap until it exits. Entering is a full fence under loom, which would
/// hide a missing ordering.
pub struct Inside {
    pool: &'static Pool,
    pub heap: &'static Heap,
    pub entered: Entered<'static>,
}

impl Inside {
    pub fn new(pool: &'static Pool) -> Inside {
        let heap = lease(pool);
        // SAFETY: the lease is ours until `exit`. The owner's memory outlasts the execution.
        let owner = unsafe { &mut *place(Owner::new(heap, &pool.supply)) };
        Inside { pool, heap, entered: owner.enter() }
    }

    /// Takes a slot, and looks for other classes' empty slabs before it grows the process.
    pub fn alloc(&mut self, class: Class, limit: Limit) -> Option<NonNull<u8>> {
        [Reach::Used, Reach::New, Reach::Anything].into_iter().find_map(|reach| {
            if reach == Reach::New {
                self.pool.collect_all();
            }
            Some(self.entered.alloc(class, (limit, reach), &self.pool.heaps)?.0)
        })
    }

    pub fn exit(self) {
        drop(self.entered);
        // SAFETY: the lease is ours, and we have left the heap.
        unsafe { self.pool.end_lease(self.heap) }
    }
}

/// A slab that belongs to no heap, with all its pages committed.
pub fn new_slab(pool: &Pool, class: Class) -> HeldSlab {
    let span = pool.supply.take(Want::slab(class, Limit::Ignore)).unwrap();
    pool.supply.format(span, (class, class.slots()), Limit::Ignore).unwrap().0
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
        thread::start(pool, lasting(Heap::default()));
        model(pool);
        // SAFETY: every other thread has been joined.
        unsafe { pool.audit() }.unwrap();
        pool.look_everywhere();
        pool.empty_all();
        pool.purge_all();
        let chunks =
            pool.supply.segments().filter(|it| it.mapped() > SLAB).flat_map(|it| &it.chunks);
        let free: u32 = chunks.map(|chunk| chunk.get(Kind::Clean).count_ones()).sum();
        let mapped = pool.supply.budget.mapped.get() / SLAB;
        let kept = pool.supply.indices() + pool.heaps.iter().count();
        assert_eq!(free as usize + kept, mapped, "memory was lost");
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
    // SAFETY: the value has just been written there.
    unsafe { &*place(value) }
}

fn place<T>(value: T) -> *mut T {
    let addr = os::reserve(size_of::<T>(), align_of::<T>()).unwrap();
    let place = std::ptr::with_exposed_provenance_mut::<T>(addr);
    // SAFETY: the memory is new, fits a `T`, and outlasts the execution.
    unsafe { place.write(value) };
    place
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
    pub fn new(heap: &mut Inside, class: Class) -> Object {
        Object::at(heap.alloc(class, Limit::Ignore).unwrap(), class)
    }

    pub fn many<const N: usize>(heap: &mut Inside, class: Class) -> [Object; N] {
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
    let mut heap = Inside::new(pool);
    let objects = Object::many(&mut heap, class);
    heap.exit();
    objects
}
