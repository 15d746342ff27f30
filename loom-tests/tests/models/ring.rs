//! Rings: their cells, grants and watches, and the bounded ring's frees.

use crate::semaphore::block_on;
use crate::world::{FOUR, Inside, Object, TWO, new_slab, race, with_pool, with_pool_briefly};
use granule_loom_tests::class::Class;
use granule_loom_tests::global::{fast, thread};
use granule_loom_tests::reclaim::Pool;
use granule_loom_tests::ring::{Plan, RawBounded, RawRing};
use std::alloc::Layout;
use std::rc::Rc;

fn ring(heap: &mut Inside, class: Class, objects: usize) -> Rc<RawRing> {
    Rc::new(build(heap, class, Plan::new(class, objects).unwrap()))
}

fn build(heap: &mut Inside, class: Class, plan: Plan) -> RawRing {
    let heir = heap.heap.home(class);
    // SAFETY: the home and the blocks are for this class.
    unsafe { RawRing::new(class, plan, heir, || Some(new_slab(thread::pool(), class))).unwrap() }
}

fn alloc(pool: &Pool, ring: &RawRing, heap: &Inside, class: Class) -> Option<Object> {
    // SAFETY: a `Inside` shows that we have the lease. Each model has one pool, and takes places first.
    unsafe { ring.alloc(heap.heap, &pool.heaps) }.map(|slot| Object::at(slot, class))
}

/// Checks that every slot can be had again.
fn assert_whole(pool: &Pool, ring: &RawRing, heaps: &[&Inside], class: Class) {
    let fill = |heap| std::iter::from_fn(move || alloc(pool, ring, heap, class));
    assert_eq!(
        heaps.iter().copied().flat_map(fill).collect::<Vec<_>>().len(),
        ring.stats().capacity
    );
}

#[test]
fn two_allocators_a_lap_apart() {
    with_pool(|pool| {
        let (mut fast, slow) = (Inside::new(pool), Inside::new(pool));
        let ring = ring(&mut fast, TWO, 2);
        let theirs = Rc::clone(&ring);
        let ((object, slow), objects) = race(
            move || (alloc(pool, &theirs, &slow, TWO), slow),
            || [(); 2].map(|()| alloc(pool, &ring, &fast, TWO)),
        );
        drop((object, objects));
        assert_whole(pool, &ring, &[&fast, &slow], TWO);
        fast.exit();
        slow.exit();
    });
}

#[test]
fn free_against_a_lap() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let ring = ring(&mut heap, FOUR, 4);
        let mut objects: Vec<_> = std::iter::from_fn(|| alloc(pool, &ring, &heap, FOUR)).collect();
        let freed = [objects.remove(3), objects.remove(0)];
        drop((
            race(move || drop(freed), || [(); 2].map(|()| alloc(pool, &ring, &heap, FOUR))),
            objects,
        ));
        assert_whole(pool, &ring, &[&heap], FOUR);
        heap.exit();
    });
}

#[test]
fn drop_against_free() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let ring = ring(&mut heap, FOUR, 4);
        let object = alloc(pool, &ring, &heap, FOUR).unwrap();
        race(
            move || drop(object),
            || {
                drop(ring);
                Object::many::<2>(&mut heap, FOUR)
            },
        );
        heap.exit();
    });
}

/// Frees as the process does.
fn free(object: Object, class: Class) {
    let addr = object.into_raw().addr();
    // SAFETY: the slot is ours.
    unsafe {
        fast::dealloc(
            std::ptr::with_exposed_provenance_mut(addr),
            Layout::from_size_align_unchecked(class.size(), 1),
        )
    }
}

#[test]
fn a_grant_is_revoked_while_a_thread_starts() {
    with_pool(|pool| {
        let mut heaps = [(); 3].map(|()| Inside::new(pool));
        let ring = ring(&mut heaps[0], FOUR, 4);
        let [ours, idle, exited] = heaps;
        drop([&idle, &exited].map(|heap| alloc(pool, &ring, heap, FOUR)));
        exited.exit();
        let theirs = Rc::clone(&ring);
        let start = move || {
            let heap = Inside::new(pool);
            (alloc(pool, &theirs, &heap, FOUR), heap)
        };
        let ((object, started), other) = race(start, || alloc(pool, &ring, &ours, FOUR));
        drop((object, other));
        assert_whole(pool, &ring, &[&ours, &idle, &started], FOUR);
        [ours, idle, started].into_iter().for_each(Inside::exit);
    });
}

/// A watched ring of one slab, which is asleep, and the objects that fill it.
fn asleep(pool: &Pool, heap: &mut Inside) -> (RawRing, [Object; 2]) {
    let mut plan = Plan::new(TWO, 2).unwrap();
    plan.is_watched = true;
    let ring = build(heap, TWO, plan);
    let objects = [(); 2].map(|()| alloc(pool, &ring, heap, TWO).unwrap());
    assert!(alloc(pool, &ring, heap, TWO).is_none());
    (ring, objects)
}

#[test]
fn a_free_wakes_a_full_slab() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let (ring, [kept, freed]) = asleep(pool, &mut heap);
        let take = || alloc(pool, &ring, &heap, TWO);
        let found = race(move || free(freed, TWO), take).1.or_else(take);
        free(found.expect("the free was lost"), TWO);
        free(kept, TWO);
        drop(ring);
        heap.exit();
    });
}

#[test]
fn drop_against_a_watched_free() {
    with_pool_briefly(|pool| {
        let mut heap = Inside::new(pool);
        let (ring, [first, second]) = asleep(pool, &mut heap);
        race(move || free(first, TWO), || (drop(ring), free(second, TWO), pool.empty_all()));
        heap.exit();
    });
}

fn bounded(heap: &mut Inside, objects: usize) -> RawBounded {
    RawBounded::new(build(heap, TWO, Plan::bounded(TWO, objects).unwrap()), objects)
}

fn wait_for_slot(pool: &Pool, ring: &RawBounded, heap: &Inside) -> Object {
    block_on(ring.semaphore().enter());
    alloc(pool, ring.ring(), heap, TWO).expect("a place came without a slot")
}

#[test]
fn a_place_comes_with_a_slot() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let ring = bounded(&mut heap, 1);
        let object = wait_for_slot(pool, &ring, &heap);
        race(move || free(object, TWO), || free(wait_for_slot(pool, &ring, &heap), TWO));
        assert_eq!(ring.semaphore().in_use(), 0);
        drop(ring);
        heap.exit();
    });
}

#[test]
fn drop_against_a_counted_free() {
    with_pool(|pool| {
        let mut heap = Inside::new(pool);
        let ring = bounded(&mut heap, 3);
        let [first, second, third] = [(); 3].map(|()| wait_for_slot(pool, &ring, &heap));
        free(first, TWO);
        race(move || free(second, TWO), || (drop(ring), pool.empty_all(), free(third, TWO)));
        heap.exit();
    });
}
