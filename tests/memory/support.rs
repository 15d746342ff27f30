//! What the cases that rest on granule's own counters share.

use std::sync::mpsc;
use std::thread;

use granule::stats;

use crate::chain::{Chain, MIB, small_sizes};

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
    let (step, stepped) = mpsc::sync_channel(0);
    let sleeper = thread::spawn(move || {
        work();
        step.send(()).and_then(|()| step.send(())).unwrap();
    });
    stepped.recv().unwrap();
    then();
    stepped.recv().unwrap();
    sleeper.join().unwrap();
}
