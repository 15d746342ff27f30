//! No call, and no short request, pays more than 2 ms for upkeep.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{hint, iter};

use super::calls::{Calls, slow_the_os_down};
use super::{USUAL_DELAY, reservation, thinned_heap};
use crate::chain::{Chain, MIB, spread_sizes};
use crate::harness::{at_most, eventually};
use crate::support::{beside_sleepers_that_did, keep_free_memory, mib};

cases! {
    freed_huge_buffers_go_back_in_pieces,
    a_freed_heap_goes_back_in_pieces,
    a_quiet_server_does_not_make_up_for_lost_time,
    sleeping_threads_are_emptied_in_pieces,
    a_reservation_does_not_wait_for_scattered_pages,
}

/// The slowed OS releases 8 MiB in 2 ms, and the step that is under way then may add 2 MiB.
const MOST_MIB_IN_A_PAUSE: f64 = 10.0;

/// Calls that all fall within this time make one pause. A request that takes longer has lost its
/// processor, and may rightly pay again. So a busy machine can only make the pauses look smaller.
const SHORT_REQUEST: Duration = Duration::from_millis(5);

/// Follows how much memory is released inside the calls of one thread, while the others sleep.
struct Pauses {
    /// When the first call of the latest pause began.
    began: Instant,
    latest_mib: f64,
    worst_mib: f64,
    total_mib: f64,
}

impl Pauses {
    fn start() -> Pauses {
        slow_the_os_down();
        Pauses { began: Instant::now(), latest_mib: 0.0, worst_mib: 0.0, total_mib: 0.0 }
    }

    /// Makes one call to the allocator.
    fn watch(&mut self, call: impl FnOnce()) {
        let start = Instant::now();
        let released = mib(Calls::during(call).released);
        if self.latest_mib == 0.0 || self.began.elapsed() > SHORT_REQUEST {
            (self.began, self.latest_mib) = (start, 0.0);
        }
        self.latest_mib += released;
        self.total_mib += released;
        self.worst_mib = self.worst_mib.max(self.latest_mib);
    }

    /// Makes and frees 200 small objects.
    fn watch_a_request(&mut self) {
        let mut objects = [const { Vec::new() }; 200];
        objects.iter_mut().for_each(|object| self.watch(|| *object = reservation(48)));
        objects.into_iter().for_each(|object| self.watch(|| drop(object)));
    }

    /// Serves requests, with gaps between, until `mib` have been released in all.
    fn check_until_released(mut self, mib: f64, gap_ms: u64) {
        let has_released = eventually(Duration::from_millis(gap_ms), || {
            self.watch_a_request();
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
    pauses.check_until_released(480.0, 1);
}

fn a_freed_heap_goes_back_in_pieces() {
    keep_free_memory();
    let heap = [256, 8192, MIB].map(|size| Chain::filled(48 * MIB, iter::repeat(size)));
    let _survivors = thinned_heap(64, 99);
    drop(heap);
    granule::set_purge_delay(USUAL_DELAY);
    Pauses::start().check_until_released(160.0, 1);
}

fn a_quiet_server_does_not_make_up_for_lost_time() {
    keep_free_memory();
    drop(Chain::filled(256 * MIB, iter::repeat(8192)));
    granule::set_purge_delay(USUAL_DELAY);
    Pauses::start().check_until_released(64.0, 100);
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
        Pauses::start().check_until_released(96.0, 1);
    });
}

/// A huge block may wait for wholly free slabs to go, but here every slab has a live object.
fn a_reservation_does_not_wait_for_scattered_pages() {
    keep_free_memory();
    let mut places = (0..64).cycle();
    let _survivors = Chain::survivors(128 * MIB, iter::repeat(256), |_| places.next() == Some(0));
    granule::set_purge_delay(USUAL_DELAY);
    let (mut pauses, mut buffer) = (Pauses::start(), Vec::new());
    pauses.watch(|| buffer = reservation(256 * MIB));
    at_most("MiB released in one pause", pauses.worst_mib, MOST_MIB_IN_A_PAUSE);
}
