//! The soft limit.

use std::time::{Duration, Instant};
use std::{hint, iter, thread};

use granule::{over_limit, set_soft_limit, stats, trim};

use crate::chain::{Chain, MIB};
use crate::harness::at_most;
use crate::support::{beside_a_sleeper, committed_mib, mib};

cases! {
    soft_limit_covers_every_size,
    soft_limit_reclaims_before_it_refuses,
    other_allocations_make_try_calls_fail,
    a_process_filled_by_try_calls_gets_every_free_slot,
    upkeep_brings_the_process_back_under_the_limit,
}

/// Boxes `N`-byte values until one is refused and given back.
fn fill_to_the_limit<const N: usize>(boxes: &mut Vec<granule::Box<[u8; N]>>) {
    loop {
        assert!(boxes.len() < boxes.capacity(), "size {N} passes the limit");
        match granule::Box::try_new([7; N]) {
            Ok(boxed) => boxes.push(boxed),
            Err(value) => return assert_eq!(value[N - 1], 7),
        }
    }
}

fn soft_limit_covers_every_size() {
    fn check<const N: usize>() {
        const ROOM: usize = 32 * MIB;
        let mut boxes = Vec::with_capacity(2 * ROOM / N);
        trim();
        let before = stats();
        let limit = before.committed_bytes + ROOM;
        set_soft_limit(Some(limit));
        fill_to_the_limit::<N>(&mut boxes);
        assert!(boxes.len() * N >= ROOM / 2, "only {} of size {N}", boxes.len());
        at_most("MiB over the limit", committed_mib() - mib(limit), 1.0);
        assert!(stats().limit_hits > before.limit_hits);

        // The calls that cannot report failure go past the limit.
        let global = Chain::filled(8 * MIB, iter::repeat(N));
        let infallible = Vec::from_iter((0..=8 * MIB / N).map(|_| granule::Box::new([1_u8; N])));
        assert!(stats().committed_bytes > limit);
        drop((global, infallible));

        let first = boxes.len();
        boxes.clear();
        fill_to_the_limit::<N>(&mut boxes);
        assert!(boxes.len() >= first * 3 / 4, "{} after {first}", boxes.len());
        set_soft_limit(None);
        assert!(granule::Box::try_new([0_u8; N]).is_ok());
    }

    let checks = [check::<64>, check::<8192>, check::<{ MIB / 4 }>, check::<{ 6 * MIB }>];
    let roomy = thread::Builder::new().stack_size(128 * MIB);
    let thread = roomy.spawn(move || checks.map(|check| check()));
    thread.unwrap().join().unwrap();
}

fn soft_limit_reclaims_before_it_refuses() {
    let mut boxes = Vec::with_capacity(64 * MIB / 512);
    beside_a_sleeper(32 * MIB, || {
        set_soft_limit(Some(stats().committed_bytes));
        fill_to_the_limit::<512>(&mut boxes);
    });
    assert!(boxes.len() * 512 >= 30 * MIB, "only {}", boxes.len());
}

fn other_allocations_make_try_calls_fail() {
    fn check<const N: usize>() {
        // This leaves the class with free slots, which must not be handed out either.
        let mut boxes = Vec::from_iter((0..2000).map(|_| granule::Box::new([1_u8; N])));
        boxes.truncate(1000);
        set_soft_limit(Some(stats().committed_bytes + 4 * MIB));
        let payloads = Chain::filled(48 * MIB, iter::repeat(60_000));
        assert!(over_limit());
        fill_to_the_limit::<N>(&mut boxes);
        at_most("boxes granted", (boxes.len() - 1000) as f64, 64.0);
        assert!((0..10_000).all(|_| granule::Box::try_new([1_u8; N]).is_err()));
        drop(payloads);
        assert!(granule::Box::try_new([1_u8; N]).is_ok() && !over_limit());
        set_soft_limit(None);
        trim();
    }
    check::<48>();
    check::<3000>();
}

fn a_process_filled_by_try_calls_gets_every_free_slot() {
    const FREED: usize = 5000;
    let mut boxes = Vec::with_capacity(16 * MIB / 256);
    let mut freed = Vec::with_capacity(FREED);
    set_soft_limit(Some(stats().committed_bytes + 8 * MIB));
    fill_to_the_limit::<256>(&mut boxes);
    assert!(!over_limit());
    let (full, mut random) = (boxes.len(), fastrand::Rng::with_seed(1));
    for _ in 0..3 {
        freed.extend((0..FREED).map(|_| boxes.swap_remove(random.usize(..boxes.len()))));
        freed.clear();
        fill_to_the_limit::<256>(&mut boxes);
        assert!(boxes.len() >= full, "{} after {full}", boxes.len());
    }
}

/// Nothing here obeys the limit, and the delay is far longer than the test.
fn upkeep_brings_the_process_back_under_the_limit() {
    granule::set_purge_delay(Duration::from_secs(3600));
    set_soft_limit(Some(16 * MIB));
    for size in [48, MIB] {
        drop(Chain::filled(64 * MIB, iter::repeat(size)));
        let patience = Instant::now() + Duration::from_secs(60);
        while over_limit() {
            assert!(Instant::now() < patience, "size {size}");
            drop(hint::black_box(Box::new(0_u64)));
        }
    }
}
