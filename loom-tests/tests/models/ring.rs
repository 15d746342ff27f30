//! The ring's cells.

use crate::world::{Exit, FOUR, Lease, Object, TWO, race, with_pool};
use granule_loom_tests::backend::supply::Want;
use granule_loom_tests::class::Class;
use granule_loom_tests::heap::Heap;
use granule_loom_tests::ring::{Plan, RawRing};
use granule_loom_tests::slab::HeldSlab;
use granule_loom_tests::types::Limit;
use std::rc::Rc;

fn ring(heap: &mut Heap, class: Class, objects: usize) -> Rc<RawRing> {
    let heir = heap.record().home(class);
    // SAFETY: the home and the blocks are for this class.
    Rc::new(unsafe {
        let slab = || {
            Some(HeldSlab::format(heap.alloc_block(Want::slab(class, Limit::Ignore))?.addr, class))
        };
        RawRing::new(class, Plan::new(class, objects).unwrap(), heir, slab).unwrap()
    })
}

fn alloc(ring: &RawRing, heap: &Heap, class: Class) -> Option<Object> {
    // SAFETY: a `Heap` shows that we have the lease.
    unsafe { ring.alloc(heap.record()) }.map(|slot| Object::at(slot, class))
}

/// Checks that every slot can be had again.
fn assert_whole(ring: &RawRing, heaps: &[&Heap], class: Class) {
    let fill = |heap| std::iter::from_fn(move || alloc(ring, heap, class));
    assert_eq!(
        heaps.iter().copied().flat_map(fill).collect::<Vec<_>>().len(),
        ring.stats().capacity
    );
}

#[test]
fn two_allocators_a_lap_apart() {
    with_pool(|pool| {
        let (mut fast, slow) = (pool.lease().unwrap(), pool.lease().unwrap());
        let ring = ring(&mut fast, TWO, 2);
        let theirs = Rc::clone(&ring);
        let ((object, slow), objects) = race(
            move || (alloc(&theirs, &slow, TWO), slow),
            || [(); 2].map(|()| alloc(&ring, &fast, TWO)),
        );
        drop((object, objects));
        assert_whole(&ring, &[&fast, &slow], TWO);
        fast.exit();
        slow.exit();
    });
}

#[test]
fn free_against_a_lap() {
    with_pool(|pool| {
        let mut heap = pool.lease().unwrap();
        let ring = ring(&mut heap, FOUR, 4);
        let mut objects: Vec<_> = std::iter::from_fn(|| alloc(&ring, &heap, FOUR)).collect();
        let freed = [objects.remove(3), objects.remove(0)];
        drop((race(move || drop(freed), || [(); 2].map(|()| alloc(&ring, &heap, FOUR))), objects));
        assert_whole(&ring, &[&heap], FOUR);
        heap.exit();
    });
}

#[test]
fn drop_against_free() {
    with_pool(|pool| {
        let mut heap = pool.lease().unwrap();
        let ring = ring(&mut heap, FOUR, 4);
        let object = alloc(&ring, &heap, FOUR).unwrap();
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
