//! Scenarios in which a big heap is shared with a forked process. Each page that either side then
//! writes to is copied.

use std::time::Duration;
use std::{hint, iter, thread};

use fastrand::Rng;

use super::chain::pause::{self, Steps};
use super::chain::{Chain, MIB};
use super::process::{beside_a_child, copied_mib, measure_in_child};

/// MiB copied while a child holds a snapshot of an aged store of 2 M values, as for a background
/// save, and the parent makes 400,000 updates to 2,000 of them.
pub fn snapshot() -> f64 {
    const VALUES: usize = 2_000_000;
    const HOT: usize = 2000;
    type Value = [u8; 100];

    fn replace(store: &mut [Option<Box<Value>>], places: impl Iterator<Item = usize>) {
        let mut steps = Steps::start();
        for place in places {
            store[place] = Some(hint::black_box(Box::new([1; _])));
            steps.count(size_of::<Value>());
        }
    }

    let (mut store, mut rng) = (vec![None; VALUES], Rng::with_seed(1));
    replace(&mut store, 0..VALUES);
    replace(&mut store, iter::repeat_with(|| rng.usize(..VALUES)).take(VALUES));
    pause::forget();
    beside_a_child(|| {
        copied_mib(|| {
            for _ in 0..2000 {
                replace(&mut store, iter::repeat_with(|| rng.usize(..HOT)).take(200));
                thread::sleep(Duration::from_millis(1));
            }
        })
    })
}

/// MiB copied by a forked worker that serves 2,000 requests of 200 objects. Its parent had loaded
/// 256 MiB of the same sizes, and freed one object in ten.
pub fn prefork() -> f64 {
    let (mut rng, mut lottery) = (Rng::with_seed(1), Rng::with_seed(2));
    let mut sizes = iter::repeat_with(|| rng.usize(16..256));
    let _loaded = Chain::survivors(256 * MIB, &mut sizes, |_| lottery.usize(..10) != 0);
    measure_in_child(|| {
        copied_mib(|| {
            for _ in 0..2000 {
                pause::step(|| drop(Chain::from_iter(sizes.by_ref().take(200))));
                thread::sleep(Duration::from_millis(1));
            }
        })
    })
}
