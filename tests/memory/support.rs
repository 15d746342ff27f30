//! What several groups of cases share.

use std::sync::{Arc, Barrier};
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

/// Runs `then` while a thread that has made and freed `bytes` of small objects sleeps.
pub fn beside_a_sleeper(bytes: usize, then: impl FnOnce()) {
    beside_one_that_did(move || drop(Chain::filled(bytes, small_sizes(0))), then);
}

pub fn beside_one_that_did(work: impl FnOnce() + Send + 'static, then: impl FnOnce()) {
    // A channel would allocate as the thread goes to sleep, and so turn a visitor away.
    let step = Arc::new(Barrier::new(2));
    let sleeper = thread::spawn({
        let step = Arc::clone(&step);
        move || {
            work();
            step.wait(); // The work is done.
            step.wait(); // It is time to wake.
        }
    });
    step.wait();
    then();
    step.wait();
    sleeper.join().unwrap();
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

/// Makes and frees 100 objects per ms, until at most `mib` is committed or it is plain that this
/// will not happen.
pub fn light_use_until_committed(mib: f64) {
    eventually(Duration::from_millis(1), || {
        drop(Chain::from_iter([32; 100]));
        committed_mib() <= mib
    });
}
