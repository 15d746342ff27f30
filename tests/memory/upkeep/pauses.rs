//! No call, and no short request, pays more than 2 ms for upkeep.

use std::sync::Barrier;
use std::time::Duration;
use std::{hint, iter, mem};

use super::calls::{Calls, slow_the_os_down};
use super::{request, reservation, thinned_heap};
use crate::chain::{Chain, MIB, spread_sizes};
use crate::harness::{at_most, eventually};
use crate::support::{USUAL_DELAY, beside_sleepers_that_did, keep_free_memory, mib};

cases! {
    freed_huge_buffers_go_back_in_pieces,
    a_freed_heap_goes_back_in_pieces,
    a_quiet_server_does_not_make_up_for_lost_time,
    sleeping_threads_are_emptied_in_pieces,
    a_reservation_does_not_wait_for_scattered_pages,
}

/// The slowed OS releases 4 MiB in 2 ms. The step that is under way when the time runs out may add
/// 2 MiB, and the rest is margin. Each case has at least 32 MiB to release.
const MOST_MIB_IN_A_PAUSE: f64 = 8.0;

fn times_descheduled() -> i64 {
    // SAFETY: `rusage` is all integers, and the call only fills it in.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage.ru_nivcsw
    }
}

/// Follows how much memory is released inside the calls of one thread, while the others sleep.
#[derive(Default)]
struct Pauses {
    worst_mib: f64,
    total_mib: f64,
}

impl Pauses {
    fn start() -> Pauses {
        slow_the_os_down();
        Pauses::default()
    }

    fn watch(&mut self, work: impl FnOnce()) {
        let before = times_descheduled();
        let released = mib(Calls::during(work).released);
        // A thread that loses its processor has had a rest, and may rightly pay again.
        let turns = 1 + times_descheduled() - before;
        self.worst_mib = self.worst_mib.max(released / turns as f64);
        self.total_mib += released;
    }

    /// Repeats `work`, with gaps between, until `mib` have been released in all.
    fn check_until_released(mut self, mib: f64, gap_ms: u64, work: fn()) {
        let has_released = eventually(Duration::from_millis(gap_ms), || {
            self.watch(work);
            self.total_mib >= mib
        });
        at_most("MiB released in one pause", self.worst_mib, MOST_MIB_IN_A_PAUSE);
        assert!(has_released, "only {} MiB were released", self.total_mib);
    }
}

fn freed_huge_buffers_go_back_in_pieces() {
    // There are many of them, and one is very large.
    let sizes = iter::repeat_n(9 * MIB, 40).chain([128 * MIB]);
    let buffers = Vec::from_iter(sizes.map(|size| vec![1_u8; size]));
    let mut pauses = Pauses::start();
    hint::black_box(buffers).into_iter().for_each(|buffer| pauses.watch(|| drop(buffer)));
    pauses.check_until_released(480.0, 1, request);
}

fn a_freed_heap_goes_back_in_pieces() {
    keep_free_memory();
    drop([256, 8192, MIB].map(|size| Chain::filled(64 * MIB, iter::repeat(size))));
    granule::set_purge_delay(USUAL_DELAY);
    Pauses::start().check_until_released(128.0, 1, request);
}

fn a_quiet_server_does_not_make_up_for_lost_time() {
    keep_free_memory();
    let _survivors = thinned_heap(256, 99);
    granule::set_purge_delay(USUAL_DELAY);
    Pauses::start().check_until_released(32.0, 100, request);
}

fn sleeping_threads_are_emptied_in_pieces() {
    keep_free_memory();
    let held = Barrier::new(128);
    let work = |seed| {
        let _buffers = Chain::filled(MIB, spread_sizes(1024..=256 << 10, seed));
        held.wait();
    };
    beside_sleepers_that_did(128, work, || {
        granule::set_purge_delay(USUAL_DELAY);
        Pauses::start().check_until_released(96.0, 1, request);
    });
}

/// A huge block may wait for wholly free slabs to go, but here every slab has a live object.
fn a_reservation_does_not_wait_for_scattered_pages() {
    let mut places = (0..64).cycle();
    let _survivors = Chain::survivors(128 * MIB, iter::repeat(256), |_| places.next() == Some(0));
    let (mut pauses, mut buffer) = (Pauses::start(), Vec::new());
    pauses.watch(|| buffer = reservation(256 * MIB));
    at_most("MiB released in one pause", pauses.worst_mib, MOST_MIB_IN_A_PAUSE);
}
