//! While a `Reclaimer` runs, the program's own threads do no upkeep.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{env, fs, iter};

use granule::Reclaimer;

use super::calls::{Calls, mark_this_thread};
use super::{request, thinned_heap};
use crate::chain::{Chain, MIB, spread_sizes};
use crate::harness::{at_most, child, eventually};
use crate::scenarios::process::{Resident, bare_threads, succeeds_after_fork};
use crate::support::{beside_sleepers_that_did, mib, use_every_class};

cases! {
    it_does_all_the_upkeep,
    it_does_so_even_with_a_long_period,
    the_threads_take_over_when_it_is_dropped,
    a_forked_worker_gets_one_from_the_options,
    a_child_that_does_not_allocate_gets_none,
}

/// Leaves free memory of every kind behind, and serves requests until that has gone.
fn check_that_the_threads_do_nothing(period: Duration) {
    let _reclaimer = Reclaimer::spawn(period);
    // The huge blocks come first, since free slabs make way for one on whichever thread asks.
    let huge = Chain::from_iter([9 * MIB, 80 * MIB]);
    let resident = Resident::start();
    let short_life = || {
        mark_this_thread();
        drop(Chain::filled(MIB, spread_sizes(16..=256 << 10, 1)));
    };
    let work = |_| {
        mark_this_thread();
        use_every_class();
    };
    beside_sleepers_that_did(16, work, || {
        mark_this_thread();
        let ours = Calls::of_marked_threads(|| {
            drop(huge);
            let _survivors = thinned_heap(32, 99);
            bare_threads::<32, _, _>(short_life, || ());
            drop(Chain::filled(64 * MIB, iter::repeat(MIB)));
            // The gauge started with the 89 MiB of huge blocks, and the survivors keep about 7.
            let has_gone = || (request(), resident.mib() <= 20.0 - 89.0).1;
            assert!(eventually(Duration::from_millis(2), has_gone), "{} MiB", resident.mib());
        });
        // One page may go, to find out whether the OS zeroes what is purged.
        at_most("MiB released by the program's threads", mib(ours.released), 0.1);
        assert_eq!(ours.fences, 0);
    });
}

fn it_does_all_the_upkeep() {
    check_that_the_threads_do_nothing(Duration::from_millis(100));
}

fn it_does_so_even_with_a_long_period() {
    check_that_the_threads_do_nothing(Duration::from_secs(3600));
}

fn the_threads_take_over_when_it_is_dropped() {
    let is_tidied = || {
        let resident = Resident::start();
        drop(Chain::filled(32 * MIB, iter::repeat(256)));
        eventually(Duration::from_millis(2), || (request(), resident.mib() <= 4.0).1)
    };
    let reclaimer = Reclaimer::spawn(Duration::from_millis(100));
    // A forked child does not have the thread either.
    assert!(succeeds_after_fork(|| assert!(is_tidied())));
    drop(reclaimer);
    assert!(is_tidied());
}

/// Runs `check` in a process that is started with a reclaimer in its options.
fn with_the_option(check: impl FnOnce()) {
    const VARIABLE: &str = "GRANULE_OPTIONS";
    if env::var_os(VARIABLE).is_some() {
        return check();
    }
    let mut command = child::command(&child::case().unwrap());
    assert!(command.env(VARIABLE, "reclaimer=50ms").status().unwrap().success());
}

/// The folder has two links of its own, and one for each thread. Asking does not allocate.
fn threads() -> u64 {
    fs::metadata("/proc/self/task").unwrap().nlink() - 2
}

fn a_forked_worker_gets_one_from_the_options() {
    let worker = || {
        let resident = Resident::start();
        drop(Chain::filled(32 * MIB, spread_sizes(16..=256 << 10, 1)));
        // From here on the worker is idle: the gauge does not allocate.
        assert!(eventually(Duration::from_millis(20), || resident.mib() <= 4.0));
        assert_eq!(threads(), 2);
    };
    with_the_option(|| assert!(succeeds_after_fork(worker)));
}

/// Such a child is about to `exec`, or to make a call that needs a process of one thread.
fn a_child_that_does_not_allocate_gets_none() {
    with_the_option(|| {
        assert_eq!(threads(), 2);
        assert!(succeeds_after_fork(|| assert_eq!(threads(), 1)));
    });
}
