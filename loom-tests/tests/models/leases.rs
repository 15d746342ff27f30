//! The fast paths and the hot stacks, against a visitor that empties the heap.

use crate::world::{FOUR, Lease, Object, TWO, race, with_pool, with_pool_briefly};
use granule_loom_tests::backend::large::Large;
use granule_loom_tests::class::Class;
use granule_loom_tests::config::SLAB;
use granule_loom_tests::heap::Heap;
use granule_loom_tests::pool::Pool;
use granule_loom_tests::record::Record;
use granule_loom_tests::slab::Slot;
use granule_loom_tests::sys::os;
use granule_loom_tests::types::Limit;
use std::alloc::Layout;
use std::ptr::NonNull;

/// A thread that enters its record for each call, in the order that `process` does.
struct Thread {
    pool: &'static Pool,
    record: &'static Record,
}

impl Thread {
    fn start(pool: &'static Pool) -> Thread {
        Thread { pool, record: pool.lease().unwrap().record() }
    }

    fn heap(&mut self) -> Heap {
        // SAFETY: the lease is ours, and the caller drops the heap before it asks for another.
        unsafe {
            Heap::enter(self.pool, self.record).unwrap_or_else(|| {
                self.pool.heaps.end_lease(self.record);
                let heap = self.pool.lease().unwrap();
                self.record = heap.record();
                heap
            })
        }
    }

    fn alloc(&mut self, class: Class) -> Object {
        let record = self.record;
        // SAFETY: the lease is ours, and each step is taken only if the one before has failed.
        let quick = unsafe {
            if class.is_small() {
                record.pop(class).map(Some).unwrap_or_else(|bits| {
                    let slot =
                        record.pop_hot(class).or_else(|| record.try_enter()?.sweep_on(class));
                    slot.or_else(|| {
                        record.put_back(class, bits);
                        None
                    })
                })
            } else {
                record.try_enter().and_then(|mut inside| Some(inside.pop_medium(class)?.0))
            }
        };
        Object::at(
            quick.unwrap_or_else(|| self.heap().alloc(class, Limit::Ignore).unwrap().0),
            class,
        )
    }

    /// Frees an object to the hot stack if it can. Returns whether it did.
    fn free(&self, object: Object, class: Class) -> bool {
        let addr = object.into_raw().addr();
        // SAFETY: the lease and the slot are ours.
        unsafe {
            let slot = Slot::at(addr, class);
            let kept = slot.state().flags().are_hot() && self.record.keep_hot(&slot, addr, class);
            if !kept {
                slot.report();
            }
            kept
        }
    }

    fn exit(self) {
        // SAFETY: the lease is ours, and `self` is consumed.
        unsafe { self.pool.end_lease(self.record) }
    }
}

/// Empties the heap if it can, and then uses what that has freed.
fn visitor(thread: &Thread, class: Class) -> impl FnOnce() -> Option<Object> + use<> {
    let (pool, record) = (thread.pool, thread.record);
    move || {
        let slab = record.visit(&pool.supply).then(|| record.home(class).pop())??;
        let run = slab.take_committed();
        slab.go_home();
        let mut run = run?;
        // SAFETY: the run is of this class.
        unsafe {
            let object = Object::at(run.pop(class)?, class);
            run.release(class);
            Some(object)
        }
    }
}

#[test]
fn a_visit_takes_all_that_an_idle_heap_has() {
    with_pool(|pool| {
        let mut thread = Thread::start(pool);
        let (small, medium) = (thread.alloc(FOUR), thread.alloc(TWO));
        assert!(thread.free(medium, TWO));
        drop(small);
        let committed = pool.supply.budget.committed();
        race(|| (pool.reclaim(), pool.purge()), || ());
        assert_eq!(pool.supply.budget.committed(), committed - 2 * SLAB);
        drop(thread.alloc(FOUR));
        thread.exit();
    });
}

#[test]
fn the_fast_path_against_a_visit() {
    with_pool(|pool| {
        let mut thread = Thread::start(pool);
        let first = thread.alloc(FOUR);
        drop((race(visitor(&thread, FOUR), || thread.alloc(FOUR)), first));
        thread.exit();
    });
}

