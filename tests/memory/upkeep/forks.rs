//! After a fork, granule writes to little of the memory that the two processes share.

use std::time::Duration;
use std::{hint, thread};

use super::pages::{copied_beside_a_child, faulted_mib, use_small_pages};
use super::{serve_for_ms, thinned_heap};
use crate::harness::at_most;
use crate::scenarios::process::succeeds_after_fork;

cases! {
    a_background_save_copies_little_of_an_old_heap,
    a_worker_copies_little_of_its_parents_heap,
}

/// A store whose values have all been replaced at random has holes everywhere. While a child saves
/// it, the store goes on replacing a few hot values.
fn a_background_save_copies_little_of_an_old_heap() {
    const VALUES: usize = 1_000_000;
    const HOT: usize = 2000;
    use_small_pages();
    let value = || hint::black_box(Box::new([1_u8; 100]));
    let mut random = fastrand::Rng::with_seed(1);
    let mut store = Vec::from_iter((0..VALUES).map(|_| value()));
    (0..VALUES).for_each(|_| store[random.usize(..VALUES)] = value());
    let copied = copied_beside_a_child(|| {
        for _ in 0..1000 {
            (0..200).for_each(|_| store[random.usize(..HOT)] = value());
            thread::sleep(Duration::from_millis(1));
        }
    });
    // The hot values' own pages are at most 8 MiB, and the pages with their markers as much again.
    at_most("MiB copied of 107", copied, 16.0);
}

/// The parent has only just freed a tenth of its objects, so the worker finds upkeep to do.
fn a_worker_copies_little_of_its_parents_heap() {
    use_small_pages();
    let _loaded = thinned_heap(256, 10);
    // A write to each slab would copy 16 MiB.
    let worker = || at_most("MiB copied of 256", faulted_mib(|| serve_for_ms(2000)), 3.0);
    assert!(succeeds_after_fork(worker));
}
