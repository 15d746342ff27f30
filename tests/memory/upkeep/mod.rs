//! The promises about *upkeep*, which is the work of finding free memory and giving it back to the OS.
//!
//! They are tested on counts of system calls, bytes, page faults and pages touched, which do not
//! depend on how fast or how busy the machine is.

mod calls;
mod delay;
mod forks;
mod pages;
mod pauses;
mod reclaimer;
mod scaling;
mod steady;

use std::time::Duration;
use std::{hint, iter, thread};

use crate::chain::{Chain, MIB};
use crate::harness::{Case, on_native_linux};

/// The purge delay of a program that sets none.
const USUAL_DELAY: Duration = Duration::from_millis(400);

pub fn cases() -> Vec<Case> {
    let groups = [
        steady::cases(),
        pauses::cases(),
        reclaimer::cases(),
        delay::cases(),
        scaling::cases(),
        forks::cases(),
    ];
    let adopt = |Case { name, can_run, body }| Case {
        name: format!("upkeep::{name}"),
        can_run: Box::new(move || on_native_linux() && can_run()),
        body,
    };
    groups.into_iter().flatten().map(adopt).collect()
}

/// A server's short request, which makes and frees 200 small objects.
fn request() {
    drop(Chain::from_iter((16..=64).step_by(16).cycle().take(200)));
}

/// Serves a request every 10 ms. A busy machine makes this longer, and never leaves a request out.
fn serve_for_ms(ms: usize) {
    for _ in 0..ms / 10 {
        request();
        thread::sleep(Duration::from_millis(10));
    }
}

/// What is left of `mib` of 256-byte objects when `percent` of them, chosen at random, are freed.
fn thinned_heap(mib: usize, percent: u8) -> Chain {
    let mut random = fastrand::Rng::with_seed(1);
    Chain::survivors(mib * MIB, iter::repeat(256), |_| random.u8(..100) >= percent)
}

/// A buffer that is never written.
fn reservation(size: usize) -> Vec<u8> {
    hint::black_box(Vec::with_capacity(size))
}
