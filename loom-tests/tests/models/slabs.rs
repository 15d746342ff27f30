//! Markers and the slab's state.

use crate::world::{
    FOUR, Inside, Object, TWO, as_thread, new_slab, race, with_pool, with_pool_briefly,
};
use granule_loom_tests::heap::Reach;
use granule_loom_tests::reclaim::Pool;
use granule_loom_tests::slab::{self, Descriptor};
use granule_loom_tests::types::Limit;

#[test]
fn free_against_sweep() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c, d] = Object::many(&mut heap, FOUR);
        let (_, more) = race(move || drop((a, c)), || Object::many::<2>(&mut heap, FOUR));
        drop((b, d, more));
        heap.exit();
    });
}

#[test]
fn two_frees_wake_a_parked_slab_once() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c, d] = Object::many(&mut heap, TWO);
        let sweep = || Object::many::<1>(&mut heap, TWO);
        drop((race(move || drop(a), || race(move || drop(b), sweep)), c, d));
        heap.exit();
    });
}

/// As soon as the marker is set, the slab may change class and be filled and parked again.
#[test]
fn free_against_retire_and_reuse() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c, d, e] = Object::many(&mut heap, FOUR);
        let (_, reused) = race(
            move || drop(a),
            || {
                drop((b, c, d));
                pool.collect_all();
                Object::many::<3>(&mut heap, TWO)
            },
        );
        drop((e, reused));
        heap.exit();
    });
}

/// Frees the first of some objects during a sweep, and looks for its slot after `then`.
fn assert_a_free_is_swept<const BEFORE: usize>(pool: &'static Pool, then: impl FnOnce()) {
    let mut heap = Inside::new(pool);
    let mut before = Vec::from(Object::many::<BEFORE>(&mut heap, TWO));
    let first = before.remove(0);
    let freed = first.addr;
    let (_, during) = race(move || drop(first), || Object::many::<2>(&mut heap, TWO));
    then();
    let after = Object::many::<5>(&mut heap, TWO);
    assert!(during.iter().chain(&after).any(|object| object.addr == freed));
    drop((before, during, after));
    heap.exit();
}

/// The freer may stall between its report and its marker, while the slab is parked (rule 10).
#[test]
fn a_free_in_an_open_slab_is_swept_after_a_look_everywhere() {
    with_pool(|pool| assert_a_free_is_swept::<2>(pool, || pool.look_everywhere()));
}

/// A report to an open slab keeps it from being parked.
#[test]
fn frees_that_end_before_the_slab_closes_are_swept_without_one() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c, d] = Object::many(&mut heap, FOUR);
        let freed = [a.addr, c.addr];
        race(move || drop(a), || drop(c));
        let after = Object::many::<6>(&mut heap, FOUR);
        assert!(freed.iter().all(|&addr| after.iter().any(|object| object.addr == addr)));
        drop((b, d, after));
        heap.exit();
    });
}

#[test]
fn a_free_in_a_parked_slab_is_swept_without_one() {
    with_pool(|pool| assert_a_free_is_swept::<4>(pool, || ()));
}

#[test]
fn a_look_everywhere_against_free_and_sweep() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c] = Object::many(&mut heap, TWO);
        let look = move || pool.look_everywhere();
        let (_, more) = race(look, || {
            drop((a, b));
            Object::many::<2>(&mut heap, TWO)
        });
        drop((c, more));
        heap.exit();
    });
}

#[test]
fn a_look_everywhere_against_retire() {
    with_pool(|pool| {
        drop(as_thread::<1>(pool, TWO));
        race(move || pool.look_everywhere(), || pool.collect_all());
    });
}

#[test]
fn a_look_everywhere_against_parking() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let look = move || pool.look_everywhere();
        let (_, objects) = race(look, || Object::many::<3>(&mut heap, TWO));
        drop(objects);
        heap.exit();
    });
}

#[test]
fn free_against_parking() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c] = Object::many(&mut heap, TWO);
        drop(a);
        // This sweeps the first slab again, which writes its link, and then parks it.
        let (_, more) = race(move || drop(b), || Object::many::<4>(&mut heap, TWO));
        drop((c, more));
        heap.exit();
    });
}

#[test]
fn census_against_retire_and_reuse() {
    with_pool(|pool| {
        let [object] = as_thread(pool, TWO);
        // SAFETY: the object lies in a segment.
        let descriptor = unsafe { Descriptor::of(object.addr) };
        drop(object);
        let reuse = || {
            pool.collect_all();
            new_slab(pool, FOUR)
        };
        let (census, slab) = race(|| descriptor.census(), reuse);
        assert!(census.is_none_or(|(class, free)| free == class.slots()));
        assert!(pool.supply.retire(slab).is_ok());
    });
}

#[test]
fn a_bulk_free_against_a_sweep_and_retire() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c, d, e] = Object::many(&mut heap, FOUR);
        let free_all = move || {
            let slots = [a, b, c, d].map(Object::into_raw);
            // SAFETY: the slots are ours.
            unsafe { slab::free_many(&slots, FOUR, |_| unreachable!("they are adjacent")) };
        };
        let (_, more) = race(free_all, || {
            let more = Object::many::<4>(&mut heap, FOUR);
            pool.collect_all();
            more
        });
        drop((e, more));
        heap.exit();
    });
}

/// Under the soft limit, the only free slots are in slabs that another heap has queued.
#[test]
fn no_refusal_while_a_pass_works_on_the_queue() {
    with_pool_briefly(|pool| {
        let (mut owner, mut needy) = (Inside::new(pool), Inside::new(pool));
        let [a, b, c, d, e] = Object::many(&mut owner, TWO);
        drop((a, c));
        pool.set_limit(Some(pool.supply.budget.committed()));
        let request = (Limit::Obey, Reach::Anything);
        let (_, slot) =
            race(|| pool.collect_all(), || needy.entered.alloc(TWO, request, &pool.heaps));
        drop((b, d, e, Object::at(slot.expect("a false refusal").0, TWO)));
        owner.exit();
        needy.exit();
    });
}

/// The freer goes on to use the slab that its free has won.
#[test]
fn a_free_takes_a_parked_slab_over() {
    with_pool_briefly(|pool| {
        let mut heap = Inside::new(pool);
        let home = heap.heap.home(TWO);
        let [a, b, c] = Object::many(&mut heap, TWO);
        drop(a);
        let take_over = move || {
            drop(b);
            if let Some(slab) = home.pop() {
                slab.free_pages();
                slab.go_home();
            }
        };
        drop((race(take_over, || Object::many::<3>(&mut heap, TWO)), c));
        heap.exit();
    });
}
