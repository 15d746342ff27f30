//! What threads keep while they sleep.

use std::sync::Barrier;
use std::{hint, iter, thread};

use granule::{set_soft_limit, trim};

use crate::chain::{Chain, MIB, spread_sizes};
use crate::harness::{at_most, page_size};
use crate::support::{
    beside_a_sleeper, beside_sleepers_that_did, committed_mib, keep_free_memory,
    light_use_until_committed, mib, use_every_class,
};

cases! {
    trim_reaches_a_sleeping_thread,
    a_thread_that_has_drained_its_buffers_pins_few,
    trim_leaves_them_little,
    light_use_elsewhere_leaves_them_little,
    they_do_not_exhaust_a_soft_limit,
}

fn trim_reaches_a_sleeping_thread() {
    keep_free_memory();
    beside_a_sleeper(64 * MIB, || {
        assert!(trim() >= 60 * MIB);
        at_most("MiB committed", committed_mib(), 4.0);
    });
}

fn a_thread_that_has_drained_its_buffers_pins_few() {
    let drain = |_| {
        let mut random = fastrand::Rng::with_seed(1);
        let mut buffer = || Vec::<u8>::with_capacity(random.usize(1025..=64 << 10));
        let mut buffers = Vec::from_iter(iter::repeat_with(&mut buffer).take(4000));
        fastrand::Rng::with_seed(2).shuffle(&mut buffers);
        for _freed in buffers {
            hint::black_box(buffer());
        }
    };
    beside_sleepers_that_did(1, drain, || {
        trim();
        at_most("MiB committed", committed_mib(), 6.0);
    });
}

/// Runs `then` while some threads that have used every class sleep. When they wake, each uses every
/// class again, and checks that what it gets is its own.
fn beside_sleepers<R>(count: usize, then: impl FnOnce() -> R) -> R {
    let step = Barrier::new(count + 1);
    let sleeper = |seed| {
        use_every_class();
        step.wait(); // All are asleep.
        step.wait(); // It is time to wake.
        drop(Chain::filled(2 * MIB, spread_sizes(16..=64 << 10, seed)));
    };
    thread::scope(|scope| {
        (0..count).for_each(|seed| _ = scope.spawn(move || sleeper(seed)));
        step.wait();
        let result = then();
        step.wait();
        result
    })
}

const SLEEPERS: usize = 16;

/// What the sleepers may keep: 64 pages each, which is 256 KiB with the usual pages. A further MiB
/// is for the waking thread, and for segment headers.
fn allowance() -> f64 {
    committed_mib() + mib(SLEEPERS * 64 * page_size()) + 1.0
}

fn trim_leaves_them_little() {
    let bound = allowance();
    let (_, committed) = beside_sleepers(SLEEPERS, || (trim(), committed_mib()));
    at_most("MiB committed", committed, bound);
}

fn light_use_elsewhere_leaves_them_little() {
    let bound = allowance();
    let ((), committed) =
        beside_sleepers(SLEEPERS, || (light_use_until_committed(bound), committed_mib()));
    at_most("MiB committed", committed, bound);
}

/// The sleepers have made and freed half of the limit between them.
fn they_do_not_exhaust_a_soft_limit() {
    const LIMIT: usize = 64 * MIB;
    let mut boxes = Vec::with_capacity(LIMIT / 512);
    keep_free_memory();
    set_soft_limit(Some(LIMIT));
    // Twelve with the usual pages, and fewer where each must keep more.
    let count = (48_usize << 10).div_ceil(page_size());
    let all = Barrier::new(count);
    let work = |seed| {
        let _buffers = Chain::filled(LIMIT / 2 / count, spread_sizes(16..=256 << 10, seed));
        all.wait();
    };
    beside_sleepers_that_did(count, work, || {
        let granted = iter::from_fn(|| granule::Box::try_new([0_u8; 512]).ok());
        boxes.extend(granted.take(LIMIT / 512));
    });
    // The vector, the markers and the threads' heaps take a twentieth of the limit.
    assert!(boxes.len() * 512 >= LIMIT / 100 * 85, "only {} boxes", boxes.len());
}
