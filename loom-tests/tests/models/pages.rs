//! Upkeep: purging the free pages of slabs that are in use, settling slabs, and unlisting heaps.

use crate::world::{FOUR, Inside, Object, TWO, as_thread, race, with_pool, with_pool_briefly};
use granule_loom_tests::config::{PAGE, PURGE_DELAY_MS};
use granule_loom_tests::reclaim::Pool;
use granule_loom_tests::slab::Descriptor;
use granule_loom_tests::sys::os;
use granule_loom_tests::types::Limit;

/// Does a round of upkeep, so long after the last that everything is due.
pub fn round(pool: &'static Pool, number: u64) {
    pool.tick(number * u64::from(2 * PURGE_DELAY_MS));
}

#[test]
fn a_purge_of_pages_against_frees() {
    with_pool_briefly(|pool| {
        let [a, b, c, d] = as_thread(pool, FOUR);
        drop(b);
        race(move || drop((c, d)), || pool.empty_all());
        os::touch(a.addr, FOUR.size());
    });
}

#[test]
fn a_purge_of_pages_against_a_sweep() {
    with_pool_briefly(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c, d] = Object::many(&mut heap, TWO);
        drop(a);
        drop((race(|| pool.empty_all(), || Object::new(&mut heap, TWO)), b, c, d));
        heap.exit();
    });
}

/// The pages are seen free in one round, and purged in a later one unless they have been used since.
#[test]
fn upkeep_of_pages_against_a_sweep() {
    with_pool_briefly(|pool| {
        let mut heap = Inside::new(pool);
        let [a, b, c, d] = Object::many(&mut heap, TWO);
        drop(a);
        round(pool, 1);
        let (_, reused) = race(move || round(pool, 2), || Object::new(&mut heap, TWO));
        round(pool, 3);
        drop((reused, b, c, d));
        heap.exit();
    });
}

/// The only live object of a slab, in a heap without an owner. One more round would settle the slab.
fn about_to_settle(pool: &'static Pool) -> (Object, &'static Descriptor) {
    let [object] = as_thread(pool, TWO);
    round(pool, 1);
    // SAFETY: the object lies in a segment.
    let descriptor = unsafe { Descriptor::of(object.addr) };
    (object, descriptor)
}

/// The free's notice must not be lost, whether it comes before the slab is queued or the heap unlisted.
#[test]
fn a_free_against_settling_and_unlisting() {
    with_pool(|pool| {
        let (object, descriptor) = about_to_settle(pool);
        race(move || drop(object), || round(pool, 2));
        pool.collect_all();
        assert!(descriptor.class().is_none(), "the empty slab was not found");
    });
}

#[test]
#[ignore = "it is slow, so only CI runs it"]
fn a_free_and_a_survey_against_settling() {
    with_pool_briefly(|pool| {
        let (object, descriptor) = about_to_settle(pool);
        race(move || (drop(object), pool.collect_all()), || round(pool, 2));
        pool.collect_all();
        assert!(descriptor.class().is_none(), "the empty slab was not found");
    });
}

#[test]
fn a_free_in_a_settled_slab_against_its_adoption() {
    with_pool(|pool| {
        let (object, descriptor) = about_to_settle(pool);
        round(pool, 2);
        assert!(descriptor.state.get().is_settled());
        let other = Inside::new(pool);
        let (_, ()) = race(
            move || drop(object),
            || {
                let mut adopter = Inside::new(pool);
                other.exit();
                drop(Object::new(&mut adopter, TWO));
                adopter.exit();
            },
        );
    });
}

#[test]
fn committed_slots_are_handed_out_at_the_limit() {
    with_pool(|pool| {
        let [a, b, c, d] = as_thread(pool, FOUR);
        // The first slot shares its pages with the markers and the second; the last has one of its own.
        let (first, committed) = (a.addr, pool.supply.budget.committed());
        drop((a, c, d));
        pool.empty_all();
        assert_eq!(pool.supply.budget.committed(), committed - PAGE);
        pool.set_limit(Some(pool.supply.budget.committed()));
        let mut heap = Inside::new(pool);
        let (_, slot) = race(move || drop(b), || heap.alloc(FOUR, Limit::Obey));
        assert_eq!(Object::at(slot.expect("a false refusal"), FOUR).addr, first);
        heap.exit();
    });
}

/// The survey finds no listed heap in the segment, and so takes the segment out of the summary.
#[test]
fn a_listing_against_a_survey_that_finds_none() {
    with_pool(|pool| {
        let (object, descriptor) = about_to_settle(pool);
        round(pool, 2);
        // SAFETY: a heap lies in a segment.
        let heap = unsafe { Descriptor::of(pool.heaps.iter().next().unwrap().addr()) };
        // SAFETY: that slab is the heap's.
        unsafe { heap.list() };
        heap.unlist();
        race(move || drop(object), || pool.collect_all());
        pool.collect_all();
        assert!(descriptor.class().is_none(), "the empty slab was not found");
    });
}

/// The slab that the adopter leaves must not be stranded in a heap that the survey has unlisted.
#[test]
fn adoption_against_a_survey() {
    with_pool_briefly(|pool| {
        let mut adopter = Inside::new(pool);
        let [a, b, c, d] = as_thread(pool, TWO);
        drop((a, c));
        let (_, adopted) = race(move || pool.collect_all(), || Object::new(&mut adopter, TWO));
        // SAFETY: the other thread has been joined.
        unsafe { pool.audit() }.unwrap();
        drop((b, d, adopted));
        adopter.exit();
    });
}
