//! Freed memory is used again, whichever thread, size or ring had it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Barrier;
use std::{hint, iter, thread};

use granule::{Ring, stats, trim};

use crate::chain::{Chain, MIB, small_sizes};
use crate::harness::{at_most, page_size};
use crate::support::{beside_sleepers_that_did, committed_mib, keep_free_memory, mib};

cases! {
    thread_churn_is_flat,
    phases_of_any_size_share_memory,
    a_crowd_of_threads_leaves_rings_as_they_were,
    temporaries_reuse_a_few_slots,
    a_thread_keeps_few_of_its_freed_objects,
    dropped_rings_leave_nothing,
    a_churning_thread_fills_an_exited_ones_gaps,
}

fn thread_churn_is_flat() {
    struct AllocatesAtExit(Chain);
    impl Drop for AllocatesAtExit {
        fn drop(&mut self) {
            self.0.extend([16, 64, 2000]);
        }
    }
    thread_local!(static KEPT: RefCell<Option<AllocatesAtExit>> = const { RefCell::new(None) });

    let churn = |rounds| {
        for round in 0..rounds {
            let work = move || {
                let make = || small_sizes(round).take(300).chain([5000]).collect::<Chain>();
                KEPT.set(Some(AllocatesAtExit(make())));
                make()
            };
            for thread in [work; 4].map(thread::spawn) {
                assert!(thread.join().unwrap().bytes() > 5000);
            }
        }
    };
    churn(50);
    let warm = committed_mib();
    churn(400);
    at_most("MiB gained over 1,600 threads", committed_mib() - warm, 4.0);
    at_most("heaps", stats().heaps as f64, 12.0);
}

fn phases_of_any_size_share_memory() {
    keep_free_memory();
    // Each of the 256 quarters of a MiB costs one page more, and each phase may leave a few MiB
    // behind. One that shared nothing would add 64.
    let most = 88.0 + mib(256 * page_size());
    for size in [48, MIB / 4, 64, 8192, MIB, 1024, 32] {
        drop(Chain::filled(64 * MIB, iter::repeat(size)));
        let peak = mib(stats().peak_committed_bytes);
        at_most(&format!("peak MiB after size {size}"), peak, most);
    }
}

/// Only so many heaps have a lane in each ring. A thread without one takes a cell for each object.
fn a_crowd_of_threads_leaves_rings_as_they_were() {
    const CROWD: usize = 300;
    let laps = || {
        let ring = Ring::with_capacity(4096);
        (0..100_000u64).for_each(|value| drop(ring.alloc(value)));
        ring.stats().laps
    };
    let before = thread::spawn(laps).join().unwrap();
    let barrier = Barrier::new(CROWD);
    thread::scope(|scope| {
        let gather = || (hint::black_box(Box::new(0u8)), barrier.wait());
        let spawn = |_| thread::Builder::new().stack_size(1 << 17).spawn_scoped(scope, gather);
        for thread in Vec::from_iter((0..CROWD).map(spawn)) {
            thread.unwrap().join().unwrap();
        }
    });
    assert_eq!(thread::spawn(laps).join().unwrap(), before);
}

/// They then stay in the processor's cache. A slab has 290 slots of this size.
fn temporaries_reuse_a_few_slots() {
    let mut slots = HashSet::with_capacity(2000);
    for _ in 0..2000 {
        slots.insert(hint::black_box(Box::new([1_u8; 224])).as_ptr());
    }
    at_most("slots", slots.len() as f64, 128.0);
}

/// A thread keeps some freed objects for its own next requests. However many it frees, the rest are
/// there at once for other threads.
fn a_thread_keeps_few_of_its_freed_objects() {
    keep_free_memory();
    for size in [16, 64, 1024, 16 << 10, 64 << 10] {
        trim();
        let make = || Chain::filled(32 * MIB, iter::repeat(size));
        // It frees and allocates in turn, as a thread does that would gain by keeping them.
        let churn = |_| {
            let pieces = (0..512).map(|_| Chain::filled(64 << 10, iter::repeat(size)));
            for piece in Vec::from_iter(pieces) {
                drop(piece);
                drop(Chain::from_iter([size]));
            }
        };
        beside_sleepers_that_did(1, churn, || {
            let (before, _ours) = (committed_mib(), make());
            // It may keep 256 KiB, and the slabs that those objects are in.
            at_most(&format!("MiB not reused of size {size}"), committed_mib() - before, 4.0);
        });
    }
}

fn dropped_rings_leave_nothing() {
    let start = committed_mib();
    for _ in 0..50 {
        let ring = granule::Ring::with_capacity(100_000);
        assert!(stats().committed_bytes >= 100_000 * 32);
        let survivors = Vec::from_iter((0..5000).map(|n| ring.alloc([n; 8])));
        drop(ring);
        assert_eq!(survivors[4999][7], 4999_u32);
    }
    at_most("peak MiB", mib(stats().peak_committed_bytes), 16.0);
    trim();
    at_most("MiB left", committed_mib() - start, 1.0);
}

fn a_churning_thread_fills_an_exited_ones_gaps() {
    // Purging the gaps would hide that they were not filled.
    keep_free_memory();
    const OBJECTS: usize = 64 * MIB / 256;
    let object = || Box::new([1_u8; 256]);
    let mut kept = vec![object()];
    let sparse = thread::spawn(move || {
        let all = Vec::from_iter(iter::repeat_with(object).take(OBJECTS));
        Vec::from_iter(all.into_iter().step_by(20))
    });
    let _left = sparse.join().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..OBJECTS * 3 / 4 {
        kept.push(object());
        let index = random.usize(..kept.len());
        kept[index] = object();
    }
    // With the gaps filled it needs 70 MiB, and without, 118.
    at_most("MiB committed", committed_mib(), 88.0);
}
