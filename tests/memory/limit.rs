//! The soft limit.

use std::{iter, thread};

use granule::{set_soft_limit, stats, trim};

use crate::chain::{Chain, MIB};
use crate::harness::at_most;
use crate::support::{beside_a_sleeper, committed_mib, mib};

cases! {
    soft_limit_covers_every_size,
    soft_limit_reclaims_before_it_refuses,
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
