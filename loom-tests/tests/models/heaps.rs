//! Leases, thread exit, stealing and adoption.

use crate::world::{
    FOUR, Inside, Object, TWO, as_thread, lasting, lease, race, with_pool, with_pool_briefly,
};
use granule_loom_tests::heap::{Bookmark, Heap};
use granule_loom_tests::sys::os;

#[test]
fn exit_against_free() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c] = Object::many(&mut heap, FOUR);
        let (_, successors) = race(
            move || drop((a, c)),
            || {
                heap.exit();
                as_thread::<2>(pool, FOUR)
            },
        );
        drop((b, successors));
    });
}

#[test]
fn a_heap_has_one_owner() {
    with_pool(|pool| {
        drop(as_thread::<1>(pool, TWO));
        let owner = move || Inside::new(pool).exit();
        race(owner, owner);
    });
}

#[test]
fn a_new_heap_against_a_survey_and_a_walk() {
    with_pool(|pool| {
        let first = Inside::new(pool);
        let look = || (pool.collect_all(), Vec::from_iter(pool.heaps.iter().map(Heap::number)));
        race(move || Inside::new(pool), look).0.exit();
        first.exit();
    });
}

#[test]
fn two_new_heaps_get_different_numbers() {
    with_pool(|pool| {
        let (first, bookmark) = (Inside::new(pool), lasting(Bookmark::default()));
        let make = move || Some(lease(pool)).inspect(|&heap| bookmark.set(Some(heap))).unwrap();
        let (theirs, (_, ours)) = race(make, || (bookmark.get().map(Heap::number), lease(pool)));
        assert_eq!((theirs.number() + ours.number(), pool.heaps.iter().count()), (2 + 3, 3));
        // SAFETY: the leases are ours.
        [theirs, ours].into_iter().for_each(|heap| unsafe { pool.end_lease(heap) });
        first.exit();
    });
}

#[test]
fn stealing_against_the_owner() {
    with_pool(|pool| {
        let (mut owner, mut thief) = (Inside::new(pool), Inside::new(pool));
        let [a, b, c, d, e, f] = Object::many(&mut owner, TWO);
        drop((a, b, c));
        let ((thief, stolen), reused) = race(
            move || {
                let stolen = Object::new(&mut thief, FOUR);
                (thief, stolen)
            },
            || Object::new(&mut owner, TWO),
        );
        drop((d, e, f, stolen, reused));
        owner.exit();
        thief.exit();
    });
}

#[test]
fn adoption_against_free() {
    with_pool(|pool| {
        let mut adopter = Inside::new(pool);
        let [a, b, c] = as_thread(pool, FOUR);
        let vacancy = c.addr + FOUR.size();
        let (_, adopted) = race(move || drop(a), || Object::many::<2>(&mut adopter, FOUR));
        assert!(adopted.iter().any(|object| object.addr == vacancy));
        drop((b, c, adopted));
        adopter.exit();
    });
}

#[test]
#[ignore = "it is slow, so only CI runs it"]
fn adoption_against_a_new_owner() {
    with_pool_briefly(|pool| {
        let mut adopter = Inside::new(pool);
        let left = as_thread::<1>(pool, TWO);
        drop((race(move || as_thread::<1>(pool, TWO), || Object::new(&mut adopter, TWO)), left));
        adopter.exit();
    });
}

/// A ring uses a heap's lane under its lease, without entering the heap.
#[test]
fn a_lease_alone_hands_a_heap_over() {
    with_pool(|pool| {
        let use_it = move |heap: &'static Heap| {
            os::touch(heap.addr(), 1);
            // SAFETY: each lease is ended by the thread that has it, and nobody enters.
            unsafe { pool.heaps.end_lease(heap) };
        };
        let heap = lease(pool);
        race(move || use_it(heap), || pool.heaps.lease().map(use_it));
    });
}
