//! The calls that obey the soft limit.

use std::time::Duration;
use std::{hint, iter, thread};

use granule::{over_limit, set_soft_limit, stats, trim};

use crate::chain::{Chain, MIB};
use crate::harness::{at_most, eventually};
use crate::support::{
    beside_a_sleeper, committed_mib, keep_free_memory, light_use_until, light_use_until_committed,
};

cases! {
    soft_limit_covers_every_size,
    soft_limit_reclaims_before_it_refuses,
    other_allocations_make_try_calls_fail,
    a_process_filled_by_try_calls_gets_every_free_slot,
    upkeep_brings_the_process_back_under_the_limit,
    slices_of_any_length_stop_at_the_limit,
    try_reserve_does_not_obey_the_limit,
    refused_calls_do_not_count_as_allocated,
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
        assert!(stats().committed_bytes <= limit, "size {N}: {:?}", stats());
        assert!(stats().limit_hits > before.limit_hits);

        // The calls that cannot report failure go past the limit.
        let global = Chain::filled(8 * MIB, iter::repeat(N));
        let infallible = Vec::from_iter((0..=8 * MIB / N).map(|_| granule::Box::new([1_u8; N])));
        assert!(stats().committed_bytes > limit);
        drop((global, infallible));

        let first = boxes.len();
        boxes.clear();
        light_use_until(|| !over_limit());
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
    keep_free_memory();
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
        assert!(eventually(Duration::from_millis(1), over_limit));
        for _ in 0..10_000 {
            assert!(granule::Box::try_new([1_u8; N]).is_err());
            assert!(granule::Box::try_from_slice(&[1_u8; N]).is_err());
            assert!(granule::Box::try_zeroed(N).is_err());
        }
        drop(payloads);
        assert!(eventually(Duration::from_millis(1), || granule::Box::try_new([1_u8; N]).is_ok()));
        assert!(!over_limit());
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
    keep_free_memory();
    set_soft_limit(Some(16 * MIB));
    for size in [48, MIB, 32 * MIB] {
        drop(Chain::filled(64 * MIB, iter::repeat(size)));
        light_use_until_committed(16.0);
        at_most(&format!("MiB committed after size {size}"), committed_mib(), 16.0);
    }
}

fn slices_of_any_length_stop_at_the_limit() {
    const ROOM: usize = 32 * MIB;
    let (source, mut slices) = (vec![7_u8; 9 * MIB], Vec::with_capacity(ROOM / 100));
    for len in [100, 5000, 100_000, 9 * MIB] {
        let makers: [&dyn Fn() -> _; 2] =
            [&|| granule::Box::try_from_slice(&source[..len]), &|| granule::Box::try_zeroed(len)];
        for make in makers {
            trim();
            let before = stats();
            let limit = before.committed_bytes + ROOM;
            set_soft_limit(Some(limit));
            slices.extend(iter::from_fn(|| make().ok()).take(ROOM / 100));
            let full = stats();
            assert!(full.committed_bytes <= limit, "length {len}: {full:?}");
            assert!(full.limit_hits > before.limit_hits, "length {len}: {full:?}");
            assert!(slices.len() * len >= ROOM / 2, "only {} of length {len}", slices.len());
            slices.clear();
        }
    }
}

/// The docs say so.
fn try_reserve_does_not_obey_the_limit() {
    set_soft_limit(Some(4 * MIB));
    assert!(granule::Box::try_zeroed(8 * MIB).is_err());
    let mut bytes = Vec::<u8>::new();
    assert!(bytes.try_reserve(8 * MIB).is_ok());
    assert!(eventually(Duration::from_millis(1), over_limit));
    hint::black_box(bytes);
}

fn refused_calls_do_not_count_as_allocated() {
    set_soft_limit(Some(4 * MIB));
    let _payload = Chain::filled(8 * MIB, iter::repeat(MIB));
    assert!(eventually(Duration::from_millis(1), over_limit));
    let before = granule::thread_allocated_bytes();
    assert!(before >= 8 << 20);
    for len in [48, 5000, 100_000, 9 * MIB] {
        assert!((0..1000).all(|_| granule::Box::try_zeroed(len).is_err()));
    }
    assert!(granule::Box::try_new([0_u8; 48]).is_err());
    assert_eq!(granule::thread_allocated_bytes(), before);
}
