//! The fast paths, as they are shipped, against other threads' frees and against a visitor.

use crate::world::{FOUR, Object, TWO, lease, race, with_pool, with_pool_briefly};
use granule_loom_tests::class::Class;
use granule_loom_tests::config::SLAB;
use granule_loom_tests::global::{bulk, fast, thread};
use granule_loom_tests::heap::{Fences, Heap};
use granule_loom_tests::pages::Large;
use granule_loom_tests::reclaim::Pool;
use granule_loom_tests::sys::{bits::ones, os};
use granule_loom_tests::types::Limit;
use std::alloc::Layout;
use std::ptr::{NonNull, with_exposed_provenance_mut};

fn layout(class: Class) -> Layout {
    Layout::from_size_align(class.size(), 1).unwrap()
}

/// A thread that calls the allocator as a program does.
#[derive(Clone, Copy)]
struct Thread {
    pool: &'static Pool,
    heap: &'static Heap,
    fences: &'static Fences,
}

impl Thread {
    fn start(pool: &'static Pool) -> Thread {
        let heap = lease(pool);
        // SAFETY: we have just taken the lease.
        unsafe { heap.meter() }.start(0);
        Thread { pool, heap, fences: crate::world::lasting(Fences::default()) }
    }

    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the lease is ours, and each model has one thread use it at a time.
        unsafe { thread::with_lease(self.heap, work) }
    }

    fn alloc(self, class: Class) -> Object {
        Object::at(self.run(|| fast::alloc(layout(class), Limit::Ignore)).unwrap(), class)
    }

    fn free(self, object: Object, class: Class) {
        // SAFETY: the slot is ours, and was made with this layout.
        self.run(|| unsafe { fast::dealloc(object.into_raw(), layout(class)) });
    }

    /// Puts two slots on the class's stack, by the fast path, and leaves the next tick far off.
    fn with_full_stack(pool: &'static Pool, class: Class) -> Thread {
        let thread = Thread::start(pool);
        [thread.alloc(class), thread.alloc(class)]
            .into_iter()
            .for_each(|object| thread.free(object, class));
        assert_eq!(thread.heap.reserved(class), 2);
        thread
    }

    fn ahead(self, class: Class) -> &'static loom::cell::Cell<u16> {
        // SAFETY: the lease is ours.
        unsafe { self.heap.stack(class).ahead() }
    }

    fn ask(self) {
        self.heap.visit().inspect(|visitor| _ = visitor.ask(self.fences, 0));
    }

    /// Takes the heap's stock if it can, and then uses every free slot of a slab that it finds.
    fn take(self, class: Class) -> Vec<Object> {
        self.heap.visit().inspect(|visitor| _ = visitor.take(self.fences, &self.pool.supply));
        let Some(slab) = self.heap.home(class).pop() else { return Vec::new() };
        let committed = |slot: usize| u64::from(slab.are_committed(slot..slot + 1)) << slot;
        // SAFETY: we hold the slab, and take only slots that are free and committed.
        let objects = unsafe {
            let slots = slab.slots(class, 0);
            let bits = slots.free_bits() & (committed(0) | committed(1));
            slots.take(bits);
            let slot = |index| with_exposed_provenance_mut(slots.base() + index * class.size());
            ones(bits).map(|it| Object::at(NonNull::new(slot(it)).unwrap(), class)).collect()
        };
        slab.go_home();
        objects
    }

    fn visitor(self, class: Class) -> impl FnOnce() -> Vec<Object> {
        move || (self.ask(), self.take(class)).1
    }

    fn exit(self) {
        // SAFETY: the lease is ours, and is not used again.
        unsafe { self.pool.end_lease(self.heap) }
    }
}

