//! Costs that must not grow with the size of the heap, its history, or the number of threads.

use std::thread;
use std::time::Duration;

use granule::{set_purge_delay, trim};

use super::calls::Calls;
use super::pages::{can_count_touches, touched_during, use_small_pages};
use super::{USUAL_DELAY, request, reservation, serve_for_ms, thinned_heap};
use crate::chain::{Chain, MIB};
use crate::harness::{at_most, eventually};
use crate::scenarios::process::Resident;
use crate::support::{
    beside_sleepers_that_did, committed_mib, keep_free_memory, light_use_until, use_every_class,
};

cases! {
    a_trim_with_nothing_to_free_costs_the_same_in_any_heap if can_count_touches,
    refilling_costs_the_same_after_many_trims,
    upkeep_fences_once_for_many_idle_threads,
    a_trickle_of_frees_in_one_class_does_not_hold_up_the_others,
    trim_fences_once_for_many_idle_threads,
    requests_and_short_threads_leave_sleeping_ones_alone if can_count_touches,
}

fn a_trim_with_nothing_to_free_costs_the_same_in_any_heap() {
    use_small_pages();
    let cost = || {
        (0..3).for_each(|_| _ = trim());
        let mut calls = Calls::default();
        let touched = touched_during(|| calls = Calls::during(|| assert_eq!(trim(), 0)));
        (touched, calls.all)
    };
    let _small = thinned_heap(4, 10);
    let (touched_at_first, calls_at_first) = cost();
    let _objects = thinned_heap(128, 10);
    let _buffers = Vec::from_iter((0..4096).map(|_| reservation(MIB)));
    let (touched, calls) = cost();
    // The heap has gained 2,000 slabs and 270 segments, so a look at each of either would show.
    at_most("further pages touched", touched - touched_at_first, 64.0);
    assert!(calls <= calls_at_first, "{calls} calls after {calls_at_first}");
}

/// The buffers that are kept come to lie where the trimmed heap was.
fn refilling_costs_the_same_after_many_trims() {
    let mut kept = Vec::with_capacity(300);
    let [first, later @ ..] = [(); 6].map(|()| {
        let mut heap = Vec::with_capacity(1024);
        let calls = Calls::during(|| heap.extend((0..1024).map(|_| reservation(MIB))));
        drop(heap);
        trim();
        kept.extend((0..50).map(|_| reservation(12 * MIB)));
        calls.all as f64
    });
    // A segment may cost one failed try at an old address, on top of what a new one costs.
    at_most("calls to refill 1 GiB", later.into_iter().fold(0.0, f64::max), 2.0 * first);
}

/// Each free disturbs a long queue of settled slabs, which upkeep then has to look through again.
fn a_trickle_of_frees_in_one_class_does_not_hold_up_the_others() {
    let mut slots = Vec::from_iter((0..2000 * 64).map(|_| Some(reservation(4096))));
    slots.iter_mut().step_by(64).for_each(|slot| *slot = None);
    (0..3).for_each(|_| _ = trim());
    let before = committed_mib();
    drop(Chain::filled(64 * MIB, std::iter::repeat(32 << 10)));
    let mut trickle = slots.iter_mut().skip(1).step_by(31);
    light_use_until(|| {
        trickle.next().map(Option::take);
        committed_mib() <= before + 8.0 || trickle.len() == 0
    });
    at_most("MiB left of the other class's 64", committed_mib() - before, 8.0);
}

const SLEEPERS: usize = 256;

/// Counts the fences until `reclaim` has taken back most of what many sleeping threads had cached.
fn fences_to_empty_the_sleepers(reclaim: fn()) -> f64 {
    keep_free_memory();
    let resident = Resident::start();
    let work = |_| drop(Chain::from_iter([4096, 8192, 16 << 10, 32 << 10, 64 << 10, 200_000]));
    beside_sleepers_that_did(SLEEPERS, work, || {
        let before = resident.mib();
        assert!(before >= 48.0, "the sleepers keep only {before} MiB");
        set_purge_delay(USUAL_DELAY);
        let has_gone = || (reclaim(), resident.mib() <= before / 3.0).1;
        let calls = Calls::during(|| assert!(eventually(Duration::from_millis(2), has_gone)));
        assert!(calls.fences > 0, "{calls:?}");
        calls.fences as f64
    })
}

/// The threads may be found idle over a few rounds of upkeep.
fn upkeep_fences_once_for_many_idle_threads() {
    at_most("fences", fences_to_empty_the_sleepers(request), SLEEPERS as f64 / 16.0);
}

fn trim_fences_once_for_many_idle_threads() {
    at_most("fences", fences_to_empty_the_sleepers(|| _ = trim()), 4.0);
}

/// Serves requests until two seconds pass without a system call by granule. That is longer than
/// free memory waits to be given back, so nothing is then left to do.
fn settle() {
    let mut calls = Calls::default();
    let is_quiet = || {
        calls = Calls::during(|| serve_for_ms(2000));
        calls.all == 0
    };
    assert!(eventually(Duration::ZERO, is_quiet), "it never settles: {calls:?}");
}

/// A look at each sleeping thread's heap would touch at least a page for each, and so 1,000.
fn requests_and_short_threads_leave_sleeping_ones_alone() {
    use_small_pages();
    let work = |_| (use_every_class(), Chain::from_iter([16, 64, 256]));
    beside_sleepers_that_did(1000, work, || {
        settle();
        at_most("pages touched by requests", touched_during(|| serve_for_ms(1000)), 400.0);
        let short_threads = || (0..300).for_each(|_| thread::spawn(request).join().unwrap());
        at_most("pages touched by short threads", touched_during(short_threads), 500.0);
    });
}
