//! What several groups of cases share.

use std::sync::Barrier;
use std::time::Duration;
use std::{hint, iter, thread};

use granule::stats;

use crate::chain::{Chain, MIB, small_sizes};
use crate::harness::eventually;

pub fn mib(bytes: usize) -> f64 {
    bytes as f64 / MIB as f64
}

pub fn committed_mib() -> f64 {
    mib(stats().committed_bytes)
}

/// Keeps upkeep from purging what a case is about to look at, however slowly the case runs.
pub fn keep_free_memory() {
    granule::set_purge_delay(Duration::MAX);
}

/// Runs `then` while a thread that has made and freed `bytes` of small objects sleeps.
pub fn beside_a_sleeper(bytes: usize, then: impl FnOnce()) {
    beside_sleepers_that_did(1, |_| drop(Chain::filled(bytes, small_sizes(0))), then);
}

/// Runs `work` on each of `count` threads, given the thread's number. Then runs `then` while they all
/// sleep, holding what `work` returned.
pub fn beside_sleepers_that_did<Kept, R>(
    count: usize,
    work: impl Fn(usize) -> Kept + Sync,
    then: impl FnOnce() -> R,
) -> R {
    /// The threads must wake even if `then` panics, or the case would hang.
    struct WakeOnDrop<'a>(&'a Barrier);

    impl Drop for WakeOnDrop<'_> {
        fn drop(&mut self) {
            self.0.wait();
        }
    }

    // A channel would allocate as a thread goes to sleep, and so make it look busy.
    let step = Barrier::new(count + 1);
    let sleeper = |number| {
        let _kept = work(number);
        step.wait(); // The work is done.
        step.wait(); // It is time to wake.
    };
    thread::scope(|scope| {
        let builder = || thread::Builder::new().stack_size(256 << 10);
        let spawn = |number| builder().spawn_scoped(scope, move || sleeper(number)).unwrap();
        let threads = Vec::from_iter((0..count).map(spawn));
        step.wait();
        let wake = WakeOnDrop(&step);
        let result = then();
        drop(wake);
        // Unlike the end of the scope, this waits until each thread has given up its heap.
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        result
    })
}

/// Makes and frees an object of each size class, and writes only its first byte.
pub fn use_every_class() {
    let sizes = iter::successors(Some(8), |size| Some(size + size / 8));
    for size in sizes.take_while(|&size| size <= 64 << 10) {
        let mut object = Vec::with_capacity(size);
        object.push(1_u8);
        hint::black_box(object);
    }
}

/// Makes and frees 100 objects per ms, until `is_done` or it is plain that this will not happen.
pub fn light_use_until(mut is_done: impl FnMut() -> bool) {
    eventually(Duration::from_millis(1), || {
        drop(Chain::from_iter([32; 100]));
        is_done()
    });
}

/// The same, until at most `mib` is committed.
pub fn light_use_until_committed(mib: f64) {
    light_use_until(|| committed_mib() <= mib);
}