#[test]
fn a_visit_takes_all_that_an_idle_heap_has() {
    with_pool(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        thread.free(thread.alloc(TWO), TWO);
        race(|| pool.empty_all(), || ());
        assert_eq!([FOUR, TWO].map(|class| thread.heap.home(class).slabs()), [0, 0]);
        drop(thread.alloc(FOUR));
        thread.exit();
    });
}

#[test]
fn pops_against_a_visit() {
    with_pool_briefly(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        drop(race(thread.visitor(FOUR), || thread.alloc(FOUR)));
        thread.exit();
    });
}

#[test]
fn a_refill_against_a_visit() {
    with_pool(|pool| {
        let thread = Thread::start(pool);
        let first = [thread.alloc(FOUR), thread.alloc(FOUR)];
        drop((race(thread.visitor(FOUR), || thread.alloc(FOUR)), first));
        thread.exit();
    });
}

#[test]
fn a_pop_and_a_push_against_a_visit() {
    with_pool_briefly(|pool| {
        let thread = Thread::with_full_stack(pool, TWO);
        let first = thread.alloc(TWO);
        drop(race(thread.visitor(TWO), || (thread.alloc(TWO), thread.free(first, TWO))));
        thread.exit();
    });
}

#[test]
fn pushes_against_a_visit() {
    with_pool(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        let objects = [thread.alloc(FOUR), thread.alloc(FOUR)];
        drop(race(thread.visitor(FOUR), || objects.map(|object| thread.free(object, FOUR))));
        thread.exit();
    });
}

#[test]
fn an_overflow_against_a_visit() {
    with_pool_briefly(|pool| {
        let thread = Thread::start(pool);
        let [a, b, c, d] = [(); 4].map(|()| thread.alloc(FOUR));
        [a, b].into_iter().for_each(|object| thread.free(object, FOUR));
        drop(race(thread.visitor(FOUR), || [c, d].map(|object| thread.free(object, FOUR))));
        thread.exit();
    });
}

/// The visitor asks while the owner is opening a gate that was closed before.
#[test]
fn reopening_against_a_visit() {
    with_pool(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        thread.heap.gate.close();
        let (_, first) = race(move || thread.ask(), || thread.alloc(FOUR));
        drop((thread.take(FOUR), thread.alloc(FOUR), first));
        thread.exit();
    });
}

/// The visitor asks while the owner's tick sets the next interval, which must not open the gate again.
#[test]
fn a_tick_against_a_visit() {
    with_pool(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        // SAFETY: the lease is this thread's.
        let meter = unsafe { thread.heap.meter() };
        meter.hurry(2);
        race(move || thread.ask(), || meter.tick(0));
        drop((thread.take(FOUR), thread.alloc(FOUR)));
        thread.exit();
    });
}

/// One thread asks, another's fence serves that request, and the first then takes the stock.
#[test]
fn a_shared_fence_against_a_pop() {
    with_pool_briefly(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        let idle = Thread { fences: thread.fences, ..Thread::start(pool) };
        let fence = move || drop(idle.visitor(TWO)());
        drop(race(fence, || race(thread.visitor(FOUR), || thread.alloc(FOUR))));
        [thread, idle].into_iter().for_each(Thread::exit);
    });
}

#[test]
fn one_visitor_asks_and_another_takes() {
    with_pool(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        drop(race(move || thread.ask(), || thread.take(FOUR)));
        thread.exit();
    });
}

#[test]
fn a_cached_block_against_a_visit() {
    with_pool_briefly(|pool| {
        let thread = Thread::start(pool);
        let layout = Layout::from_size_align(SLAB, SLAB).unwrap();
        // loom's medium class covers every size that the real ones do, so this goes round the fast path.
        let cycle = || {
            let mut owner = thread::owner().unwrap();
            let mut entered = owner.enter();
            let block = entered.take_block(layout, Limit::Ignore).or_else(|| {
                let request = (layout, entered.next_in_series(SLAB));
                Large::new(&pool.supply, request, (Limit::Ignore, false), |it| pool.supply.take(it))
            });
            drop(entered);
            let block = block.unwrap();
            os::own(block.addr(), SLAB);
            os::disown(block.addr(), SLAB);
            assert!(owner.enter().keep_block(block).is_none());
        };
        thread.run(cycle);
        race(move || (thread.visitor(TWO)(), pool.purge_all()), || thread.run(cycle));
        thread.exit();
    });
}