#[test]
fn a_refill_against_a_visit() {
    with_pool(|pool| {
        let mut thread = Thread::start(pool);
        let first = [thread.alloc(FOUR), thread.alloc(FOUR)];
        drop((race(visitor(&thread, FOUR), || thread.alloc(FOUR)), first));
        thread.exit();
    });
}

#[test]
fn the_hot_stack_against_a_visit() {
    with_pool(|pool| {
        let mut thread = Thread::start(pool);
        let [a, b] = [thread.alloc(TWO), thread.alloc(TWO)];
        let reuse = race(visitor(&thread, TWO), || {
            thread.free(a, TWO);
            thread.alloc(TWO)
        });
        drop((reuse, b));
        thread.exit();
    });
}

/// Has a thread make two small objects, which empties its run, and makes their slab hot.
fn two_in_a_hot_slab(thread: &mut Thread) -> [Object; 2] {
    [thread.alloc(FOUR), thread.alloc(FOUR)].map(|object| {
        let slot = object.into_raw();
        // SAFETY: the slot is ours. The slab is in this thread's hand, and open.
        unsafe { Slot::at(slot.addr(), FOUR) }.state().open(true);
        Object::at(NonNull::new(slot).unwrap(), FOUR)
    })
}

#[test]
fn a_hot_pop_and_push_against_a_visit() {
    with_pool_briefly(|pool| {
        let mut thread = Thread::start(pool);
        let [a, b] = two_in_a_hot_slab(&mut thread);
        assert!(thread.free(a, FOUR));
        drop(race(visitor(&thread, FOUR), || {
            let object = thread.alloc(FOUR);
            thread.free(b, FOUR);
            object
        }));
        thread.exit();
    });
}

#[test]
fn a_hot_push_and_pop_against_a_visit() {
    with_pool_briefly(|pool| {
        let mut thread = Thread::start(pool);
        let [a, b] = two_in_a_hot_slab(&mut thread);
        drop(race(visitor(&thread, FOUR), || {
            thread.free(a, FOUR);
            thread.free(b, FOUR);
            thread.alloc(FOUR)
        }));
        thread.exit();
    });
}

#[test]
fn a_hot_block_against_a_visit() {
    with_pool(|pool| {
        let mut thread = Thread::start(pool);
        let layout = Layout::from_size_align(SLAB, SLAB).unwrap();
        let cycle = |thread: &mut Thread| {
            let addr = thread.heap().alloc_large(layout, false, Limit::Ignore).unwrap();
            os::own(addr, SLAB);
            os::disown(addr, SLAB);
            // SAFETY: the lease and the block are ours.
            let unwanted = unsafe {
                let block = Large::of(addr, SLAB);
                match thread.record.try_enter() {
                    Some(inside) => inside.blocks().keep(block, &pool.supply),
                    None => Some(block),
                }
            };
            if let Some(block) = unwanted {
                block.release(&pool.supply);
            }
        };
        cycle(&mut thread);
        let record = thread.record;
        race(|| (record.visit(&pool.supply), pool.purge()), || cycle(&mut thread));
        thread.exit();
    });
}

#[test]
fn exit_and_a_new_lessee_against_a_visit() {
    with_pool_briefly(|pool| {
        let mut thread = Thread::start(pool);
        let first = thread.alloc(FOUR);
        let objects = race(visitor(&thread, FOUR), || {
            thread.exit();
            let mut next = Thread::start(pool);
            let object = next.alloc(FOUR);
            next.exit();
            object
        });
        drop((objects, first));
    });
}

/// The second visitor follows one whose visit the lessee has noticed.
#[test]
fn two_visits_against_the_fast_path() {
    with_pool_briefly(|pool| {
        let mut thread = Thread::start(pool);
        let first = thread.alloc(FOUR);
        let visits = [visitor(&thread, FOUR), visitor(&thread, FOUR)];
        let objects = race(|| visits.map(|visit| visit()), || thread.alloc(FOUR));
        drop((objects, first));
        thread.exit();
    });
}
