//! Purging the free pages of slabs that are in use.

use crate::world::{Exit, FOUR, Lease, Object, TWO, as_thread, race, with_pool, with_pool_briefly};
use granule_loom_tests::config::{DECAY_MS, PAGE};
use granule_loom_tests::sys::os;
use granule_loom_tests::types::Limit;

#[test]
fn a_purge_of_pages_against_frees() {
    with_pool(|pool| {
        let [a, b, c, d] = as_thread(pool, FOUR);
        drop(b);
        race(move || drop((c, d)), || pool.reclaim());
        os::touch(a.addr, FOUR.size());
    });
}

#[test]
fn a_purge_of_pages_against_a_sweep() {
    with_pool(|pool| {
        let mut heap = pool.lease().unwrap();
        let [a, b, c, d] = Object::many(&mut heap, TWO);
        drop(a);
        drop((race(|| pool.reclaim(), || Object::new(&mut heap, TWO)), b, c, d));
        heap.exit();
    });
}

/// The pages are seen free in one round, and purged in a later one unless they have been used since.
#[test]
fn upkeep_of_pages_against_a_sweep() {
    with_pool_briefly(|pool| {
        let round = move |number| while pool.tick(number * u64::from(2 * DECAY_MS)) {};
        let mut heap = pool.lease().unwrap();
        let [a, b, c, d] = Object::many(&mut heap, TWO);
        drop(a);
        round(1);
        let (_, reused) = race(
            move || round(2),
            || {
                let object = Object::new(&mut heap, TWO);
                heap.empty();
                object
            },
        );
        round(3);
        drop((reused, b, c, d));
        heap.exit();
    });
}

#[test]
fn committed_slots_are_handed_out_at_the_limit() {
    with_pool(|pool| {
        let mut heap = pool.lease().unwrap();
        let [a, b, c, d] = Object::many(&mut heap, FOUR);
        heap.empty();
        // The first slot shares its pages with the markers and the second; the last has one of its own.
        let (first, committed) = (a.addr, pool.supply.budget.committed());
        drop((a, c, d));
        pool.reclaim();
        assert_eq!(pool.supply.budget.committed(), committed - PAGE);
        pool.supply.budget.set_limit(Some(pool.supply.budget.committed()));
        let (_, slot) = race(move || drop(b), || heap.alloc(FOUR, Limit::Obey));
        assert_eq!(Object::at(slot.expect("a false refusal").0, FOUR).addr, first);
        heap.exit();
    });
}
