//! The purge delay governs every purge, but for `trim`, the soft limit, and free slabs that make way
//! for a huge block.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{iter, thread};

use granule::set_purge_delay;

use super::calls::Calls;
use super::{request, serve_for_ms, thinned_heap};
use crate::chain::{Chain, MIB, spread_sizes};
use crate::harness::{at_most, eventually};
use crate::scenarios::process::bare_threads;
use crate::support::{beside_sleepers_that_did, mib};

cases! {
    an_hour_holds_while_the_process_grows,
    an_hour_holds_while_threads_exit,
    an_hour_holds_for_huge_buffers,
    nothing_goes_before_its_delay,
}

/// Checks that the memory which `work` frees stays under a delay of an hour, and goes under none.
fn check_that_an_hour_holds<Kept>(work: impl FnOnce() -> Kept) {
    set_purge_delay(Duration::from_secs(3600));
    let mut kept = None;
    let calls = Calls::during(|| {
        kept = Some(work());
        serve_for_ms(1500);
    });
    // One page may go, to find out whether the OS zeroes what is purged.
    at_most("MiB released", mib(calls.released), 0.1);

    set_purge_delay(Duration::ZERO);
    let mut released = 0;
    let has_gone = || {
        released += Calls::during(request).released;
        released >= 4 * MIB
    };
    assert!(eventually(Duration::from_millis(1), has_gone), "there was nothing to release");
}

fn an_hour_holds_while_the_process_grows() {
    check_that_an_hour_holds(|| {
        let survivors = thinned_heap(32, 99);
        let grow = || {
            thread::sleep(Duration::from_millis(100));
            [48, 5000, MIB].map(|size| Chain::filled(16 * MIB, iter::repeat(size)))
        };
        (survivors, beside_sleepers_that_did(16, |_| thinned_heap(1, 99), grow))
    });
}

fn an_hour_holds_while_threads_exit() {
    let all = Barrier::new(64);
    let work = || {
        let _scratch = Chain::filled(256 << 10, spread_sizes(16..=16 << 10, 1));
        all.wait();
    };
    check_that_an_hour_holds(|| (0..3).for_each(|_| bare_threads::<64, _, _>(work, || ())));
}

/// Neither their size, nor their number, nor a need for slabs sends them back early.
fn an_hour_holds_for_huge_buffers() {
    check_that_an_hour_holds(|| {
        drop(Chain::from_iter(iter::repeat_n(9 * MIB, 40).chain([80 * MIB])));
        Chain::filled(64 * MIB, iter::repeat(1024))
    });
}

/// A slow machine can only make the memory go later.
fn nothing_goes_before_its_delay() {
    set_purge_delay(Duration::from_secs(3));
    let heap = [16 * MIB, MIB, 8192, 48].map(|size| Chain::filled(16 * MIB, iter::repeat(size)));
    let start = Instant::now();
    let mut released = Calls::during(|| drop(heap)).released;
    let has_begun = || {
        released += Calls::during(request).released;
        released >= MIB
    };
    assert!(eventually(Duration::from_millis(1), has_begun));
    // The margin is for a clock that granule reads only now and then.
    assert!(start.elapsed() >= Duration::from_millis(2500), "after {:?}", start.elapsed());
}
