//! Leases, thread exit, stealing and adoption.

use crate::world::{Exit, FOUR, Lease, Object, TWO, as_thread, lasting, race, with_pool};
use granule_loom_tests::backend::supply::{Block, Want};
use granule_loom_tests::config::SLAB;
use granule_loom_tests::record::{Record, registry::Bookmark};
use granule_loom_tests::sys::os;
use granule_loom_tests::types::Limit;

#[test]
fn exit_against_free() {
    with_pool(|pool| {
        let mut heap = pool.lease().unwrap();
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
fn a_record_has_one_lessee() {
    with_pool(|pool| {
        drop(as_thread::<1>(pool, TWO));
        let lessee = move || {
            let mut heap = pool.lease().unwrap();
            heap.empty();
            heap.exit();
        };
        race(lessee, lessee);
    });
}

#[test]
fn new_records_against_a_walk() {
    with_pool(|pool| {
        let mut first = [pool.lease().unwrap(), pool.lease().unwrap()];
        let (third, ()) = race(|| pool.lease().unwrap(), || pool.collect());
        first.iter_mut().for_each(|heap| heap.empty());
        first.into_iter().chain([third]).for_each(|heap| heap.exit());
    });
}

#[test]
fn new_records_against_a_lease() {
    with_pool(|pool| {
        let first = [pool.lease().unwrap(), pool.lease().unwrap()];
        // SAFETY: the lease has just been taken.
        let reuse = || pool.heaps.lease().map(|record| unsafe { pool.heaps.end_lease(record) });
        let bookmark = lasting(Bookmark::default());
        let make = move || {
            // Entering is a full fence here, which would hide a missing ordering.
            let record = pool.lease_record().unwrap();
            bookmark.set(Some(record));
            // SAFETY: the lease is ours.
            unsafe { pool.heaps.end_lease(record) };
        };
        race(make, || (bookmark.get().map(|record| record.next()), reuse()));
        first.into_iter().for_each(|heap| heap.exit());
    });
}

#[test]
fn two_threads_make_records() {
    with_pool(|pool| {
        let make = |slab: Block| {
            move || {
                os::touch(slab.addr, SLAB);
                // SAFETY: the slab is ours.
                let spare = unsafe { pool.heaps.stock(slab) }.err();
                let record = pool.heaps.lease_new().unwrap();
                os::touch(std::ptr::from_ref(record).addr(), 1);
                (record, spare)
            }
        };
        let [a, b] = [(); 2].map(|()| pool.take(Want::slab(TWO, Limit::Ignore)).unwrap());
        let (theirs, ours) = race(make(a), make(b));
        let records = [theirs.0, ours.0];
        assert!(!std::ptr::eq(records[0], records[1]));
        // SAFETY: the leases, and the slab that was not needed, are ours.
        unsafe {
            records.into_iter().for_each(|record| pool.heaps.end_lease(record));
            pool.supply.release(theirs.1.or(ours.1).unwrap().addr, 1, false);
        }
    });
}

#[test]
fn stealing_against_the_owner() {
    with_pool(|pool| {
        let (mut owner, mut thief) = (pool.lease().unwrap(), pool.lease().unwrap());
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
        let mut adopter = pool.lease().unwrap();
        let [a, b, c] = as_thread(pool, FOUR);
        let vacancy = c.addr + FOUR.size();
        let (_, adopted) = race(move || drop(a), || Object::many::<2>(&mut adopter, FOUR));
        assert!(adopted.iter().any(|object| object.addr == vacancy));
        drop((b, c, adopted));
        adopter.exit();
    });
}

#[test]
fn adoption_against_a_new_lessee() {
    with_pool(|pool| {
        let mut adopter = pool.lease().unwrap();
        let left = as_thread::<1>(pool, TWO);
        drop((race(move || as_thread::<1>(pool, TWO), || Object::new(&mut adopter, TWO)), left));
        adopter.exit();
    });
}

/// A ring uses a heap's lane under its lease, without entering the record.
#[test]
fn a_lease_alone_hands_a_record_over() {
    with_pool(|pool| {
        let record = pool.lease_record().unwrap();
        // SAFETY: each lease is ended by the thread that took it, and nobody enters.
        let end = move |record| unsafe { pool.heaps.end_lease(record) };
        let use_it = move |record: &'static Record| {
            os::touch(record.addr(), 1);
            end(record);
        };
        race(move || use_it(record), || pool.heaps.lease().map(use_it));
    });
}
