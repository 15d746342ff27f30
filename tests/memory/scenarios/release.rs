//! Scenarios in which memory should go back to the OS without being asked for, or never be taken.

use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::time::Duration;
use std::{hint, iter, thread};

use super::chain::pause::{self, Steps};
use super::chain::{Chain, MIB, small_sizes, spread_sizes};
use super::load::{light_use, light_use_for};
use super::process::{Resident, bare_threads, page_faults};

/// MiB left of 128 after a spell of light use, when one object in `one_in` stays.
pub fn survivors(sizes: RangeInclusive<usize>, one_in: usize) -> f64 {
    let (resident, mut rng) = (Resident::start(), fastrand::Rng::with_seed(1));
    let _kept = Chain::survivors(128 * MIB, spread_sizes(sizes, 0), |_| rng.usize(..one_in) == 0);
    light_use();
    resident.mib()
}

/// MiB left of 1 GiB after 30 s at ten allocations a second. It ends sooner, a second after the
/// figure is down to `enough`.
pub fn quiet(enough: f64) -> f64 {
    let resident = Resident::start();
    Chain::survivors(1024 * MIB, iter::repeat(256), |_| false);
    for _ in 0..30 {
        let is_last = resident.mib() <= enough;
        for _ in 0..10 {
            drop(Chain::from_iter([48]));
            thread::sleep(Duration::from_millis(100));
        }
        if is_last {
            break;
        }
    }
    resident.mib()
}

/// MiB left of eight filled buffers of 60 MiB, after a spell of light use.
pub fn after_buffers() -> f64 {
    const SIZE: usize = 60 * MIB;
    let resident = Resident::start();
    let mut buffers = [(); 8].map(|()| pause::step(|| Vec::with_capacity(SIZE)));
    buffers.iter_mut().for_each(|buffer| buffer.resize(SIZE, 1_u8));
    for buffer in hint::black_box(buffers) {
        pause::step(|| drop(buffer));
    }
    light_use();
    resident.mib()
}

/// MiB left of 512 when one object in 20 stays, after 3 s at ten requests a second. Free pages are
/// then scattered all over the heap, and giving them back is slow work.
pub fn requests_after_free() -> f64 {
    let (resident, mut rng) = (Resident::start(), fastrand::Rng::with_seed(1));
    let _kept = Chain::survivors(512 * MIB, iter::repeat(256), |_| rng.usize(..20) == 0);
    for seed in 0..30 {
        thread::sleep(Duration::from_millis(100));
        pause::step(|| drop(Chain::from_iter(small_sizes(seed).take(200))));
    }
    resident.mib()
}

/// MiB left of 128 that a thread which never allocates has freed over 3 s, while their maker slept.
/// `arrange` decides the order, and how many go at once at the start.
pub fn only_frees(arrange: impl FnOnce(&mut [Option<Box<[u8; 256]>>]) -> usize) -> f64 {
    const OBJECTS: usize = 128 * MIB / 256;
    // The queue is resident before the gauge starts.
    let mut queue = Vec::from_iter((0..OBJECTS).map(|_| hint::black_box(None)));
    let resident = Resident::start();
    set_each(&mut queue, || Some(Box::new([1; 256])));
    let at_once = arrange(&mut queue);
    let queue = Mutex::new(hint::black_box(queue));
    let consume = || {
        let mut queue = queue.lock().unwrap();
        set_each(&mut queue[..at_once], || None);
        for batch in queue[at_once..].chunks_mut((OBJECTS - at_once).div_ceil(300)) {
            thread::sleep(Duration::from_millis(10));
            set_each(batch, || None);
        }
    };
    bare_threads::<1, _, _>(consume, || ());
    resident.mib()
}

fn set_each<T>(places: &mut [Option<Box<T>>], value: impl Fn() -> Option<Box<T>>) {
    let mut steps = Steps::start();
    for place in places {
        *place = value();
        steps.count(size_of::<T>());
    }
}

/// MiB for `count` buffers of `size` bytes, of which only the first is written.
pub fn sparse(count: usize, size: usize) -> f64 {
    let mut buffers = Vec::with_capacity(count);
    let resident = Resident::start();
    for _ in 0..count {
        let _step = Steps::start();
        let mut buffer = Vec::with_capacity(size);
        buffer.push(1_u8);
        buffers.push(hint::black_box(buffer));
    }
    resident.mib()
}

/// Page faults in the fourth round of filling and freeing 32 MiB, with 1.5 s of light use between.
pub fn returning() -> f64 {
    let round = || drop(Chain::filled(32 * MIB, iter::repeat(MIB)));
    for _ in 0..3 {
        round();
        light_use_for(Duration::from_millis(1500));
    }
    page_faults(round)
}