#[test]
#[ignore = "it is slow, so only CI runs it"]
fn exit_and_a_new_owner_against_a_visit() {
    with_pool_briefly(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        drop(race(thread.visitor(FOUR), || {
            thread.exit();
            let next = Thread::start(pool);
            (next.alloc(FOUR), next.exit())
        }));
    });
}

/// The second visitor follows one whose visit the owner has noticed.
#[test]
fn two_visits_against_a_pop() {
    with_pool_briefly(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        let visits = [thread.visitor(FOUR), thread.visitor(FOUR)];
        drop(race(|| visits.map(|visit| visit()), || thread.alloc(FOUR)));
        thread.exit();
    });
}

/// Another thread's free ends the keeping, while the keeper frees into the same slab and reuses it.
#[test]
fn a_foreign_free_against_the_keeper() {
    with_pool_briefly(|pool| {
        let (keeper, other) = (Thread::start(pool), Thread::start(pool));
        let [a, b] = [keeper.alloc(FOUR), keeper.alloc(FOUR)];
        drop(race(
            move || other.free(a, FOUR),
            || {
                keeper.free(b, FOUR);
                [(); 3].map(|()| keeper.alloc(FOUR))
            },
        ));
        assert_eq!(other.heap.reserved(FOUR), 0, "two threads have come to share a line");
        [keeper, other].into_iter().for_each(Thread::exit);
    });
}

#[test]
fn bulk_calls_against_a_visit() {
    with_pool_briefly(|pool| {
        let thread = Thread::with_full_stack(pool, FOUR);
        drop(race(thread.visitor(FOUR), || {
            let mut slots = [std::ptr::null_mut(); 3];
            assert_eq!(thread.run(|| bulk::alloc_bulk(layout(FOUR), &mut slots)), 3);
            let slots = slots.map(|slot| Object::at(NonNull::new(slot).unwrap(), FOUR));
            // SAFETY: the slots are ours, and were made with this layout.
            thread
                .run(|| unsafe { bulk::dealloc_bulk(layout(FOUR), &slots.map(Object::into_raw)) });
        }));
        thread.exit();
    });
}

/// A thread that has used up the first group of a slab whose pages are all committed. The result also has
/// those two objects.
fn before_a_dense_refill(pool: &'static Pool) -> (Thread, [Object; 2]) {
    let thread = Thread::start(pool);
    let slab = crate::world::new_slab(pool, FOUR);
    // SAFETY: this is the heap's home for the slab's class.
    unsafe { slab.move_to(Some(thread.heap.home(FOUR))) };
    slab.go_home();
    let objects = [thread.alloc(FOUR), thread.alloc(FOUR)];
    assert_eq!(thread.heap.reserved(FOUR), 0);
    // Only a dense refill sets this again.
    thread.ahead(FOUR).set(0);
    (thread, objects)
}

#[test]
fn a_dense_refill_against_frees() {
    with_pool(|pool| {
        let (thread, objects) = before_a_dense_refill(pool);
        let (_, third) = race(move || drop(objects), || thread.alloc(FOUR));
        assert_ne!(thread.ahead(FOUR).get(), 0, "the refill was not dense");
        drop((third, thread.alloc(FOUR)));
        thread.exit();
    });
}

#[test]
fn a_dense_refill_against_a_visit() {
    with_pool_briefly(|pool| {
        let (thread, objects) = before_a_dense_refill(pool);
        drop((race(thread.visitor(FOUR), || thread.alloc(FOUR)), objects));
        thread.exit();
    });
}
