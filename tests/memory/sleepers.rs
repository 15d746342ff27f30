//! What threads keep while they sleep.

use std::{hint, iter};

use granule::trim;

use crate::chain::MIB;
use crate::harness::at_most;
use crate::support::{beside_a_sleeper, beside_one_that_did, committed_mib};

cases! {
    trim_reaches_a_sleeping_thread,
    a_thread_that_has_drained_its_buffers_pins_few,
}

fn trim_reaches_a_sleeping_thread() {
    beside_a_sleeper(64 * MIB, || {
        assert!(trim() >= 60 * MIB);
        at_most("MiB committed", committed_mib(), 4.0);
    });
}

fn a_thread_that_has_drained_its_buffers_pins_few() {
    let drain = || {
        let mut random = fastrand::Rng::with_seed(1);
        let mut buffer = || Vec::<u8>::with_capacity(random.usize(1025..=64 << 10));
        let mut buffers = Vec::from_iter(iter::repeat_with(&mut buffer).take(4000));
        fastrand::Rng::with_seed(2).shuffle(&mut buffers);
        for _freed in buffers {
            hint::black_box(buffer());
        }
    };
    beside_one_that_did(drain, || {
        trim();
        at_most("MiB committed", committed_mib(), 6.0);
    });
}
